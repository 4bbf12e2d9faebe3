use std::fmt::Display;
use std::str::FromStr;

use serde::Serialize;
use utoipa::ToSchema;

use super::Problem;

/// Which page of a list to read.
#[derive(Clone, Debug)]
pub struct Paging {
    limit: usize,
    cursor: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `cursor` for the next page. Null on the last.
    pub next_cursor: Option<String>,
}

impl Paging {
    pub const MAX_LIMIT: usize = 1000;

    pub fn new(limit: Option<usize>, cursor: Option<String>) -> Result<Self, Problem> {
        match limit.unwrap_or(50) {
            limit @ 1..=Self::MAX_LIMIT => Ok(Self { limit, cursor }),
            _ => Err(Problem::invalid("limit", format_args!("must be from 1 to {}", Self::MAX_LIMIT))),
        }
    }

    pub(crate) fn after<T: FromStr>(&self) -> Result<Option<T>, Problem> {
        let parsed = self.cursor.as_deref().map(str::parse).transpose();
        parsed.map_err(|_| {
            Problem::invalid("cursor", "must be the next_cursor of an earlier page of this list")
        })
    }

    /// One more than a page, to learn whether another follows.
    pub(crate) fn rows_to_read(&self) -> usize {
        self.limit + 1
    }

    pub(crate) fn page<T, C: Display>(&self, mut items: Vec<T>, cursor_of: impl Fn(&T) -> C) -> Page<T> {
        let more = items.len() > self.limit;
        items.truncate(self.limit);
        let next_cursor = items.last().filter(|_| more).map(|last| cursor_of(last).to_string());
        Page { items, next_cursor }
    }
}

impl<T> Default for Page<T> {
    fn default() -> Self {
        Self { items: Vec::new(), next_cursor: None }
    }
}

/// A filter on an id that cannot be one matches nothing.
pub(crate) struct NoMatch;

pub(crate) fn id_filter<T: FromStr>(text: Option<&str>) -> Result<Option<T>, NoMatch> {
    text.map(str::parse).transpose().map_err(|_| NoMatch)
}

/// Any text as a cursor, which is never empty and is safe to paste into a shell or a URL.
pub(crate) struct TextCursor(pub String);

impl std::fmt::Display for TextCursor {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "at_{}", hex::encode(&self.0))
    }
}

impl std::str::FromStr for TextCursor {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let bytes = text.strip_prefix("at_").and_then(|digits| hex::decode(digits).ok());
        bytes.and_then(|bytes| String::from_utf8(bytes).ok()).map(Self).ok_or(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::model::CustomerId;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn cursors_lead_through_a_list_once(
            positions in prop::collection::btree_set(any::<i64>(), 0..30),
            limit in 1..12_usize,
        ) {
            let all: Vec<_> = positions.into_iter().rev().map(CustomerId).collect();
            let mut cursor = None;
            for expected in all.chunks(limit) {
                let paging = Paging::new(Some(limit), cursor).unwrap();
                let before = paging.after::<CustomerId>().unwrap();
                let rows = all.iter().copied().filter(|id| before.is_none_or(|before| *id < before));
                let page = paging.page(rows.take(paging.rows_to_read()).collect(), |id| *id);
                prop_assert_eq!(&page.items[..], expected);
                cursor = page.next_cursor;
            }
            prop_assert_eq!(cursor, None);
        }

        #[test]
        fn any_other_cursor_is_refused_by_name(cursor in r"\PC{0,30}|cus_([0-9a-f]{0,15}|[0-9a-f]{17}|[g-z]{16})") {
            let refusal = Paging::new(None, Some(cursor)).unwrap().after::<CustomerId>().unwrap_err();
            prop_assert_eq!(refusal.field(), Some("cursor"));
        }
    }
}
