//! Counts of what a run exercised.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;

use crate::support::Store;

/// A run that lacks one of these has proved too little.
const ALWAYS: &[&str] = &[
    "calls: at a contract's price",
    "calls: at a reloaded price",
    "calls: beside a dead server",
    "calls: by their request's price",
    "calls: ended in an error event",
    "calls: hung up and charged",
    "calls: metered and charged",
    "calls: replayed",
    "calls: streamed and charged",
    "calls: with a part forgiven",
    "customers: edited",
    "customers: erased",
    "error: call_in_progress",
    "error: insufficient_credits",
    "error: invalid_key",
    "error: key_cap_reached",
    "error: outcome_unknown",
    "error: store_unavailable",
    "error: upstream_broken",
    "error: upstream_timeout",
    "error: upstream_unreachable",
    "grants: allowances",
    "grants: deleted with credits left",
    "grants: expired with credits left",
    "grants: payments reversed",
    "grants: repeated",
    "keys: cap raised",
    "keys: rotated",
    "kills: with calls in flight",
    "refunds: asked for",
    "refunds: of many customers' calls",
    "refunds: repeated",
    "repayments",
    "row: undone",
    "row: upstream_error",
    "sockets: charged",
    "tricks: charged",
    "tricks: refused",
    "unknown: confirmed",
];
const ON_POSTGRES: &[&str] = &[
    "calls: listed as unconfirmed",
    "fault: LoseCommit",
    "fault: server crash",
    "refunds: of a charge with no receipt",
];

#[derive(Default)]
pub struct Tally(RefCell<BTreeMap<String, u64>>);

impl Tally {
    pub fn count(&self, what: &str) {
        let mut counts = self.0.borrow_mut();
        match counts.get_mut(what) {
            Some(count) => *count += 1,
            None => drop(counts.insert(what.to_owned(), 1)),
        }
    }

    pub fn count_if(&self, happened: bool, what: &str) {
        if happened {
            self.count(what);
        }
    }

    pub fn of(&self, what: &str) -> u64 {
        self.0.borrow().get(what).copied().unwrap_or(0)
    }

    pub fn missing(&self, store: Store) -> Vec<&'static str> {
        let more = if store == Store::Postgres { ON_POSTGRES } else { &[] };
        ALWAYS.iter().chain(more).copied().filter(|what| self.of(what) == 0).collect()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.borrow().iter().try_for_each(|(what, count)| writeln!(formatter, "{count:>10}  {what}"))
    }
}
