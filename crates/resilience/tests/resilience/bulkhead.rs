use std::future::pending;
use std::task::Poll;
use std::thread;
use std::time::Duration;

use paystile_resilience::{Bulkhead, DedicatedThreads};
use tokio::time::Instant;

use crate::support::{ms, poll_once};

#[tokio::test(start_paused = true)]
async fn waiters_are_served_in_order_and_the_queue_is_bounded() {
    let bulkhead = Bulkhead::new(1, Duration::MAX, 2).unwrap();
    let held = bulkhead.try_acquire().unwrap();
    let [mut first, mut second, mut third] = [(); 3].map(|()| Box::pin(bulkhead.acquire()));
    assert!(poll_once(&mut first).is_pending() && poll_once(&mut second).is_pending());
    assert!(matches!(poll_once(&mut third), Poll::Ready(Err(_))));
    drop(held);
    assert!(bulkhead.try_acquire().is_none() && poll_once(&mut second).is_pending());
    drop(first.await.unwrap());
    drop(second.await.unwrap());
    assert_eq!((bulkhead.in_flight(), bulkhead.waiting()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_wait_ends_at_its_limit() {
    for wait in [ms(0), ms(250)] {
        let bulkhead = Bulkhead::new(1, wait, 5).unwrap();
        let (_held, started) = (bulkhead.try_acquire().unwrap(), Instant::now());
        assert!(bulkhead.acquire().await.is_err());
        assert_eq!((started.elapsed(), bulkhead.in_flight(), bulkhead.waiting()), (wait, 1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_may_leave_before_or_after_its_turn_comes() {
    let bulkhead = Bulkhead::new(1, Duration::MAX, 2).unwrap();
    let held = bulkhead.try_acquire().unwrap();
    let [mut before, mut after] = [(); 2].map(|()| Box::pin(bulkhead.acquire()));
    assert!(poll_once(&mut before).is_pending() && poll_once(&mut after).is_pending());
    drop(before);
    assert_eq!((bulkhead.in_flight(), bulkhead.waiting()), (1, 1));
    drop(held);
    assert_eq!((bulkhead.in_flight(), bulkhead.waiting()), (1, 0));
    drop(after);
    assert_eq!(bulkhead.in_flight(), 0);
}

#[tokio::test(start_paused = true)]
async fn held_slots_keep_counting_across_a_reload() {
    let bulkhead = Bulkhead::new(2, ms(0), 0).unwrap();
    let [first, _second] = [(); 2].map(|()| bulkhead.try_acquire().unwrap());
    assert_eq!(bulkhead.reconfigure(0, ms(0), 0).unwrap_err().setting(), "max_concurrent");
    bulkhead.reconfigure(1, ms(100), 1).unwrap();
    drop(first);
    let mut waiter = Box::pin(bulkhead.acquire());
    assert!(poll_once(&mut waiter).is_pending());
    bulkhead.reconfigure(2, ms(100), 1).unwrap();
    assert!(waiter.await.is_ok());
}

#[tokio::test]
async fn dedicated_threads_are_named_and_can_be_dropped_in_any_runtime() {
    assert!(DedicatedThreads::new("billing", 0).is_err() && DedicatedThreads::new("a\0b", 1).is_err());
    let threads = DedicatedThreads::new("billing", 1).unwrap();
    let name = threads.spawn(async { thread::current().name().map(str::to_owned) });
    assert_eq!(name.await.unwrap().as_deref(), Some("billing"));
    let unfinished = threads.spawn(pending::<()>());
    drop(threads);
    assert!(unfinished.await.unwrap_err().is_cancelled());
}
