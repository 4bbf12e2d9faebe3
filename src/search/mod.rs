//! Customer search, and the optional index behind it.

mod client;
mod schema;

use std::time::Duration;

pub use client::Index;
use paystile_engine::{Customer, CustomerFilter, Engine, Page, Paging, Problem};
use tokio::time::{Instant, timeout};

use crate::metrics::Metrics;

/// Every API and page searches through this. The answer is the same with the index as without.
pub async fn customers(
    engine: &Engine,
    index: Option<&Index>,
    metrics: &Metrics,
    filter: CustomerFilter,
    paging: Paging,
) -> Result<Page<Customer>, Problem> {
    if let Some(index) = index.filter(|_| filter.needs_a_scan()) {
        let page = through_index(engine, index, &filter, &paging).await?;
        metrics.searches.with_label_values(&[if page.is_some() { "index" } else { "database" }]).inc();
        if let Some(page) = page {
            return Ok(page);
        }
    }
    engine.customers().list(filter, paging).await
}

async fn through_index(
    engine: &Engine,
    index: &Index,
    filter: &CustomerFilter,
    paging: &Paging,
) -> Result<Option<Page<Customer>>, Problem> {
    let started = Instant::now();
    if within(index.timeout, index.is_filled()).await != Some(true) {
        return Ok(None);
    }
    let time_left = index.timeout.saturating_sub(started.elapsed());
    let Some(query) = engine.search_index().query(filter, paging).await? else { return Ok(None) };
    let Some(hits) = within(time_left, index.search(&query)).await else { return Ok(None) };
    engine.search_index().customers_from_hits(query, hits).await
}

async fn within<T>(limit: Duration, asking: impl Future<Output = anyhow::Result<T>>) -> Option<T> {
    let answer = timeout(limit, asking).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
    answer
        .inspect_err(|error| tracing::warn!(error = format!("{error:#}"), "searching without the index"))
        .ok()
}

/// Queues every customer for the index, and says how many. It finishes even if the caller has gone.
pub async fn reindex(engine: Engine) -> Result<u64, Problem> {
    let queueing = tokio::spawn(async move { engine.search_index().reindex().await });
    queueing.await.map_err(|_| Problem::store_unavailable())?
}
