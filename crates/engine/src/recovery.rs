//! Closes the calls that a stopped gateway left open.

use crate::calls::committer::{self, Job};
use crate::calls::settlement::Settlement;
use crate::engine::Core;
use crate::store::{StoreError, claims, holds, usage};

impl Core {
    /// Keyed calls become unknown, and other streams interrupted.
    pub(crate) async fn recover(&self) -> Result<(), StoreError> {
        loop {
            let orphans = claims::orphans(&mut self.store.write(|| ()).await?).await?;
            let mut jobs: Vec<Job> =
                orphans.into_iter().filter_map(Settlement::of_orphan).map(Job::abandoned).collect();
            if jobs.is_empty() {
                break;
            }
            committer::commit(self, &mut jobs).await?;
        }
        let mut connection = self.store.write(|| ()).await?.patient();
        usage::interrupt_streams(&mut connection).await?;
        holds::release_all(&mut connection).await?;
        claims::make_all_due(&mut connection, self.now()).await?;
        self.ids.skip_past_usage(usage::last_seq(&mut connection).await?);
        Ok(())
    }
}
