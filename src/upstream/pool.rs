//! One worker's open connections to one server.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::Either;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::upload::Outgoing;

/// The least that RFC 9113 advises servers to allow.
pub const STREAMS_A_CONNECTION: usize = 100;

const MOST_IDLE: usize = 1024;
const IDLE_FOR: Duration = Duration::from_secs(30);

/// Servers close idle connections after as little as a second. A request that races with the close has an unknown
/// outcome, so one that cannot be resent uses only a recently active connection.
const IDLE_FOR_WRITES: Duration = Duration::from_millis(750);

/// One call's use of a connection.
pub struct UpstreamConnection {
    pub(super) sender: Sender,
    /// From then on it gets no new request, so that a change in DNS is followed.
    pub(super) retires_at: Instant,
}

pub(super) enum Sender {
    /// Dropping it closes the connection.
    Http1 {
        sender: http1::SendRequest<Outgoing>,
        last_read: Arc<Mutex<Instant>>,
        _driver: AbortOnDropHandle<()>,
    },
    /// `users` counts the pool and the calls that share the connection.
    Http2 { sender: http2::SendRequest<Outgoing>, users: Arc<()> },
}

impl UpstreamConnection {
    pub(super) fn send(
        &mut self,
        request: Request<Outgoing>,
    ) -> impl Future<Output = Result<Response<Incoming>, TrySendError<Request<Outgoing>>>> + use<> {
        match &mut self.sender {
            Sender::Http1 { sender, .. } => Either::Left(sender.try_send_request(request)),
            Sender::Http2 { sender, .. } => Either::Right(Box::pin(sender.try_send_request(request))),
        }
    }

    /// `None` on HTTP/2, where the bytes may be another call's.
    pub(super) fn last_read(&self) -> Option<Instant> {
        if let Sender::Http1 { last_read, .. } = &self.sender { Some(*last_read.lock()) } else { None }
    }

    fn is_usable(&self, now: Instant) -> bool {
        let is_closed = match &self.sender {
            Sender::Http1 { sender, .. } => sender.is_closed(),
            Sender::Http2 { sender, .. } => sender.is_closed(),
        };
        !is_closed && now < self.retires_at
    }

    /// Another use of an HTTP/2 connection that has room for one.
    fn share(&self) -> Option<Self> {
        let Sender::Http2 { sender, users } = &self.sender else { return None };
        let sender = || Sender::Http2 { sender: sender.clone(), users: Arc::clone(users) };
        (Arc::strong_count(users) <= STREAMS_A_CONNECTION)
            .then(|| Self { sender: sender(), retires_at: self.retires_at })
    }
}

#[derive(Default)]
pub struct Pool {
    /// HTTP/1.1 connections, each with the end of its last call. Oldest first.
    idle: Mutex<VecDeque<(UpstreamConnection, Instant)>>,
    /// HTTP/2 connections, which stay here while they are used.
    shared: Mutex<Vec<UpstreamConnection>>,
}

impl Pool {
    pub async fn take(&self, resendable: bool, now: Instant) -> Option<UpstreamConnection> {
        let limit = if resendable { IDLE_FOR } else { IDLE_FOR_WRITES };
        loop {
            let (mut connection, _) = self.idle.lock().pop_back_if(|(_, since)| now - *since < limit)?;
            // Its task may not yet have noticed that the last exchange is over.
            if now < connection.retires_at
                && let Sender::Http1 { sender, .. } = &mut connection.sender
                && (sender.is_ready()
                    || matches!(
                        Box::pin(timeout(Duration::from_millis(5), sender.ready())).await,
                        Ok(Ok(()))
                    ))
            {
                return Some(connection);
            }
        }
    }

    pub fn take_shared(&self, now: Instant) -> Option<UpstreamConnection> {
        let mut shared = self.shared.lock();
        shared.retain(|connection| connection.is_usable(now));
        shared.iter().find_map(UpstreamConnection::share)
    }

    /// Lets other calls use a new connection too, if it is HTTP/2.
    pub fn offer(&self, connection: &UpstreamConnection) {
        if let Some(shared) = connection.share() {
            self.shared.lock().push(shared);
        }
    }

    pub fn clear(&self) {
        self.idle.lock().clear();
        self.shared.lock().clear();
    }

    pub fn release(&self, connection: UpstreamConnection, reusable: bool, now: Instant) {
        let mut idle = self.idle.lock();
        while idle.len() >= MOST_IDLE || idle.front().is_some_and(|(_, since)| now - *since >= IDLE_FOR) {
            idle.pop_front();
        }
        if reusable && matches!(connection.sender, Sender::Http1 { .. }) && connection.is_usable(now) {
            idle.push_back((connection, now));
        }
    }
}
