//! Which gRPC statuses are charged.
#![cfg(test)]

use paystile_ledger::{ChargeOn, Ending, GrpcStatus, Outcome};

/// Of the seventeen statuses.
fn with_outcome(outcome: Outcome, is_provoked: bool, charge_on: &ChargeOn) -> Vec<u16> {
    let ending =
        |status: GrpcStatus| status.ending(is_provoked).unwrap_or(Ending::Answered(status.as_http()));
    (0..=16).filter(|&code| ending(GrpcStatus(code)).verdict(charge_on).outcome == outcome).collect()
}

#[test]
fn server_errors_and_the_upstreams_own_refusals_are_free() {
    assert_eq!(with_outcome(Outcome::UpstreamError, false, &ChargeOn::default()), [2, 13, 14, 15]);
    assert_eq!(with_outcome(Outcome::NotCharged, false, &ChargeOn::default()), [8, 12, 16]);
}

#[test]
fn a_caller_gains_nothing_by_choosing_the_ending() {
    assert_eq!(with_outcome(Outcome::Served, false, &ChargeOn::successes()), [0, 1, 4]);
    assert_eq!(with_outcome(Outcome::Served, true, &ChargeOn::successes()), Vec::from_iter(0..=16));
}

#[test]
fn an_unknown_status_is_a_server_error() {
    assert_eq!(GrpcStatus::parse(b"14"), GrpcStatus(14));
    for text in [&b""[..], b"ok", b"-1", b"17", b"99999999", b"\xff"] {
        assert_eq!(GrpcStatus::parse(text).as_http(), 500, "{text:?}");
    }
}
