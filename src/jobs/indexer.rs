//! Sends changed customers from the outbox to the search index, and retries until each is accepted.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::bail;
use paystile_engine::Engine;
use tokio::time::sleep;

use super::POLL_EVERY;
use crate::app::App;
use crate::search::Index;

/// How soon a lost index is noticed while no customer changes.
const CHECK_EVERY: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub async fn run(app: Arc<App>) {
    let mut checked_at = None;
    let mut pause = POLL_EVERY;
    loop {
        let snapshot = app.snapshot.load_full();
        let sent = match &snapshot.search_index {
            Some(index) => send_some(&app, index, &mut checked_at).await,
            None => Ok(0),
        };
        drop(snapshot);
        match sent {
            Ok(count) => {
                pause = POLL_EVERY;
                if count > 0 {
                    continue;
                }
            }
            Err(error) => {
                app.metrics.index_failures.inc();
                tracing::warn!(error = format!("{error:#}"), "the search index is behind; trying again");
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
        sleep(pause).await;
    }
}

async fn send_some(app: &App, index: &Index, checked_at: &mut Option<Instant>) -> anyhow::Result<usize> {
    let engine = &app.engine;
    let mut changes = engine.search_index().unsent().await?;
    let count = changes.documents.len();
    let backlog = if count == 0 { 0 } else { engine.search_index().backlog().await? };
    app.metrics.index_backlog.set(i64::try_from(backlog).unwrap_or(i64::MAX));
    if count > 0 || checked_at.is_none_or(|then| then.elapsed() >= CHECK_EVERY) {
        fill_if_new(engine, index).await?;
        *checked_at = Some(Instant::now());
    }
    if count == 0 {
        return Ok(0);
    }
    let refused = index.write(&changes.documents).await?;
    for (customer, _) in &refused {
        changes.keep(*customer);
    }
    engine.search_index().mark_indexed(changes).await?;
    match refused.first() {
        Some((customer, why)) => {
            bail!("the index refused {} of {count}, first {customer}: {why}", refused.len())
        }
        None => Ok(count),
    }
}

/// Queues every customer for a new index. The index is marked as filled last, so a crash only repeats the work.
async fn fill_if_new(engine: &Engine, index: &Index) -> anyhow::Result<()> {
    if !index.is_filled().await? {
        index.create().await?;
        let customers = engine.search_index().reindex().await?;
        index.mark_filled().await?;
        tracing::info!(customers, "filling a new search index");
    }
    Ok(())
}
