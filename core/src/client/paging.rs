//! Follows the pages of a listing.

use super::{CallId, ClientState, Response};
use crate::error::{Error, Result};
use crate::prelude::*;
use crate::text::excerpt;
use crate::time::Instant;
use alloc::collections::BTreeSet;

#[derive(Default)]
pub(super) struct Paging {
    so_far: Option<Response>,
    cursors: BTreeSet<String>,
    pages: usize,
    bytes: usize,
}

macro_rules! listings {
    ($($(#[$feature:meta])* $variant:ident . $entries:ident by $key:ident;)*) => {
        fn take_cursor(page: &mut Response) -> Option<String> {
            match page {
                $($(#[$feature])* Response::$variant(page) => page.next_cursor.take(),)*
                _ => None,
            }
        }

        fn append(listing: &mut Response, page: Response) {
            match (listing, page) {
                $($(#[$feature])* (Response::$variant(listing), Response::$variant(page)) => {
                    listing.$entries.extend(page.$entries);
                    listing.ttl_ms = listing.ttl_ms.min(page.ttl_ms);
                })*
                _ => {}
            }
        }

        /// Returns how many entries were left out.
        fn drop_repeats(listing: &mut Response) -> usize {
            match listing {
                $($(#[$feature])* Response::$variant(listing) => keep_first(&mut listing.$entries, |entry| &entry.$key),)*
                _ => 0,
            }
        }
    };
}

listings! {
    Tools.tools by name;
    Resources.resources by uri;
    Templates.resource_templates by uri_template;
    Prompts.prompts by name;
    #[cfg(feature = "skills")]
    Skills.skills by uri;
}

fn keep_first<T>(entries: &mut Vec<T>, key: fn(&T) -> &str) -> usize {
    let mut seen = BTreeSet::new();
    let mut is_first = entries
        .iter()
        .map(|entry| seen.insert(key(entry)))
        .collect::<Vec<_>>()
        .into_iter();
    let before = entries.len();
    entries.retain(|_| is_first.next() == Some(true));
    before - entries.len()
}

impl ClientState {
    /// Adds a page to a listing. Gives the whole, or `None` if the call is to fetch another page.
    pub(super) fn turn_page(
        &mut self,
        now: Instant,
        id: CallId,
        mut page: Response,
        bytes: usize,
    ) -> Result<Option<Response>> {
        let limits = &self.config.limits;
        let Some(call) = self.calls.get_mut(id) else {
            return Ok(None);
        };
        let asked_for = call
            .request
            .options
            .as_mut()
            .and_then(|options| options.cursor.take());
        let paging = &mut call.journey().paging;
        paging.cursors.extend(asked_for);
        paging.pages += 1;
        paging.bytes += bytes;
        if paging.bytes > limits.listing_bytes {
            return Err(Error::limit(
                "the pages of the listing are too large",
                "listing_bytes",
                limits.listing_bytes,
            ));
        }
        let next = take_cursor(&mut page);
        let mut listing = match paging.so_far.take() {
            Some(mut listing) => {
                append(&mut listing, page);
                listing
            }
            None => page,
        };
        let mut notes = Vec::new();
        match next {
            Some(cursor) if paging.cursors.contains(&cursor) => {
                notes.push(format!(
                    "the cursor `{}` came again; the listing ends here",
                    excerpt(cursor)
                ));
            }
            Some(_) if paging.pages >= limits.pages => {
                return Err(Error::limit(
                    "the listing has too many pages",
                    "pages",
                    limits.pages,
                ));
            }
            Some(cursor) => {
                paging.so_far = Some(listing);
                call.request.options_mut().cursor = Some(cursor);
                return Ok(None);
            }
            None => {}
        }
        if paging.pages > 1
            && let repeats @ 1.. = drop_repeats(&mut listing)
        {
            notes.push(format!(
                "{repeats} entries came more than once; each is listed once"
            ));
        }
        self.warn_about(now, id, notes);
        Ok(Some(listing))
    }
}
