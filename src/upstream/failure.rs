//! The ways in which a request to an upstream can end without a response.

use std::time::Duration;

/// Why an attempt has no answer. Retry, breaker, charge and idempotency all decide from this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Unreachable,
    ConnectTimeout,
    Broken,
    TimedOut,
    UploadUnfinished,
    /// With the most bytes that it may have.
    UploadTooLarge(u64),
    CircuitOpen(Duration),
    Busy,
    /// The gateway had no file descriptor to connect with.
    OutOfFiles,
    /// The caller left while the call waited its turn.
    HungUp,
}

impl Failure {
    /// Whether the upstream may have the whole request.
    pub fn may_have_been_sent(self) -> bool {
        matches!(self, Self::Broken | Self::TimedOut)
    }

    /// Whether the breaker counts it.
    pub fn is_upstream_fault(self) -> bool {
        matches!(self, Self::Unreachable | Self::ConnectTimeout | Self::Broken | Self::TimedOut)
    }
}
