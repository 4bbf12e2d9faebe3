//! A node's lease. Its holds, claims and streams last as long, and any other node closes them once it has lapsed.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::Shared;
use crate::books::Books;
use crate::model::StoreError;
use crate::store::{claims, holds, last_commits, migrate, nodes};

const RENEWALS_A_LEASE: u32 = 10;

/// How long a node may go on waiting on a connection that an outage left silent.
const TIME_TO_RECONNECT: Duration = Duration::from_secs(4);

impl Shared {
    pub(super) async fn keep_lease(self: Arc<Self>, books: Arc<Books>) {
        let lease = self.lease;
        let renewing = async {
            let mut judging = tokio::task::JoinSet::new();
            let mut last_renewal = Instant::now();
            let mut judge_from = last_renewal + lease / 2;
            loop {
                tokio::time::sleep(lease / RENEWALS_A_LEASE).await;
                let renewed = self.renew_lease(&books).await;
                let gap = last_renewal.elapsed();
                self.lease_lost.store(renewed.is_err() && gap >= lease, Ordering::Relaxed);
                let renewed_at = match renewed {
                    Ok(renewed_at) => renewed_at,
                    Err(error @ StoreError::TooNew { .. }) => {
                        if !self.is_outdated.swap(true, Ordering::Relaxed) {
                            tracing::error!(%error, "a later version has migrated the database; refusing calls");
                        }
                        continue;
                    }
                    Err(error) => {
                        tracing::warn!(%error, "this node's lease could not be renewed");
                        continue;
                    }
                };
                self.is_outdated.store(false, Ordering::Relaxed);
                last_renewal = Instant::now();
                // What kept this node from renewing may have kept the others too, and they need time to get back.
                if gap > lease / 2 {
                    judge_from = last_renewal + lease / 2 + TIME_TO_RECONNECT;
                }
                judging.try_join_next();
                // In a task of its own, so that a long clean-up never costs this node its lease.
                if last_renewal >= judge_from && judging.is_empty() {
                    let books = Arc::clone(&books);
                    judging.spawn(async move {
                        if let Err(error) = close_after_dead_nodes(&books, renewed_at).await {
                            tracing::warn!(%error, "the calls of stopped nodes could not be closed");
                        }
                    });
                }
            }
        };
        books.tasks.closing.run_until_cancelled(renewing).await;
    }

    /// Returns the time of the renewal, by the database's clock.
    pub(super) async fn renew_lease(&self, books: &Books) -> Result<i64, StoreError> {
        let (mut connection, rules) = (books.writer().await?, books.rules.load_full());
        // First, since a later schema may keep leases in another way.
        migrate::known_version(&mut connection).await?;
        let renewal =
            nodes::renew(&mut connection, books.ids.node, self.lease, rules.config_hash.as_deref()).await?;
        books.reread_calendar(&mut connection).await?;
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
    pub async fn give_up_lease(&self, books: &Books) {
        if self.unanswered.save(books).await.is_ok()
            && let Ok(mut connection) = books.writer().await
        {
            drop(nodes::leave(&mut connection, books.ids.node).await);
        }
    }
}

async fn close_after_dead_nodes(books: &Books, renewed_at: i64) -> Result<(), StoreError> {
    let mut connection = books.writer().await?;
    if nodes::remove_lapsed(&mut connection, renewed_at).await? > 0 {
        tracing::warn!("a node's lease has lapsed; closing its calls");
        claims::make_all_due(&mut connection, books.now()).await?;
    }
    holds::release_orphans(&mut connection).await?;
    let charges = last_commits::mark_orphans(&mut connection).await?;
    if charges > 0 {
        tracing::warn!(charges, "a node stopped before it could confirm charges; see Needs attention");
    }
    drop(connection);
    books.close_orphans().await
}
