//! One worker's open connections to one server.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use super::connection::UpstreamConnection;
use super::{http1, http2};

const MOST_IDLE: usize = 1024;
const IDLE_FOR: Duration = Duration::from_secs(30);

/// Servers close idle connections after as little as a second. A request that races with the close has an unknown
/// outcome, so one that cannot be resent uses only a recently active connection.
const IDLE_FOR_WRITES: Duration = Duration::from_millis(750);

/// Each keeps a request's body in memory, for up to `IDLE_FOR`.
const MOST_FINISHING: usize = 256;

pub struct Pool {
    /// Each with the end of its last call. Oldest first.
    idle: Mutex<VecDeque<(Box<http1::Connection>, Instant)>>,
    /// These stay here while they are used.
    shared: Mutex<Vec<http2::Connection>>,
    /// Limits the requests that are being finished after their responses.
    finishing: Arc<Semaphore>,
}

impl Default for Pool {
    fn default() -> Self {
        let (idle, shared) = Default::default();
        Self { idle, shared, finishing: Arc::new(Semaphore::new(MOST_FINISHING)) }
    }
}

impl Pool {
    pub fn take(&self, resendable: bool, now: Instant) -> Option<UpstreamConnection> {
        let limit = if resendable { IDLE_FOR } else { IDLE_FOR_WRITES };
        loop {
            let (mut connection, _) = self.idle.lock().pop_back_if(|(_, since)| now - *since < limit)?;
            if now < connection.retires_at && connection.is_quiet() {
                return Some(UpstreamConnection::Http1(connection));
            }
        }
    }

    pub fn take_shared(&self, now: Instant) -> Option<UpstreamConnection> {
        let mut shared = self.shared.lock();
        shared.retain(|connection| connection.is_usable(now));
        shared.iter().find_map(http2::Connection::share).map(UpstreamConnection::Http2)
    }

    /// Lets other calls use a new connection too, if it is HTTP/2.
    pub fn offer(&self, connection: &UpstreamConnection) {
        if let UpstreamConnection::Http2(connection) = connection {
            self.shared.lock().extend(connection.share());
        }
    }

    pub fn clear(&self) {
        self.idle.lock().clear();
        self.shared.lock().clear();
    }

    /// Closes the idle connections that are too old, or that their server has closed.
    pub fn sweep(&self, now: Instant) {
        self.idle.lock().retain_mut(|(connection, since)| now - *since < IDLE_FOR && connection.is_quiet());
    }

    /// Keeps the connection only if its exchange is complete.
    pub fn release(&self, connection: Box<http1::Connection>, now: Instant) {
        if connection.is_reusable() && now < connection.retires_at {
            let mut idle = self.idle.lock();
            if idle.len() >= MOST_IDLE {
                idle.pop_front();
            }
            idle.push_back((connection, now));
        } else if connection.was_answered_early() {
            self.finish_request(connection);
        }
    }

    /// A server may accept a request first and read it afterwards.
    fn finish_request(&self, mut connection: Box<http1::Connection>) {
        let Ok(permit) = Arc::clone(&self.finishing).try_acquire_owned() else { return };
        tokio::spawn(async move {
            let _ = timeout(IDLE_FOR, poll_fn(|context| connection.poll_send(context))).await;
            drop(permit);
        });
    }
}
