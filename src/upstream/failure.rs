//! The ways in which a request to an upstream can end without a response.

use std::time::Duration;

/// Why an attempt got no response. Retries, the breaker and the caller's error all depend on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Unreachable,
    ConnectTimeout,
    Broken,
    TimedOut,
    UploadUnfinished,
    /// Holds the size limit, in bytes.
    UploadTooLarge(u64),
    CircuitOpen(Duration),
    Busy,
    /// The gateway had no file descriptor to connect with.
    OutOfFiles,
    /// The caller disconnected while the call was queued.
    HungUp,
    /// The caller disconnected after the request was sent, on a route that then closes the connection.
    Cancelled,
}

impl Failure {
    /// For a span's `error.type`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unreachable | Self::OutOfFiles => "unreachable",
            Self::ConnectTimeout | Self::TimedOut => "timeout",
            Self::Broken => "broken",
            Self::UploadUnfinished | Self::UploadTooLarge(_) => "upload_failed",
            Self::HungUp | Self::Cancelled => "cancelled",
            Self::CircuitOpen(_) | Self::Busy => "refused",
        }
    }

    /// Whether the upstream may have the whole request.
    pub fn may_have_been_sent(self) -> bool {
        matches!(self, Self::Broken | Self::TimedOut)
    }

    /// Only these failures count toward opening the circuit breaker.
    pub fn is_upstream_fault(self) -> bool {
        matches!(self, Self::Unreachable | Self::ConnectTimeout | Self::Broken | Self::TimedOut)
    }
}
