//! However a call ends, its slot and its half-open permit come back.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use http::Response;
use http_body_util::{BodyExt, Limited};
use parking_lot::Mutex;
use paystile_resilience::{
    BoxError, BreakerConfig, BreakerState, Budget, Bulkhead, BulkheadLayer, BulkheadSlot, CircuitBreaker,
    Classifier, DedicatedThreads, Error, Outcome, ResilienceLayer, RetryLayer, RetryPolicy, UntilBodyEnds,
};
use tower::{Layer, ServiceExt, service_fn};

use crate::support::Call::{self, Read};
use crate::support::Reply::{Hang, Panic, Status};
use crate::support::{Clock, Statuses, dependency, ms, poll_once};

/// A half-open breaker with one permit and a bulkhead with one slot, on the caller's task or on threads.
struct Scarce {
    breaker: CircuitBreaker,
    bulkhead: Bulkhead,
    layer: ResilienceLayer<Statuses>,
}

fn one_slot() -> Bulkhead {
    Bulkhead::new(1, Duration::MAX, 1).unwrap()
}

fn both_kinds() -> [Scarce; 2] {
    [None, Some(DedicatedThreads::new("dependency", 1).unwrap())].map(|threads| {
        let (clock, bulkhead) = (Clock::default(), one_slot());
        let breaker = clock.breaker(BreakerConfig::default().count_window(1).half_open_permits(1));
        breaker.try_acquire().unwrap().record(true, ms(1));
        clock.advance(60_001);
        let layer = ResilienceLayer::new(Statuses).breaker(breaker.clone());
        let layer = match threads {
            Some(threads) => layer.bulkhead_on_threads(bulkhead.clone(), threads),
            None => layer.bulkhead(bulkhead.clone()),
        };
        Scarce { breaker, bulkhead, layer }
    })
}

/// Waits on the real clock, since another thread may be the one to free the slot.
fn assert_freed(bulkhead: &Bulkhead) {
    let started = std::time::Instant::now();
    while bulkhead.in_flight() > 0 {
        assert!(started.elapsed() < Duration::from_secs(60), "the slot leaked");
        thread::sleep(ms(1));
    }
}

#[tokio::test]
async fn a_dropped_call_leaks_nothing() {
    for Scarce { breaker, bulkhead, layer } in both_kinds() {
        let mut call = layer.layer(dependency(&[Hang]).0).oneshot(Read);
        assert!(poll_once(&mut call).is_pending());
        assert!(breaker.try_acquire().is_err() && bulkhead.try_acquire().is_none());
        drop(call);
        assert_freed(&bulkhead);
        assert!(breaker.try_acquire().is_ok());
    }
}

#[tokio::test]
async fn a_panic_reaches_the_caller_and_leaks_nothing() {
    for Scarce { breaker, bulkhead, layer } in both_kinds() {
        let call = tokio::spawn(layer.layer(dependency(&[Panic]).0).oneshot(Read));
        assert_eq!(call.await.unwrap_err().into_panic().downcast_ref(), Some(&"the client has a bug"));
        assert_freed(&bulkhead);
        assert!(breaker.try_acquire().is_ok());
    }
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_runs_out_of_time_frees_its_slot_and_reopens_the_breaker() {
    for (timeout, budget) in [(100, 200), (200, 100)] {
        for Scarce { breaker, bulkhead, layer } in both_kinds() {
            let layer = layer.timeout(ms(timeout)).unwrap().budget(Budget::new(ms(budget), ms(0)).unwrap());
            let result = layer.layer(dependency(&[Hang]).0).oneshot(Read).await;
            assert!(matches!(result, Err(Error::Timeout | Error::BudgetSpent)));
            assert_freed(&bulkhead);
            assert_eq!(breaker.state(), BreakerState::Open);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_blocked_thread_keeps_its_slot_but_not_its_caller() {
    let ((entered, has_entered), (unblock, blocked)) = (mpsc::channel(), mpsc::channel());
    let blocked = std::sync::Arc::new(Mutex::new(blocked));
    let inner = service_fn(move |_: Call| {
        entered.send(thread::current().name().map(str::to_owned)).unwrap();
        std::future::ready(blocked.lock().recv())
    });
    let [_, Scarce { bulkhead, layer, .. }] = both_kinds();
    let layer = layer.timeout(ms(100)).unwrap();
    let mut call = layer.layer(inner).oneshot(Read);
    assert!(poll_once(&mut call).is_pending());
    assert_eq!(has_entered.recv().unwrap().as_deref(), Some("dependency"));
    assert!(matches!(call.await, Err(Error::Timeout)));
    assert_eq!(bulkhead.in_flight(), 1);
    unblock.send(200).unwrap();
    assert_freed(&bulkhead);
}

#[tokio::test(start_paused = true)]
async fn a_slot_lives_until_the_body_ends_breaks_or_is_dropped() {
    let bulkhead = one_slot();
    let inner = service_fn(|(text, limit): (&str, usize)| {
        std::future::ready(Ok::<_, BoxError>(Response::new(Limited::new(text.to_owned(), limit))))
    });
    let service = BulkheadLayer::new(bulkhead.clone()).hold_slot(UntilBodyEnds).layer(inner);
    for (limit, breaks) in [(100, false), (1, true)] {
        let mut response = service.clone().oneshot(("hello", limit)).await.unwrap();
        assert_eq!(bulkhead.in_flight(), 1);
        assert_eq!(response.body_mut().frame().await.unwrap().is_err(), breaks);
        assert_eq!(bulkhead.in_flight(), 0);
    }
    drop(service.clone().oneshot(("hello", 100)).await.unwrap());
    assert_eq!(bulkhead.in_flight(), 0);
    let _empty = service.oneshot(("", 100)).await.unwrap();
    assert_eq!(bulkhead.in_flight(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_call_holds_no_slot_while_it_waits_to_try_again() {
    type Held = (u16, BulkheadSlot);

    #[derive(Clone)]
    struct ByStatus;

    impl Classifier<Call, Held> for ByStatus {
        fn outcome(&self, result: Result<&Held, &Error>) -> Outcome {
            Statuses.outcome(result.map(|held| &held.0))
        }

        fn is_retryable(&self, call: &Call, result: Result<&Held, &Error>) -> bool {
            Statuses.is_retryable(call, result.map(|held| &held.0))
        }

        fn try_clone(&self, call: &Call) -> Option<Call> {
            Some(*call)
        }
    }

    let bulkhead = one_slot();
    let layers = (
        RetryLayer::new(RetryPolicy::new(2, ms(500), 1.0, 0.0).unwrap(), ByStatus),
        BulkheadLayer::new(bulkhead.clone()).hold_slot(|status, slot| (status, slot)),
    );
    let mut call = layers.layer(dependency(&[Status(503), Status(200)]).0).oneshot(Read);
    assert!(poll_once(&mut call).is_pending());
    assert_eq!(bulkhead.in_flight(), 0);
    let (status, _slot) = call.await.unwrap();
    assert_eq!((status, bulkhead.in_flight()), (200, 1));
}
