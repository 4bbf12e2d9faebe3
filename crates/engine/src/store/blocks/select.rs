//! Which rows of a block a search matches. `Search::add_conditions` says the same in SQL.

use serde::Deserialize;

use super::StoreError;
use super::block::{Block, Caller, Field, Kind};
use crate::store::usage_filter::{Search, Span};

/// The positions of the matching rows, oldest first.
pub fn select(block: &Block, search: &Search<'_>, (first, end): Span) -> Result<Vec<usize>, StoreError> {
    let (filter, method) = (search.filter, search.method());
    let mut rows = Rows { block, positions: block.positions().collect() };
    if block.first_seq < first || block.last_seq >= search.before.map_or(end, |before| before.seq.min(end)) {
        let ids = block.ids()?;
        rows.positions.retain(|&row| {
            (first..end).contains(&ids[row].seq) && search.before.is_none_or(|before| ids[row] < before)
        });
    }
    let (route, reason) = (filter.route.as_deref(), filter.reason.as_deref());
    let asks_kind =
        route.or(reason).is_some() || method.is_some() || filter.status.is_some() || filter.outcome.is_some();
    rows.keep(asks_kind, Field::Kind, |kind: Kind<'_>| {
        route.is_none_or(|route| route == kind.route)
            && method.as_ref().is_none_or(|method| method == kind.method)
            && filter.status.as_ref().is_none_or(|statuses| statuses.contains(&kind.status))
            && filter.outcome.is_none_or(|outcome| outcome == kind.outcome)
            && reason.is_none_or(|reason| Some(reason) == kind.reason)
    })?;
    rows.keep(filter.min_duration_ms.is_some(), Field::Duration, |ms| Some(ms) >= filter.min_duration_ms)?;
    rows.keep(search.customer.is_some() || search.key.is_some(), Field::Caller, |caller: Caller<'_>| {
        search.customer.is_none_or(|customer| customer == caller.customer)
            && search.key.is_none_or(|key| Some(key) == caller.key)
    })?;
    let idempotency_key = filter.idempotency_key.as_deref();
    rows.keep(idempotency_key.is_some(), Field::IdempotencyKey, |key: Option<&str>| key == idempotency_key)?;
    for (name, wanted) in &filter.labels {
        if !rows.positions.is_empty() {
            let matches = block.map_label(name.as_str(), |value| value == Some(wanted.as_bytes()))?;
            rows.positions.retain(|&row| *matches.of(row));
        }
    }
    Ok(rows.positions)
}

struct Rows<'a> {
    block: &'a Block,
    positions: Vec<usize>,
}

impl<'a> Rows<'a> {
    /// Leaves the column unopened unless the search `asks` about it and some rows are left.
    fn keep<T: Deserialize<'a>>(
        &mut self,
        asks: bool,
        field: Field,
        matches: impl FnMut(T) -> bool,
    ) -> Result<(), StoreError> {
        if asks && !self.positions.is_empty() {
            let matches = self.block.map(field, matches)?;
            self.positions.retain(|&row| *matches.of(row));
        }
        Ok(())
    }
}
