use std::time::Duration;

use paystile_resilience::{Budget, RateLimit, RateState, RetryPolicy, TimeoutLayer};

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
        (RateLimit::new(0, ms(1)).unwrap_err(), "requests"),
        (RateLimit::new(1, ms(0)).unwrap_err(), "per"),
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

#[test]
fn the_burst_is_exact_and_a_refusal_says_when_to_return() {
    let (limit, mut state) = (RateLimit::new(3, ms(1000)).unwrap(), RateState::default());
    for remaining in [2, 1, 0] {
        let decision = limit.check(&mut state, ms(0));
        assert_eq!((decision.allowed(), decision.remaining()), (true, remaining));
    }
    let refusal = limit.check(&mut state, ms(0));
    assert_eq!((refusal.allowed(), refusal.reset()), (false, ms(1000)));
    assert!(!limit.check(&mut state, refusal.retry_after() - Duration::from_nanos(1)).allowed());
    assert!(limit.check(&mut state, refusal.retry_after()).allowed());
}

#[test]
fn a_rate_that_does_not_divide_evenly_never_drifts() {
    let (limit, mut state) = (RateLimit::new(7, ms(1000)).unwrap(), RateState::default());
    for second in 0..1000 {
        assert_eq!((0..9).filter(|_| limit.check(&mut state, ms(second * 1000)).allowed()).count(), 7);
    }
}

#[test]
fn a_changed_limit_starts_afresh_and_extremes_do_not_overflow() {
    let mut state = RateState::default();
    let huge = RateLimit::new(u32::MAX, Duration::MAX).unwrap();
    assert_eq!(huge.check(&mut state, Duration::MAX).remaining(), u32::MAX - 1);
    assert_eq!(huge.check(&mut state, Duration::ZERO).reset(), Duration::MAX);
    assert_eq!(RateLimit::new(5, ms(1000)).unwrap().check(&mut state, ms(0)).remaining(), 4);
}
