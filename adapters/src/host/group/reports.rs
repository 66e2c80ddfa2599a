//! What a server's task asks of its client, each as a stream of reports for the machine.

use crate::client::{Client, Flavor};
use crate::connection::{Shared, State};
use futures_lite::stream::{self, Boxed, StreamExt};
use sansmcp_core::internal::group::{Listing, Report, Topic};
use sansmcp_core::model::RpcError;
use sansmcp_core::{CachePolicy, ErrorKind, Result, Status};
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

const WAIT_FOR_TEMPLATES: Duration = Duration::from_secs(3);

/// What has been reported of a connection.
#[derive(Default)]
struct Reported {
    sign_ins: u64,
    negotiations: u64,
    is_interrupted: bool,
}

impl Reported {
    fn next(&mut self, state: &State) -> Option<Report> {
        if let Some(outcome) = &state.outcome {
            return Some(Report::Closed(outcome.clone().err()));
        }
        if self.sign_ins != state.sign_ins {
            self.sign_ins = state.sign_ins;
            return Some(Report::SigningIn);
        }
        let negotiated = state.negotiated.as_ref()?;
        let is_back = self.is_interrupted && matches!(state.status, Status::Ready);
        if self.negotiations != state.negotiations || is_back {
            self.negotiations = state.negotiations;
            self.is_interrupted = false;
            return Some(Report::Connected(Box::new(negotiated.clone().into())));
        }
        match &state.status {
            Status::Restarting { error, .. } if !self.is_interrupted => {
                self.is_interrupted = true;
                Some(Report::Interrupted(error.clone()))
            }
            _ => None,
        }
    }
}

/// How the connection stands, up to its end.
pub(super) fn watch(connection: Arc<Shared>) -> Boxed<Report> {
    let next = async |(connection, mut reported): (Arc<Shared>, Reported)| {
        let report = connection.wait_until(|state| reported.next(state)).await;
        Some((report, (connection, reported)))
    };
    stream::unfold((connection, Reported::default()), next).boxed()
}

pub(super) fn list<F: Flavor>(client: Client<F>, topic: Topic) -> Boxed<Report> {
    let listed = async move {
        let listing = fetch(&client, topic).await;
        // The end of the connection says more, and follows.
        if listing.is_err() && matches!(client.status(), Status::Closed(_)) {
            pending::<()>().await;
        }
        Report::Listed(topic, listing)
    };
    stream::once_future(listed).boxed()
}

async fn fetch<F: Flavor>(client: &Client<F>, topic: Topic) -> Result<Listing> {
    let fresh = CachePolicy::Refresh;
    Ok(match topic {
        Topic::Tools => {
            let all = client.list_all_tools_with_ttl().cache(fresh).await?;
            Listing::Tools(all.tools, all.ttl_ms)
        }
        Topic::Prompts => Listing::Prompts(client.list_all_prompts().cache(fresh).await?),
        Topic::Resources => {
            let resources = match client.list_all_resources().cache(fresh).await {
                // It may have only templates.
                Err(error)
                    if error
                        .rpc()
                        .is_some_and(|rpc| rpc.code == RpcError::METHOD_NOT_FOUND) =>
                {
                    Vec::new()
                }
                resources => resources?,
            };
            let templates = client
                .list_all_resource_templates()
                .cache(fresh)
                .timeout(WAIT_FOR_TEMPLATES);
            // Many servers with resources do not know the method, and some ignore it.
            let templates = match templates.await {
                Err(error) if error.kind() == ErrorKind::Rpc => Some(Vec::new()),
                Err(error) if error.kind() == ErrorKind::Timeout => None,
                templates => Some(templates?),
            };
            Listing::Resources(resources, templates)
        }
    })
}

pub(super) fn subscribe<F: Flavor>(client: &Client<F>, topic: Topic) -> Boxed<Report> {
    let ended = move |is_refusal| stream::once(Report::Unsubscribed { topic, is_refusal });
    // Started at once, so that it is sent before the listing.
    let subscription = stream::once_future(client.listen(topic.filter()).start());
    let reports = subscription.flat_map(move |outcome| match outcome {
        Ok(mut listener) if !listener.honoured().is_empty() => {
            let changes = stream::poll_fn(move |cx| listener.poll_item(cx.waker()));
            let changes = changes
                .take_while(Result::is_ok)
                .map(move |_| Report::Changed(topic));
            stream::once(Report::Subscribed(topic))
                .chain(changes)
                .chain(ended(false))
                .boxed()
        }
        Ok(_) => ended(true).boxed(),
        Err(error) => ended(!matches!(
            error.kind(),
            ErrorKind::Transport | ErrorKind::Timeout
        ))
        .boxed(),
    });
    reports.boxed()
}
