//! Which calls are charged.

use std::ops::RangeInclusive;
use std::sync::Arc;

crate::named_enum! {
    /// What became of a call. Only a served one is charged.
    // The journal and the blocks store a variant's position: add new ones at the end.
    #[derive(utoipa::ToSchema)]
    Outcome {
        Served = "served",
        NotCharged = "not_charged",
        UpstreamError = "upstream_error",
        Timeout = "timeout",
        Refused = "refused",
        Replayed = "replayed",
        Streaming = "streaming",
        Interrupted = "interrupted",
        Unknown = "unknown",
        Undone = "undone",
    }
}

/// How a call ended, as the gateway saw it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The upstream answered with this status, to the end or until the caller hung up.
    Answered(u16),
    /// A status that is charged, but a response that says that the call failed.
    ErrorInBody,
    /// The caller ended it once the upstream had the request: by hanging up before the answer began, or in gRPC by
    /// its deadline or its messages.
    Cancelled,
    /// The upstream did no work, and sent the caller to another of the gateway's paths.
    Redirected,
    /// A gRPC server has no such method.
    Unimplemented,
    /// The answer's headers are about to leave and its body is still to come.
    Streaming,
    /// The gateway said no, with this error code.
    Refused(&'static str),
    UploadUnfinished,
    Unreachable,
    Broken,
    TimedOut,
    /// The gateway stopped before the call did.
    Interrupted,
    /// Its charge could not be stored in time, so the caller was told 503.
    Unstored,
    /// It was answered from the stored response of an earlier call.
    Replayed,
    /// Its outcome was unknown, and the upstream or the operator says that it happened.
    Confirmed,
    DidNotHappen,
    Undone,
    /// Its outcome was unknown, and a later call with its key took its place.
    Retried,
}

/// What a call did at the upstream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Happened,
    None,
    Unknown,
}

/// An outcome, and why it is free if it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub outcome: Outcome,
    pub reason: Option<&'static str>,
}

/// What was seen of an answer, besides its status.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seen {
    /// It is an event stream that ran to its end, and its last event is an error that the caller did not cause.
    pub ends_in_error: bool,
    /// It meets one of the route's `free_if` conditions.
    pub meets_free_if: bool,
    /// Its `Location` leads back to the gateway, where the work will be paid for.
    pub redirects_to_paid_route: bool,
    pub body_length: u64,
}

/// A redirect with a longer body than this may hold the work itself.
const LONGEST_FREE_REDIRECT: u64 = 16 << 10;

impl Ending {
    pub fn of_answer(status: u16, seen: Seen, charge_on: &ChargeOn) -> Self {
        let only_redirects = seen.redirects_to_paid_route && seen.body_length <= LONGEST_FREE_REDIRECT;
        match status {
            200..=299 if seen.ends_in_error => Self::ErrorInBody,
            _ if seen.meets_free_if && charge_on.covers(status) => Self::ErrorInBody,
            // 302 and 303 often follow work that was done.
            301 | 307 | 308 if only_redirects && !charge_on.lists(status) => Self::Redirected,
            _ => Self::Answered(status),
        }
    }

    /// Whether the upstream itself said how the call went.
    pub fn is_answer(self) -> bool {
        matches!(self, Self::Answered(_) | Self::ErrorInBody | Self::Redirected | Self::Unimplemented)
    }

    pub fn verdict(self, charge_on: &ChargeOn) -> Verdict {
        let (outcome, reason) = match self {
            Self::Answered(status) if charge_on.covers(status) => (Outcome::Served, None),
            Self::Answered(500..) => (Outcome::UpstreamError, Some("server_error")),
            Self::Answered(_) | Self::Redirected | Self::Unimplemented => {
                (Outcome::NotCharged, Some("status_not_billable"))
            }
            Self::ErrorInBody => (Outcome::UpstreamError, Some("error_in_body")),
            Self::Streaming => (Outcome::Streaming, None),
            Self::Refused(code) => (Outcome::Refused, Some(code)),
            Self::UploadUnfinished => (Outcome::Refused, Some("upload_unfinished")),
            Self::Unreachable => (Outcome::UpstreamError, Some("upstream_unreachable")),
            Self::Broken => (Outcome::UpstreamError, Some("upstream_broken")),
            Self::TimedOut => (Outcome::Timeout, Some("upstream_timeout")),
            Self::Interrupted => (Outcome::Interrupted, Some("gateway_stopped")),
            Self::Unstored => (Outcome::Interrupted, Some("store_unavailable")),
            Self::Replayed => (Outcome::Replayed, Some("replay")),
            Self::Confirmed | Self::Cancelled => (Outcome::Served, None),
            Self::DidNotHappen => (Outcome::Timeout, Some("did_not_happen")),
            Self::Undone => (Outcome::Undone, Some("undone")),
            Self::Retried => (Outcome::Timeout, Some("retried")),
        };
        Verdict { outcome, reason }
    }

    /// `in_doubt` says that some attempt may have arrived and got no definite answer. A later refusal does not
    /// clear that.
    pub fn effect(self, in_doubt: bool) -> Effect {
        match self {
            Self::Answered(status) if status < 500 && !is_upstreams_own_refusal(status) => Effect::Happened,
            Self::Answered(502 | 504) | Self::Streaming | Self::Broken | Self::Interrupted => Effect::Unknown,
            _ if in_doubt => Effect::Unknown,
            _ => Effect::None,
        }
    }
}

/// The upstream statuses that a route charges for. It cannot hold a 5xx.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ChargeOn(Option<Arc<[RangeInclusive<u16>]>>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidChargeOn {
    #[error("{0:?} is a server error, and those are never charged")]
    ServerError(String),
    #[error("{0:?} is neither a status from 200 to 499 nor one of \"2xx\", \"3xx\" and \"4xx\"")]
    NotAStatus(String),
}

impl ChargeOn {
    pub fn parse(patterns: &[impl AsRef<str>]) -> Result<Self, InvalidChargeOn> {
        let ranges = patterns.iter().map(|pattern| {
            let pattern = pattern.as_ref();
            match status_range(pattern) {
                Some(range) if *range.start() >= 500 => Err(InvalidChargeOn::ServerError(pattern.to_owned())),
                Some(range) if *range.start() >= 200 => Ok(range),
                _ => Err(InvalidChargeOn::NotAStatus(pattern.to_owned())),
            }
        });
        Ok(Self(Some(ranges.collect::<Result<_, _>>()?)))
    }

    pub fn successes() -> Self {
        Self(Some(Arc::new([200..=299])))
    }

    fn lists(&self, status: u16) -> bool {
        self.0.is_some() && self.covers(status)
    }

    pub fn covers(&self, status: u16) -> bool {
        match &self.0 {
            Some(ranges) => ranges.iter().any(|range| range.contains(&status)),
            None => status < 500 && !is_upstreams_own_refusal(status),
        }
    }
}

/// Statuses that speak of the gateway's standing with the upstream, not of the customer's request.
fn is_upstreams_own_refusal(status: u16) -> bool {
    matches!(status, 401 | 402 | 407 | 408 | 429)
}

/// Reads `404` or `4xx`.
pub fn status_range(pattern: &str) -> Option<RangeInclusive<u16>> {
    match *pattern.as_bytes() {
        [class @ b'1'..=b'5', b'x' | b'X', b'x' | b'X'] => {
            let first = u16::from(class - b'0') * 100;
            Some(first..=first + 99)
        }
        [b'1'..=b'5', _, _] => pattern.parse().ok().map(|status| status..=status),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn free_statuses(charge_on: &ChargeOn) -> Vec<u16> {
        (200..500)
            .filter(|&status| Ending::Answered(status).verdict(charge_on).outcome != Outcome::Served)
            .collect()
    }

    #[test]
    fn by_default_only_the_upstreams_own_refusals_are_free() {
        assert_eq!(free_statuses(&ChargeOn::default()), [401, 402, 407, 408, 429]);
    }

    #[test]
    fn a_list_replaces_the_default() {
        let charge_on = ChargeOn::parse(&["2xx", "3xx", "429"]).unwrap();
        assert_eq!(free_statuses(&charge_on), (400..500).filter(|&status| status != 429).collect::<Vec<_>>());
    }

    #[test]
    fn no_setting_charges_a_server_error() {
        for pattern in ["5xx", "500", "599", "600", "1xx", "20", "2x0", "+20", ""] {
            assert!(ChargeOn::parse(&[pattern]).is_err(), "{pattern}");
        }
        for status in 500..1000 {
            assert_eq!(
                Ending::Answered(status).verdict(&ChargeOn::default()).outcome,
                Outcome::UpstreamError
            );
        }
    }
}
