//! Turns an upstream failure into the problem that the caller sees and the ending that the ledger records.

use std::fmt::Display;

use paystile_engine::{Code, Problem, Refused, Unserved};
use paystile_ledger::Ending;

use crate::upstream::Failure;

/// A call that was refused, or got no response from the upstream.
pub struct CallError {
    pub ending: Ending,
    pub problem: Problem,
}

impl CallError {
    pub fn end(self, end_call: impl FnOnce(Ending) -> Unserved) -> Refused {
        Refused { call: end_call(self.ending), problem: self.problem }
    }
}

impl From<Problem> for CallError {
    fn from(problem: Problem) -> Self {
        Self { ending: Ending::Refused(problem.code().as_str()), problem }
    }
}

impl From<Failure> for CallError {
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
            Failure::Cancelled => (Ending::Cancelled, Code::InvalidRequest, "The caller hung up."),
            Failure::UploadTooLarge(largest) => return too_large(largest).into(),
        };
        Self { ending, problem: Problem::new(code, detail) }
    }
}

pub fn too_large(largest: impl Display) -> Problem {
    Problem::new(Code::TooLarge, format!("Send a body of at most {largest} bytes."))
}
