use std::time::Duration;

use paystile_resilience::{Budget, RetryPolicy, TimeoutLayer};

use crate::support::ms;

#[test]
fn impossible_settings_say_why() {
    let reserve = Budget::new(ms(2000), ms(2000)).unwrap_err();
    assert_eq!(reserve.to_string(), "reserve must be below the total of 2s, not 2s");
    for (error, setting) in [
        (RetryPolicy::new(0, ms(1), 1.0, 0.0).unwrap_err(), "max_attempts"),
        (RetryPolicy::new(2, ms(1), 0.5, 0.0).unwrap_err(), "multiplier"),
        (RetryPolicy::new(2, ms(1), f64::NAN, 0.0).unwrap_err(), "multiplier"),
        (RetryPolicy::new(2, ms(1), 1.0, 1.5).unwrap_err(), "jitter"),
        (TimeoutLayer::new(ms(0)).unwrap_err(), "timeout"),
    ] {
        assert_eq!(error.setting(), setting);
    }
}

#[test]
fn waits_grow_spread_and_add_up() {
    let policy = RetryPolicy::new(3, ms(100), 2.0, 0.5).unwrap();
    assert_eq!([0.0, 0.5, 1.0].map(|random| policy.wait_after(2, random)), [ms(100), ms(200), ms(300)]);
    assert_eq!(policy.worst_case(ms(1000)), ms(3450));
    assert_eq!(RetryPolicy::new(3, ms(500), 1.0, 0.0).unwrap().worst_case(ms(3000)), ms(10_000));
    assert_eq!(RetryPolicy::default().worst_case(ms(3000)), ms(3000));
}

#[test]
fn extreme_waits_saturate() {
    let policy = RetryPolicy::new(1000, ms(1), f64::MAX, 1.0).unwrap();
    assert_eq!(policy.wait_after(u32::MAX, f64::NAN), Duration::MAX);
    assert_eq!(policy.wait_after(u32::MAX, 0.0), Duration::ZERO);
    assert_eq!(policy.worst_case(Duration::MAX), Duration::MAX);
}
