//! The charges whose callers this node has not answered. Each group commit stores the list along with the charges, so
//! if the node dies before it hears of the commit, the other nodes know which callers may have had no receipt.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use crate::books::Books;
use crate::model::{StoreError, UsageId};
use crate::store::last_commits::{self, LastCommit};

#[derive(Default)]
pub(crate) struct Unanswered(Mutex<State>);

#[derive(Default)]
struct State {
    calls: BTreeSet<i64>,
    writes: i64,
    /// The database may list a call that has been answered since.
    is_stale: bool,
}

impl State {
    fn next_write(&mut self, node: u32) -> LastCommit {
        self.writes += 1;
        LastCommit { node, number: self.writes, calls: Vec::from_iter(self.calls.iter().copied()) }
    }
}

impl Unanswered {
    /// Adds charges that are about to be committed, and returns what to store with them.
    pub fn add(&self, node: u32, charges: impl Iterator<Item = UsageId>) -> Option<LastCommit> {
        let mut state = self.0.lock();
        state.calls.extend(charges.map(|id| id.seq));
        (state.is_stale || !state.calls.is_empty()).then(|| state.next_write(node))
    }

    /// The call has its receipt, or has been made free.
    pub fn remove(&self, call: UsageId) {
        let mut state = self.0.lock();
        state.is_stale |= state.calls.remove(&call.seq);
    }

    pub fn is_stale(&self) -> bool {
        self.0.lock().is_stale
    }

    /// Brings the stored list up to date, for when no commit follows that would. No commit may be running.
    pub async fn save(&self, books: &Books) -> Result<(), StoreError> {
        if !self.is_stale() {
            return Ok(());
        }
        let commit = self.0.lock().next_write(books.ids.node);
        last_commits::save(&mut books.writer().await?, &commit).await?;
        self.0.lock().is_stale = false;
        Ok(())
    }
}
