use std::sync::mpsc;

use paystile_resilience::BreakerState::{Closed, ForcedOpen, HalfOpen, Open};
use paystile_resilience::{BreakerConfig, CircuitBreaker};

use crate::support::{Clock, ms};

fn config() -> BreakerConfig {
    BreakerConfig::default().count_window(2).wait_in_open_state(ms(1000)).half_open_permits(2)
}

fn record(breaker: &CircuitBreaker, failures: &[bool]) {
    for &failed in failures {
        breaker.try_acquire().unwrap().record(failed, ms(1));
    }
}

#[test]
fn an_impossible_setting_says_why() {
    let refuse = |config| CircuitBreaker::new(config).unwrap_err();
    assert_eq!(
        refuse(config().failure_rate_threshold(101.0)).to_string(),
        "failure_rate_threshold must be a percentage above 0 and at most 100, not 101"
    );
    for (config, setting) in [
        (config().failure_rate_threshold(0.0), "failure_rate_threshold"),
        (config().slow_call_rate_threshold(f32::NAN), "slow_call_rate_threshold"),
        (config().count_window(0), "count_window"),
        (config().time_window(u32::MAX), "time_window"),
        (config().minimum_calls(0), "minimum_calls"),
        (config().half_open_permits(0), "half_open_permits"),
        (config().slow_call_duration(ms(0)), "slow_call_duration"),
        (config().wait_in_open_state(ms(0)), "wait_in_open_state"),
    ] {
        assert_eq!(refuse(config).setting(), setting);
    }
}

#[test]
fn an_open_breaker_reports_its_rate_and_the_wait_left() {
    let clock = Clock::default();
    let breaker = clock.breaker(config());
    record(&breaker, &[true]);
    assert_eq!(breaker.failure_rate(), None);
    record(&breaker, &[false]);
    clock.advance(400);
    assert_eq!(breaker.failure_rate(), Some(50.0));
    assert_eq!(breaker.try_acquire().unwrap_err().retry_after(), ms(600));
    clock.advance(600);
    assert!(!breaker.try_acquire().unwrap_err().retry_after().is_zero());
}

#[test]
fn permits_from_an_earlier_state_change_nothing() {
    let clock = Clock::default();
    let breaker = clock.breaker(config().half_open_permits(1));
    let (recorded, dropped) = (breaker.try_acquire().unwrap(), breaker.try_acquire().unwrap());
    record(&breaker, &[true, true]);
    clock.advance(1001);
    let _probe = breaker.try_acquire().unwrap();
    recorded.record(false, ms(1));
    drop(dropped);
    assert_eq!(breaker.state(), HalfOpen);
    assert!(breaker.try_acquire().is_err());
}

#[test]
fn the_listener_hears_each_change_and_may_use_the_breaker() {
    let clock = Clock::default();
    let breaker = clock.breaker(config().automatic_transition(true));
    let ((sender, changes), watched) = (mpsc::channel(), breaker.clone());
    breaker.on_transition(|_, _| panic!("this listener was replaced"));
    breaker.on_transition(move |from, to| {
        assert_eq!(watched.state(), to);
        sender.send((from, to)).unwrap();
    });
    record(&breaker, &[true, true]);
    clock.advance(1001);
    assert_eq!(breaker.state(), HalfOpen);
    record(&breaker, &[false, false]);
    breaker.close();
    breaker.force_open();
    clock.advance(1_000_000);
    assert!(breaker.try_acquire().is_err());
    let expected = [(Closed, Open), (Open, HalfOpen), (HalfOpen, Closed), (Closed, ForcedOpen)];
    assert_eq!(changes.try_iter().collect::<Vec<_>>(), expected);
}

#[test]
fn a_switch_opens_only_by_hand_until_it_is_configured() {
    let breaker = CircuitBreaker::switch_only();
    record(&breaker, &[true; 200]);
    assert_eq!((breaker.state(), breaker.failure_rate()), (Closed, None));
    breaker.force_open();
    breaker.reconfigure(None).unwrap();
    assert!(breaker.try_acquire().is_err());
    breaker.close();
    record(&breaker, &[true]);
    breaker.reconfigure(Some(config())).unwrap();
    record(&breaker, &[true, true]);
    assert_eq!(breaker.state(), Open);
    breaker.reconfigure(None).unwrap();
    assert_eq!(breaker.state(), Closed);
}

#[test]
fn a_reload_keeps_the_state_and_a_window_of_the_same_shape() {
    let breaker = Clock::default().breaker(config());
    record(&breaker, &[false, false]);
    assert!(breaker.reconfigure(Some(config().count_window(0))).is_err());
    breaker.reconfigure(Some(config().failure_rate_threshold(100.0))).unwrap();
    record(&breaker, &[true]);
    assert_eq!((breaker.state(), breaker.failure_rate()), (Closed, Some(50.0)));
    breaker.reconfigure(Some(config().count_window(1))).unwrap();
    assert_eq!(breaker.failure_rate(), None);
    record(&breaker, &[true]);
    breaker.reconfigure(Some(config())).unwrap();
    assert_eq!(breaker.state(), Open);
}

#[test]
fn fewer_permits_do_not_strand_a_half_open_breaker() {
    let clock = Clock::default();
    let breaker = clock.breaker(config());
    record(&breaker, &[true, true]);
    clock.advance(1001);
    record(&breaker, &[false]);
    breaker.reconfigure(Some(config().half_open_permits(1))).unwrap();
    assert_eq!(breaker.state(), Closed);
}

#[test]
fn a_time_window_empties_with_no_calls() {
    let clock = Clock::default();
    let breaker = clock.breaker(config().time_window(5).minimum_calls(1));
    record(&breaker, &[false]);
    clock.advance(4999);
    assert_eq!(breaker.failure_rate(), Some(0.0));
    clock.advance(1);
    assert_eq!(breaker.failure_rate(), None);
}
