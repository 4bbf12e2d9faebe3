use std::task::Poll;
use std::time::Duration;

use paystile_resilience::{
    BreakerConfig, BreakerLayer, BreakerState, Budget, Bulkhead, BulkheadLayer, CircuitBreaker, Error,
    ResilienceLayer, RetryLayer, RetryPolicy, TimeoutLayer,
};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt};

use crate::support::Call::{Read, Upload, Write};
use crate::support::Reply::{Hang, NoConnection, Status};
use crate::support::{Statuses, dependency, ms, poll_once};

fn three_attempts() -> RetryPolicy {
    RetryPolicy::new(3, ms(500), 1.0, 0.0).unwrap()
}

fn breaker(window: u32) -> CircuitBreaker {
    let config = BreakerConfig::default().count_window(window).wait_in_open_state(ms(10_000));
    CircuitBreaker::new(config.half_open_permits(1)).unwrap()
}

fn stack(breaker: &CircuitBreaker) -> ResilienceLayer<Statuses> {
    ResilienceLayer::new(Statuses).breaker(breaker.clone()).retry(three_attempts()).timeout(ms(3000)).unwrap()
}

#[tokio::test(start_paused = true)]
async fn with_no_budget_a_call_takes_its_worst_case() {
    let ((inner, arrivals), started) = (dependency(&[Hang]), Instant::now());
    assert!(matches!(stack(&breaker(1)).layer(inner).oneshot(Read).await, Err(Error::Timeout)));
    assert_eq!(*arrivals.lock(), [0, 3500, 7000]);
    assert_eq!(started.elapsed(), three_attempts().worst_case(ms(3000)));
}

#[tokio::test(start_paused = true)]
async fn the_budget_cuts_the_running_attempt_and_the_breaker_records_it() {
    let ((inner, arrivals), breaker, started) = (dependency(&[Hang]), breaker(1), Instant::now());
    let service = stack(&breaker).budget(Budget::new(ms(2000), ms(800)).unwrap()).layer(inner);
    assert!(matches!(service.oneshot(Read).await, Err(Error::BudgetSpent)));
    assert_eq!(
        (started.elapsed(), arrivals.lock().len(), breaker.state()),
        (ms(1200), 1, BreakerState::Open)
    );
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_would_outlast_the_budget_gives_the_last_answer_at_once() {
    let ((inner, _), started) = (dependency(&[Status(503)]), Instant::now());
    let service = stack(&breaker(1)).budget(Budget::new(ms(1000), ms(0)).unwrap()).layer(inner);
    assert_eq!((service.oneshot(Read).await.unwrap(), started.elapsed()), (503, ms(500)));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_wakes_after_its_budget_starts_no_attempt() {
    let (inner, arrivals) = dependency(&[Status(503)]);
    let service = stack(&breaker(1)).budget(Budget::new(ms(1000), ms(0)).unwrap()).layer(inner);
    let mut call = service.oneshot(Read);
    assert!(poll_once(&mut call).is_pending());
    sleep(ms(2000)).await;
    assert!(matches!(call.await, Err(Error::BudgetSpent)));
    assert_eq!(*arrivals.lock(), [0]);
}

#[tokio::test(start_paused = true)]
async fn a_budget_spent_in_the_queue_is_not_the_dependencys_failure() {
    let (breaker, bulkhead) = (breaker(1), Bulkhead::new(1, Duration::MAX, 1).unwrap());
    let _held = bulkhead.try_acquire().unwrap();
    let layer = stack(&breaker).bulkhead(bulkhead.clone()).budget(Budget::new(ms(5000), ms(0)).unwrap());
    let result = layer.layer(dependency(&[Status(200)]).0).oneshot(Read).await;
    assert!(matches!(result, Err(Error::BulkheadFull(_))));
    assert_eq!((breaker.failure_rate(), bulkhead.waiting()), (None, 0));
}

#[tokio::test(start_paused = true)]
async fn only_what_is_safe_is_sent_again() {
    for (call, reply, attempts) in [
        (Read, Status(503), 3),
        (Read, Status(404), 1),
        (Write, Status(503), 1),
        (Write, Hang, 1),
        (Write, NoConnection, 3),
        (Upload, NoConnection, 1),
    ] {
        let (inner, arrivals) = dependency(&[reply]);
        let _ = stack(&breaker(1)).layer(inner).oneshot(call).await;
        assert_eq!(arrivals.lock().len(), attempts, "{call:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_breaker_records_one_result_per_call_and_none_that_is_ignored() {
    let ((inner, _), breaker) =
        (dependency(&[Status(499), Status(503), Status(503), Status(404)]), breaker(1));
    let service = stack(&breaker).layer(inner);
    assert_eq!((service.clone().oneshot(Read).await.unwrap(), breaker.failure_rate()), (499, None));
    assert_eq!((service.oneshot(Read).await.unwrap(), breaker.failure_rate()), (404, Some(0.0)));
}

#[tokio::test(start_paused = true)]
async fn an_open_breaker_sends_nothing_until_a_probe_closes_it() {
    let ((inner, arrivals), breaker) = (dependency(&[Status(500), Status(200)]), breaker(1));
    let service = stack(&breaker).layer(inner);
    assert_eq!(service.clone().oneshot(Write).await.unwrap(), 500);
    assert!(matches!(service.clone().oneshot(Read).await, Err(Error::CircuitOpen(_))));
    sleep(ms(10_001)).await;
    assert_eq!((service.oneshot(Read).await.unwrap(), breaker.state()), (200, BreakerState::Closed));
    assert_eq!(*arrivals.lock(), [0, 10_001]);
}

#[tokio::test(start_paused = true)]
async fn of_a_hundred_calls_ten_run_and_ninety_are_refused_at_once() {
    let ((inner, arrivals), breaker) = (dependency(&[Hang]), breaker(1));
    let service = stack(&breaker).bulkhead(Bulkhead::new(10, ms(0), 0).unwrap()).layer(inner);
    let mut calls: Vec<_> = (0..100).map(|_| service.clone().oneshot(Read)).collect();
    let polled = calls.iter_mut().map(poll_once);
    let refused = polled.filter(|result| matches!(result, Poll::Ready(Err(Error::BulkheadFull(_))))).count();
    assert_eq!((arrivals.lock().len(), refused, breaker.failure_rate()), (10, 90, None));
}

#[tokio::test(start_paused = true)]
async fn layers_stacked_by_hand_share_one_flat_error() {
    let layers = (
        BreakerLayer::new(breaker(10), Statuses),
        RetryLayer::new(RetryPolicy::default(), Statuses),
        BulkheadLayer::new(Bulkhead::new(1, ms(0), 0).unwrap()),
        TimeoutLayer::new(ms(100)).unwrap(),
    );
    let service = layers.layer(dependency(&[Hang, NoConnection]).0);
    assert!(matches!(service.clone().oneshot(Read).await, Err(Error::Timeout)));
    let error = service.oneshot(Read).await.unwrap_err();
    assert_eq!(error.to_string(), "no connection");
    assert!(matches!(error, Error::Inner(inner) if inner.is::<std::io::Error>()));
}
