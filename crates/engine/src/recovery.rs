//! Closes what a stopped gateway left open.
//!
//! On SQLite that is done at the start. On PostgreSQL a call belongs to its node's lease, and any node does it
//! once that lease has lapsed.

use std::sync::Arc;
use std::time::Duration;

use crate::calls::committer::{self, Job};
use crate::calls::settlement::Settlement;
use crate::engine::Core;
use crate::store::{StoreError, claims, holds, nodes, usage};

const RENEWALS_A_LEASE: u32 = 10;

/// After an outage every lease has lapsed. A node judges the others only once they have had time to renew.
const RENEWALS_BEFORE_JUDGING: u32 = 5;

impl Core {
    pub(crate) async fn recover_at_start(&self, lease: Duration) -> Result<(), StoreError> {
        if self.store.is_shared() {
            return nodes::renew(&mut self.store.write(|| ()).await?, self.ids.node, lease).await;
        }
        self.close_orphans().await?;
        let mut connection = self.store.write(|| ()).await?;
        claims::make_all_due(&mut connection, self.now()).await?;
        self.ids.skip_past_usage(usage::last_seq(&mut connection).await?);
        Ok(())
    }

    pub(crate) async fn keep_lease(self: Arc<Self>, lease: Duration) {
        let renewing = async {
            let (mut in_a_row, mut judging) = (1, tokio::task::JoinSet::new());
            loop {
                tokio::time::sleep(lease / RENEWALS_A_LEASE).await;
                let renewed =
                    async { nodes::renew(&mut self.store.write(|| ()).await?, self.ids.node, lease).await };
                in_a_row = match renewed.await {
                    Ok(()) => RENEWALS_BEFORE_JUDGING.min(in_a_row + 1),
                    Err(error) => {
                        tracing::warn!(%error, "this node's lease could not be renewed");
                        0
                    }
                };
                judging.try_join_next();
                // In a task of its own, so that a long clean-up never costs this node its lease.
                if in_a_row == RENEWALS_BEFORE_JUDGING && judging.is_empty() {
                    let core = Arc::clone(&self);
                    judging.spawn(async move {
                        if let Err(error) = core.close_after_dead_nodes().await {
                            tracing::warn!(%error, "the calls of stopped nodes could not be closed");
                        }
                    });
                }
            }
        };
        self.closing.run_until_cancelled(renewing).await;
    }

    /// If this fails, the lease lapses instead.
    pub(crate) async fn give_up_lease(&self) {
        if self.store.is_shared()
            && let Ok(mut connection) = self.store.write(|| ()).await
        {
            drop(nodes::leave(&mut connection, self.ids.node).await);
        }
    }

    async fn close_after_dead_nodes(&self) -> Result<(), StoreError> {
        let mut connection = self.store.write(|| ()).await?;
        if nodes::remove_lapsed(&mut connection).await? > 0 {
            tracing::warn!("a node's lease has lapsed; closing its calls");
            claims::make_all_due(&mut connection, self.now()).await?;
        }
        holds::release_orphans(&mut connection).await?;
        drop(connection);
        self.close_orphans().await
    }

    /// Keyed calls become unknown, and other streams interrupted.
    async fn close_orphans(&self) -> Result<(), StoreError> {
        loop {
            let orphans = claims::orphans(&mut self.store.write(|| ()).await?).await?;
            let mut jobs: Vec<Job> =
                orphans.into_iter().filter_map(Settlement::of_orphan).map(Job::abandoned).collect();
            if jobs.is_empty() {
                return usage::interrupt_orphaned_streams(&mut self.store.write(|| ()).await?).await;
            }
            committer::commit(self, &mut jobs).await?;
        }
    }
}
