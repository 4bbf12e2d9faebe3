//! One worker's idle connections to one upstream.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use hyper::client::conn::http1::SendRequest;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::upload::Outgoing;

const MOST_IDLE: usize = 1024;
const IDLE_FOR: Duration = Duration::from_secs(30);

/// Servers close idle connections after as little as a second. A request that races with the close has an unknown
/// outcome, so one that cannot be resent uses only a recently active connection.
const IDLE_FOR_WRITES: Duration = Duration::from_millis(750);

/// An open connection. Dropping it closes it.
pub struct UpstreamConnection {
    pub sender: SendRequest<Outgoing>,
    pub _driver: AbortOnDropHandle<()>,
}

/// Oldest first.
#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<VecDeque<(UpstreamConnection, Instant)>>>);

impl Pool {
    pub async fn take(&self, resendable: bool, now: Instant) -> Option<UpstreamConnection> {
        let limit = if resendable { IDLE_FOR } else { IDLE_FOR_WRITES };
        loop {
            let (mut connection, _) = self.0.lock().pop_back_if(|(_, since)| now - *since < limit)?;
            // Its task may not yet have noticed that the last exchange is over.
            if connection.sender.is_ready()
                || matches!(
                    Box::pin(timeout(Duration::from_millis(5), connection.sender.ready())).await,
                    Ok(Ok(()))
                )
            {
                return Some(connection);
            }
        }
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }

    /// `reusable` is false while the request's body is still on its way.
    pub fn release(&self, connection: UpstreamConnection, reusable: bool, now: Instant) {
        let mut idle = self.0.lock();
        while idle.len() >= MOST_IDLE || idle.front().is_some_and(|(_, since)| now - *since >= IDLE_FOR) {
            idle.pop_front();
        }
        if reusable && !connection.sender.is_closed() {
            idle.push_back((connection, now));
        }
    }
}
