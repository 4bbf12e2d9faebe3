//! Waiting for conditions. Every wait ends, so that a stuck test still stops its children.

use std::time::Duration;

pub use tokio::time::sleep;

/// Far longer than anything should take on a loaded machine. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub async fn within_patience<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Asks `probe` until it has a value.
pub async fn wait_for<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    within_patience(what, async {
        loop {
            match probe().await {
                Some(value) => return value,
                None => sleep(millis(10)).await,
            }
        }
    })
    .await
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    wait_for(what, async || holds().await.then_some(())).await;
}
