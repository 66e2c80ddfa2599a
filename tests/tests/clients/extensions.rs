//! Extensions and sign-ins against real peers.

use crate::contract::text;
use sansmcp::apps::ViewRequest;
use sansmcp::auth::{MemoryStore, OAuth, SignIn, Store, store_key};
use sansmcp::blocking::Blocking;
use sansmcp::{Client, Mode, Target, json};
use sansmcp_tests::authority::browse;
use sansmcp_tests::flavors::{Flavor, Go};
use sansmcp_tests::peers::{app, events, oidc_provider, python};
use sansmcp_tests::{assert_fails, on_every_flavor};

async fn events_by_stream_on_typescript<F: Flavor>() {
    let (peer, http) = (events(), events().listen("http"));
    for target in [Target::from(peer.command()), http.url().into()] {
        let client = Client::<F>::builder(target).go().await.unwrap();
        let call = client.stream(
            "events/stream",
            json!({"name": "order.placed", "cursor": "1"}),
        );
        let mut stream = call.named_by("name").go().await.unwrap();
        assert_eq!(
            F::next(&mut stream).await.unwrap().unwrap().method,
            "notifications/events/active"
        );
        let event = F::next(&mut stream).await.unwrap().unwrap();
        assert_eq!(
            event.params.get("data").unwrap().as_str(),
            r#"{"title":"Emma"}"#
        );
    }
}

async fn apps_on_python_and_typescript<F: Flavor>() {
    for mode in [Mode::Auto, Mode::Legacy] {
        let builder = Client::<F>::builder(python("2.4.1", "clock.py").command());
        let client = builder.mode(mode).apps().go().await.unwrap();
        assert_eq!(text(&client, "show", json!({})).await, "shown");
        let tools = client.list_all_tools().go().await.unwrap();
        let uri = tools.iter().find_map(|tool| tool.view_uri()).unwrap();
        let view = client.read_view(&uri).go().await.unwrap();
        assert!(
            view.html.contains("noon")
                && view
                    .content_security_policy
                    .contains("connect-src https://time.example;")
        );
        assert_eq!(
            (&*view.refused_sources, &*view.permissions),
            (&["*".to_owned()][..], &["clipboard-write"][..])
        );
        let admit = |name| ViewRequest::admit("tools/call", &json!({"name": name}).into(), &tools);
        assert_eq!(
            ["tick", "show"].map(|name| admit(name).is_ok()),
            [true, false]
        );
    }
    let client = Client::<F>::builder(app().command())
        .apps()
        .go()
        .await
        .unwrap();
    let tools = client.list_all_tools().go().await.unwrap();
    let view = client
        .read_view(&tools[0].view_uri().unwrap())
        .go()
        .await
        .unwrap();
    assert!(
        view.html.contains("<html") && view.content_security_policy.contains("connect-src 'none'")
    );
    let asked = ViewRequest::admit("tools/call", &json!({"name": tools[0].name}).into(), &tools);
    let Ok(ViewRequest::CallTool {
        name, arguments, ..
    }) = asked
    else {
        panic!("{asked:?}")
    };
    assert!(
        !client
            .call_tool(&name, arguments)
            .go()
            .await
            .unwrap()
            .is_error
    );
}

async fn the_device_flow_and_revocation_on_oidc_provider<F: Flavor>() {
    let (peer, store) = (oidc_provider().listen("bearer"), MemoryStore::new());
    let builder = || Client::<F>::builder(peer.url());
    let stored = || SignIn::new(OAuth::person("Test").unattended()).store(store.clone());
    let device = SignIn::new(OAuth::person("Test"))
        .store(store.clone())
        .device_flow(|url, code| {
            assert!(url.ends_with(code));
            Ok(browse(url, |_| false).map(drop)?)
        });
    text(
        &builder().oauth(device).go().await.unwrap(),
        "expire",
        json!({}),
    )
    .await;
    let grants = text(
        &builder().oauth(stored()).go().await.unwrap(),
        "grants",
        json!({}),
    )
    .await;
    assert!(
        grants.contains("device_code") && grants.contains(r#"["refresh_token""#),
        "{grants}"
    );

    let key = store_key(&peer.url()).unwrap();
    let stolen = store.load(&key).unwrap().unwrap();
    Client::<Blocking>::builder(peer.url())
        .sign_out(stored())
        .unwrap();
    assert_eq!(store.load(&key).unwrap(), None);
    store.save(&key, &stolen).unwrap();
    assert_fails!(
        builder().oauth(stored()).go().await,
        Unauthorized,
        "sign in"
    );
    sansmcp::smol::Client::builder(peer.url())
        .sign_out(stored())
        .await
        .unwrap();
    assert_eq!(store.load(&key).unwrap(), None);
}

on_every_flavor!(
    #[ignore = "installs real servers"]
    events_by_stream_on_typescript,
    #[ignore = "installs real servers"]
    apps_on_python_and_typescript,
    #[ignore = "installs real servers"]
    the_device_flow_and_revocation_on_oidc_provider,
);
