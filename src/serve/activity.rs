//! Tells when an HTTP/2 connection has gone idle, which hyper has no timeout for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

#[derive(Default)]
pub struct Activity(Arc<AtomicBool>);

impl Activity {
    /// Keep what it returns until the request's response has ended.
    pub fn note_request(&self) -> impl Send + Sync + use<> {
        self.0.store(true, Ordering::Relaxed);
        Arc::clone(&self.0)
    }

    /// Returns once no request has begun or run for `period`, at the latest after twice that.
    pub async fn idle_for(&self, period: Duration) {
        loop {
            let was_running = Arc::strong_count(&self.0) > 1;
            tokio::time::sleep(period).await;
            if !self.0.swap(false, Ordering::Relaxed) && !was_running {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::timeout;

    use super::*;

    #[tokio::test]
    async fn a_connection_is_idle_only_once_its_requests_have_ended() {
        let (activity, period) = (Activity::default(), Duration::from_millis(2));
        let request = activity.note_request();
        assert!(timeout(20 * period, activity.idle_for(period)).await.is_err());
        drop(request);
        activity.idle_for(period).await;
    }
}
