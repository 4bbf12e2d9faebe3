//! A WebSocket between a caller and an upstream, from the 101 to its close.

mod direction;
mod frames;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONNECTION, UPGRADE};
use http::{HeaderMap, HeaderValue};
use paystile_engine::{Receipt, ResponseReader, Socket, SocketMeter, Stop};
use tokio::io::{AsyncRead, AsyncWrite, split};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::{Instant, interval_at, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::direction::Direction;
use self::frames::Piece;
use crate::app::ConfigSnapshot;
use crate::inspection::ResponseInspector;
use crate::upstream::OpenSocket;

/// How long both sides have to finish closing.
const CLOSE_WAIT: Duration = Duration::from_secs(2);
const GOING_AWAY: u16 = 1001;

/// These belong to one connection, so each leg gets its own.
pub fn add_upgrade_headers(headers: &mut HeaderMap) {
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
}

/// What the caller's connection carries once its 101 has been sent.
pub struct Tunnel {
    pub upstream: Box<OpenSocket>,
    /// A public route has none.
    pub billing: Option<Billing>,
    /// It owns the upstream's threads, so it is kept across a reload.
    pub snapshot: Arc<ConfigSnapshot>,
}

pub struct Billing {
    pub socket: Socket,
    pub inspector: Option<Arc<ResponseInspector>>,
    pub on_receipt: Box<dyn FnOnce(Receipt) + Send + Sync>,
    pub work: TaskTracker,
}

/// A caller who leaves before its 101 still pays for the opening, since the upstream has accepted.
impl Drop for Tunnel {
    fn drop(&mut self) {
        let Some((billing, runtime)) = self.billing.take().zip(Handle::try_current().ok()) else { return };
        let Billing { socket, on_receipt, work, .. } = billing;
        let open_and_close = async {
            let (meter, charging) = socket.start(oneshot::channel().0).await;
            drop(meter);
            charging.await.map(on_receipt)
        };
        work.spawn_on(open_and_close, &runtime);
    }
}

impl Tunnel {
    /// `early` is what the caller sent before the 101.
    pub async fn run(
        mut self,
        caller: impl AsyncRead + AsyncWrite,
        early: Bytes,
        draining: &CancellationToken,
    ) {
        let (stop, stopped) = oneshot::channel();
        let Some(Billing { socket, inspector, on_receipt, .. }) = self.billing.take() else {
            return self.relay(caller, early, draining, stopped, |_| {}).await;
        };
        let (meter, charging) = socket.start(stop).await;
        let mut counter = Counter { meter, inspector, message: None };
        let relaying = self.relay(caller, early, draining, stopped, move |piece| counter.count(piece));
        if let ((), Some(receipt)) = tokio::join!(relaying, charging) {
            on_receipt(receipt);
        }
    }

    async fn relay(
        mut self,
        caller: impl AsyncRead + AsyncWrite,
        early: Bytes,
        draining: &CancellationToken,
        mut stopped: oneshot::Receiver<Stop>,
        mut on_piece: impl FnMut(Piece<'_>),
    ) {
        let upstreams_early = std::mem::take(&mut self.upstream.early);
        let ((from_caller, to_caller), (from_upstream, to_upstream)) =
            (split(caller), split(&mut self.upstream.stream));
        let mut up = Direction::new(from_caller, to_upstream, &early);
        let mut down = Direction::new(from_upstream, to_caller, &upstreams_early);
        drop((early, upstreams_early));
        // Browsers send no pings, so a quiet caller is sent one, and is closed only if it does not answer.
        let quiet_for = self.snapshot.config.server.idle_timeout / 2;
        let (mut checks, mut quiet_checks) = (interval_at(Instant::now() + quiet_for, quiet_for), 0);
        let mut drain = pin!(draining.cancelled());
        let closing = loop {
            let passing = async {
                tokio::select! {
                    () = up.pass(|_| {}) => {}
                    () = down.pass(&mut on_piece) => {}
                }
            };
            tokio::select! {
                biased;
                stop = &mut stopped => break Some(close_for(stop.unwrap_or(Stop::Interrupted))),
                () = &mut drain => break Some((GOING_AWAY, "This server is shutting down. Connect again.")),
                _ = checks.tick() => {}
                () = passing => break None,
            }
            down.was_active();
            quiet_checks = if up.was_active() { 0 } else { quiet_checks + 1 };
            match quiet_checks {
                0 => {}
                1 | 2 => down.insert(frames::ping()),
                _ => break Some((GOING_AWAY, "No ping was answered.")),
            }
        };
        if let Some((code, reason)) = closing {
            down.close_with(frames::close(code, reason, None));
            up.close_with(frames::close(code, reason, Some(fastrand::u32(..).to_le_bytes())));
        }
        let _ = timeout(CLOSE_WAIT, async { tokio::join!(up.pass(|_| {}), down.pass(&mut on_piece)) }).await;
    }
}

fn close_for(stop: Stop) -> (u16, &'static str) {
    match stop {
        Stop::CannotPay => (4402, "Not enough credits, or the key has reached its cap."),
        Stop::MaxReached => (4402, "This connection has cost the most that one may. Connect again."),
        Stop::KeyEnded => (4401, "This key is no longer valid."),
        Stop::Interrupted => (1011, "The gateway cannot use its database just now. Connect again shortly."),
    }
}

/// Reads the upstream's messages for their units.
struct Counter {
    meter: SocketMeter,
    inspector: Option<Arc<ResponseInspector>>,
    message: Option<Box<dyn ResponseReader>>,
}

impl Counter {
    fn count(&mut self, piece: Piece<'_>) {
        let Some(inspector) = &self.inspector else { return };
        self.meter.count_bytes(piece.bytes.len());
        if piece.is_text {
            self.message
                .get_or_insert_with(|| Box::new(inspector.read(&mut HeaderMap::new(), false)))
                .see(piece.bytes);
        }
        if let Some(message) = self.message.take_if(|_| piece.ends_message) {
            self.meter.count_message(&message.finish(true));
        }
    }
}
