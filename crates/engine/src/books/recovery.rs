//! Closes what a stopped gateway left open.
//!
//! On SQLite that is done at the start. On PostgreSQL a call belongs to its node's lease, and any node does it
//! once that lease has lapsed.

use super::committer::{self, Job};
use super::settlement::Settlement;
use crate::books::Books;
use crate::model::StoreError;
use crate::store::accounts::Locking;
use crate::store::{claims, usage};

impl Books {
    /// Calls with an idempotency key become unknown, and other streams interrupted.
    pub(super) async fn close_orphans(&self) -> Result<(), StoreError> {
        loop {
            let orphans = claims::orphans(&mut self.writer().await?).await?;
            let mut jobs: Vec<Job> =
                orphans.into_iter().filter_map(Settlement::of_orphan).map(Job::abandoned).collect();
            let found = jobs.len();
            if found > 0 {
                committer::commit(self, &mut jobs, Locking::Skip).await?;
            }
            // Those whose accounts are locked wait for the next round.
            if jobs.len() == found {
                break;
            }
        }
        usage::interrupt_orphaned_streams(&mut self.writer().await?).await
    }
}
