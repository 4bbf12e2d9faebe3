//! When a delivery from the outbox is tried again.

use std::time::Duration;

use paystile_engine::Delivery;

/// Well past any sender's timeout, so that a delivery is not taken twice at once.
pub const LEASE: Duration = Duration::from_secs(30);

/// The wait after each failure: Standard Webhooks' schedule, with two short ones added for a receiver's restart.
const WAITS: [Duration; 11] = [
    Duration::from_secs(1),
    Duration::from_secs(5),
    Duration::from_secs(30),
    Duration::from_mins(5),
    Duration::from_mins(30),
    Duration::from_hours(2),
    Duration::from_hours(5),
    Duration::from_hours(10),
    Duration::from_hours(14),
    Duration::from_hours(20),
    Duration::from_hours(24),
];

/// `None` after the last try.
pub fn next_wait(failed: &Delivery) -> Option<Duration> {
    WAITS.get(failed.failures as usize).map(|wait| wait.mul_f64(1.0 + fastrand::f64() / 10.0))
}
