//! Closes what a stopped gateway left open.
//!
//! On SQLite that is done at the start. On PostgreSQL a call belongs to its node's lease, and any node does it
//! once that lease has lapsed.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crate::calls::committer::{self, Job};
use crate::calls::settlement::Settlement;
use crate::engine::Core;
use crate::store::members::Locking;
use crate::store::{StoreError, claims, holds, nodes, outbox, usage};

const RENEWALS_A_LEASE: u32 = 10;

/// How long a node may go on waiting on a connection that an outage left silent.
const TIME_TO_RECONNECT: Duration = Duration::from_secs(4);

impl Core {
    pub(crate) async fn recover_at_start(&self, lease: Duration) -> Result<(), StoreError> {
        if self.store.is_shared() {
            return self.renew_lease(lease).await.map(drop);
        }
        self.close_orphans().await?;
        let mut connection = self.store.write(|| ()).await?;
        claims::make_all_due(&mut connection, self.now()).await?;
        outbox::end_leases(&mut connection).await
    }

    pub(crate) async fn keep_lease(self: Arc<Self>, lease: Duration) {
        let renewing = async {
            let mut judging = tokio::task::JoinSet::new();
            let mut last_renewal = Instant::now();
            let mut judge_from = last_renewal + lease / 2;
            loop {
                tokio::time::sleep(lease / RENEWALS_A_LEASE).await;
                let renewed = self.renew_lease(lease).await;
                let gap = last_renewal.elapsed();
                self.lease_lost.store(renewed.is_err() && gap >= lease, Ordering::Relaxed);
                let renewed_at = match renewed {
                    Ok(renewed_at) => renewed_at,
                    Err(error) => {
                        tracing::warn!(%error, "this node's lease could not be renewed");
                        continue;
                    }
                };
                last_renewal = Instant::now();
                // What kept this node from renewing may have kept the others too, and they need time to get back.
                if gap > lease / 2 {
                    judge_from = last_renewal + lease / 2 + TIME_TO_RECONNECT;
                }
                judging.try_join_next();
                // In a task of its own, so that a long clean-up never costs this node its lease.
                if last_renewal >= judge_from && judging.is_empty() {
                    let core = Arc::clone(&self);
                    judging.spawn(async move {
                        if let Err(error) = core.close_after_dead_nodes(renewed_at).await {
                            tracing::warn!(%error, "the calls of stopped nodes could not be closed");
                        }
                    });
                }
            }
        };
        self.closing.run_until_cancelled(renewing).await;
    }

    async fn renew_lease(&self, lease: Duration) -> Result<i64, StoreError> {
        let (mut connection, rules) = (self.store.write(|| ()).await?, self.rules.load_full());
        let renewal =
            nodes::renew(&mut connection, self.ids.node, lease, rules.config_hash.as_deref()).await?;
        let nodes = renewal.nodes_that_differ;
        if self.nodes_that_differ.swap(nodes, Ordering::Relaxed) == 0 && nodes > 0 {
            tracing::warn!(
                nodes,
                "other nodes have different routes or plans; give every node the same config"
            );
        }
        Ok(renewal.at)
    }

    /// If this fails, the lease lapses instead.
    pub(crate) async fn give_up_lease(&self) {
        if self.store.is_shared()
            && let Ok(mut connection) = self.store.write(|| ()).await
        {
            drop(nodes::leave(&mut connection, self.ids.node).await);
        }
    }

    async fn close_after_dead_nodes(&self, renewed_at: i64) -> Result<(), StoreError> {
        let mut connection = self.store.write(|| ()).await?;
        if nodes::remove_lapsed(&mut connection, renewed_at).await? > 0 {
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
            let found = jobs.len();
            if found > 0 {
                committer::commit(self, &mut jobs, Locking::Skip).await?;
            }
            // Those whose accounts are locked wait for the next round.
            if jobs.len() == found {
                break;
            }
        }
        usage::interrupt_orphaned_streams(&mut self.store.write(|| ()).await?).await
    }
}
