//! Pagination: follows the cursors of a listing, and joins its pages.
//!
//! 2026-07-28, "Pagination": a cursor is opaque, and only its absence ends a listing.

use crate::client::config::Limits;
use crate::client::response::Response;
use crate::error::{Error, Result};
use crate::prelude::*;
use crate::text::excerpt;
use alloc::collections::BTreeSet;

#[derive(Default)]
pub(super) struct Pages {
    so_far: Option<Response>,
    /// The cursor to ask for next.
    next: Option<String>,
    asked_for: BTreeSet<String>,
    count: usize,
    bytes: usize,
    /// `next` is from the cache, or from an earlier connection.
    may_be_stale: bool,
    has_restarted: bool,
}

#[derive(Debug)]
pub(super) enum Turn {
    /// Ask for [`Pages::cursor`].
    Next,
    /// The whole listing, with what was forgiven in joining it.
    Done(Response, Vec<String>),
}

impl Pages {
    /// The cursor of the page to ask for, unless that is the first.
    pub(super) fn cursor(&self) -> Option<&str> {
        self.next.as_deref()
    }

    /// Takes a page of so many `bytes`. `first` is the cursor that the listing began at.
    pub(super) fn turn(
        &mut self,
        mut page: Response,
        bytes: usize,
        first: Option<&str>,
        limits: &Limits,
    ) -> Result<Turn> {
        self.asked_for
            .extend(self.next.take().or(first.map(Into::into)));
        self.count += 1;
        self.bytes += bytes;
        if self.bytes > limits.listing_bytes {
            return Err(Error::limit(
                "the pages of the listing are too large",
                "listing_bytes",
                limits.listing_bytes,
            ));
        }
        let next = take_cursor(&mut page);
        let mut listing = match self.so_far.take() {
            Some(listing) => append(listing, page),
            None => page,
        };
        let mut notes = Vec::new();
        match next {
            // Some servers ignore the cursor, and would be asked for ever.
            Some(cursor) if self.asked_for.contains(&cursor) => {
                notes.push(format!(
                    "the server repeated the cursor `{}`, so the listing ends here",
                    excerpt(cursor)
                ));
            }
            Some(_) if self.count >= limits.pages => {
                return Err(Error::limit(
                    "the listing has too many pages",
                    "pages",
                    limits.pages,
                ));
            }
            Some(cursor) => {
                self.so_far = Some(listing);
                self.next = Some(cursor);
                return Ok(Turn::Next);
            }
            None => {}
        }
        if self.count > 1
            && let repeats @ 1.. = drop_repeats(&mut listing)
        {
            notes.push(format!(
                "the server repeated {repeats} entries; the duplicates are left out"
            ));
        }
        Ok(Turn::Done(listing, notes))
    }

    pub(super) fn mark_stale(&mut self) {
        self.may_be_stale = true;
    }

    /// The server has refused the cursor. Says whether the listing begins again, which it does
    /// once, if the cursor was an old one (2026-07-28, Caching, "Interaction with Pagination").
    pub(super) fn restart(&mut self) -> bool {
        let restarts = self.may_be_stale && self.next.is_some() && !self.has_restarted;
        if restarts {
            *self = Self {
                has_restarted: true,
                ..Self::default()
            };
        }
        restarts
    }
}

macro_rules! listings {
    ($($(#[$feature:meta])* $variant:ident . $entries:ident by $key:ident;)*) => {
        fn take_cursor(page: &mut Response) -> Option<String> {
            match page {
                $($(#[$feature])* Response::$variant(page) => page.next_cursor.take(),)*
                _ => None,
            }
        }

        fn append(mut whole: Response, page: Response) -> Response {
            match (&mut whole, page) {
                $($(#[$feature])* (Response::$variant(listing), Response::$variant(page)) => {
                    listing.$entries.extend(page.$entries);
                    listing.ttl_ms = listing.ttl_ms.min(page.ttl_ms);
                })*
                _ => {}
            }
            whole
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{ListToolsResult, Tool};

    fn turn(pages: &mut Pages, names: &[&str], next: Option<&str>) -> Turn {
        let tools = names.iter().map(|name| Tool::new(*name)).collect();
        let page = ListToolsResult {
            tools,
            next_cursor: next.map(Into::into),
            ..Default::default()
        };
        pages
            .turn(
                Response::Tools(Box::new(page)),
                1,
                Some("first"),
                &Limits::default(),
            )
            .unwrap()
    }

    #[track_caller]
    fn done(turn: Turn) -> (Vec<String>, usize) {
        let Turn::Done(Response::Tools(listing), notes) = turn else {
            panic!("{turn:?}")
        };
        (
            listing.tools.into_iter().map(|tool| tool.name).collect(),
            notes.len(),
        )
    }

    #[test]
    fn the_cursor_that_it_began_at_ends_it_too() {
        let mut pages = Pages::default();
        assert!(matches!(turn(&mut pages, &["a"], Some("")), Turn::Next));
        assert_eq!(pages.cursor(), Some(""));
        assert_eq!(
            done(turn(&mut pages, &["a", "b"], Some("first"))),
            (vec!["a".into(), "b".into()], 2)
        );
    }

    #[test]
    fn only_a_stale_cursor_begins_it_again_and_only_once() {
        let mut pages = Pages::default();
        turn(&mut pages, &["old"], Some("1"));
        assert!(!pages.restart());
        pages.mark_stale();
        assert!(pages.restart() && pages.cursor().is_none());
        turn(&mut pages, &["new"], Some("1"));
        pages.mark_stale();
        assert!(!pages.restart());
        assert_eq!(done(turn(&mut pages, &[], None)), (vec!["new".into()], 0));
    }
}
