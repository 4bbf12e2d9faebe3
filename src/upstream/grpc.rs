//! Tells a gRPC server's own errors from those that its caller brought about.

use std::time::Duration;

use paystile_resilience::BreakerPermit;
use tokio::time::Instant;

use crate::config::FailureStatuses;
use crate::telemetry::Span;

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
