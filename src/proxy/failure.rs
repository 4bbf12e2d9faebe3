//! The ways in which a call ends without an answer, and what the caller is told of each.

use std::time::Duration;

use paystile_engine::{Code, Problem};
use paystile_ledger::Ending;

use crate::api::extract::too_large;

/// A call that ended without an answer from the upstream.
pub struct Stop {
    pub ending: Ending,
    pub problem: Problem,
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self { ending: Ending::Refused(problem.code().as_str()), problem }
    }
}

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
    pub fn is_the_upstreams(self) -> bool {
        matches!(self, Self::Unreachable | Self::ConnectTimeout | Self::Broken | Self::TimedOut)
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        let (ending, code, detail) = match failure {
            Failure::Unreachable => (
                Ending::Unreachable,
                Code::UpstreamUnreachable,
                "The API could not be reached. You were not charged. Try again shortly.",
            ),
            Failure::ConnectTimeout => (
                Ending::TimedOut,
                Code::UpstreamTimeout,
                "The API could not be reached in time. You were not charged. Try again shortly.",
            ),
            Failure::Broken => (
                Ending::Broken,
                Code::UpstreamBroken,
                "The API broke off its answer. You were not charged, but a write may have taken effect.",
            ),
            Failure::TimedOut => (
                Ending::TimedOut,
                Code::UpstreamTimeout,
                "The API did not answer in time. You were not charged, but a write may have taken effect.",
            ),
            Failure::UploadUnfinished => (
                Ending::UploadUnfinished,
                Code::InvalidRequest,
                "The request's body stalled, took too long or ended early. You were not charged. Send it again.",
            ),
            Failure::CircuitOpen(wait) => {
                let detail = "The API is failing, so calls to it are paused. You were not charged. Wait for Retry-After.";
                return Problem::new(Code::CircuitOpen, detail).retry_after(wait).into();
            }
            Failure::Busy => {
                let detail =
                    "The API is at its limit of calls at once. You were not charged. Try again shortly.";
                return Problem::new(Code::UpstreamBusy, detail).into();
            }
            Failure::OutOfFiles => {
                let detail =
                    "The gateway is at its limit of connections. You were not charged. Try again shortly.";
                return Problem::new(Code::TooManyConnections, detail).into();
            }
            Failure::HungUp => {
                (Ending::Refused("caller_hung_up"), Code::InvalidRequest, "The caller hung up.")
            }
            Failure::UploadTooLarge(largest) => return too_large(largest).into(),
        };
        Self { ending, problem: Problem::new(code, detail) }
    }
}
