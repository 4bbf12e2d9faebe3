//! Tells a gRPC server's own errors from those that its caller brought about.

use std::time::Duration;

use http::HeaderMap;
use paystile_resilience::BreakerPermit;
use tokio::time::Instant;

use crate::config::FailureStatuses;
use crate::telemetry::Span;

/// A server may round a deadline down.
const DEADLINE_MARGIN: Duration = Duration::from_millis(5);

/// When the server may end the call because of the caller's `grpc-timeout`.
pub fn deadline(headers: &HeaderMap, sent: Instant) -> Option<Instant> {
    let (unit, digits) = headers.get("grpc-timeout")?.as_bytes().split_last()?;
    let unit = match unit {
        b'H' => Duration::from_hours(1),
        b'M' => Duration::from_mins(1),
        b'S' => Duration::from_secs(1),
        b'm' => Duration::from_millis(1),
        b'u' => Duration::from_micros(1),
        b'n' => Duration::from_nanos(1),
        _ => return None,
    };
    let timeout = unit.checked_mul(str::from_utf8(digits).ok()?.parse().ok()?)?;
    sent.checked_add(timeout.saturating_sub(DEADLINE_MARGIN))
}

/// A gRPC answer whose status is still to come.
pub struct GrpcAnswer {
    pub deadline: Option<Instant>,
    pub breaker: Option<PendingResult>,
    /// The attempt's, which ends with the answer.
    pub span: Span,
}

/// The breaker's result for a call, which waits for its trailers.
pub struct PendingResult {
    pub permit: BreakerPermit,
    /// Until the head of the answer.
    pub duration: Duration,
    pub failure_statuses: FailureStatuses,
    /// The breaker is half open, and a long stream must not keep it so. A first message then counts as success.
    pub is_probe: bool,
}

impl PendingResult {
    pub fn record_status(self, status: u16) {
        let failed = self.failure_statuses.contains(status);
        self.record(failed);
    }

    pub fn record(self, failed: bool) {
        self.permit.record(failed, self.duration);
    }
}

/// Sees whether anything follows a body's first message, which starts with a flag and its length.
#[derive(Clone, Copy, Default)]
pub struct FirstMessage {
    prefix: [u8; 5],
    seen: u64,
}

impl FirstMessage {
    pub fn see(&mut self, data: &[u8]) {
        let filled = usize::try_from(self.seen).unwrap_or(usize::MAX);
        self.prefix.iter_mut().skip(filled).zip(data).for_each(|(kept, byte)| *kept = *byte);
        self.seen += data.len() as u64;
    }

    pub fn is_whole(&self) -> bool {
        self.seen >= self.end()
    }

    pub fn is_followed(&self) -> bool {
        self.seen > self.end()
    }

    fn end(&self) -> u64 {
        let [_, length @ ..] = self.prefix;
        self.prefix.len() as u64 + u64::from(u32::from_be_bytes(length))
    }
}
