//! Servers that cannot be reached.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::*;

on_each_store!(killing_one_of_three_fails_only_the_calls_that_were_on_it);

#[tokio::test]
async fn a_post_that_could_not_connect_goes_whole_to_another_server() {
    for (dead, size) in
        [(DeadPort::refusing(), 10), (DeadPort::refusing(), 8 << 20), (DeadPort::hanging().await, 10)]
    {
        let live = Upstream::start().await;
        let (gateway, customer) =
            start(&[&dead.url, &live.url], "upstreams.api.timeout.connect = '2s'").await;
        for _ in 0..2 {
            let answer = gateway.request(&customer, Method::POST, "/").body(vec![7; size]).fetch().await;
            assert_fields(&gateway.row(&answer).await, json!({"status": 200, "charged": 10, "attempts": 1}));
            assert!(live.last_request().body == vec![7; size]);
        }
        assert_eq!(servers(&gateway, "healthy").await, [false, true]);
        assert_eq!(live.hits(), 2);
    }
}

#[tokio::test]
async fn a_post_that_arrived_is_not_sent_to_another_server() {
    let (first, second) = (Upstream::start().await, Upstream::start().await);
    let (gateway, customer) = start(&[&first.url, &second.url], "").await;
    first.always(Reply::reset());
    second.always(Reply::reset());
    assert_eq!(gateway.post(&customer, "/", json!({})).await.receipt(), (502, 0, 1_000_000));
    assert_eq!(first.hits() + second.hits(), 1);
}

#[tokio::test]
async fn with_every_server_down_a_call_is_free_and_the_first_to_return_is_used_at_once() {
    let (dead, mut mortal) = (DeadPort::refusing(), Killable::start().await);
    let (gateway, customer) = start(&[&dead.url, &mortal.url], "").await;
    mortal.kill().await;
    let answer = gateway.post(&customer, "/", json!({})).await;
    assert_fields(
        &gateway.row(&answer).await,
        json!({"status": 502, "reason": "upstream_unreachable", "charged": 0}),
    );
    assert_eq!(servers(&gateway, "healthy").await, [false, false]);
    mortal.revive();
    call(&gateway, &customer, 1).await;
    assert_eq!(servers(&gateway, "healthy").await, [false, true]);
}

async fn killing_one_of_three_fails_only_the_calls_that_were_on_it(store: Store) {
    const CALLERS: usize = 12;
    const GRANTED: u64 = 10_000_000;
    let (first, second, mut mortal) =
        (Upstream::start().await, Upstream::start().await, Killable::start().await);
    let builder = Gateway::builder(&first.url).servers(&[&first.url, &second.url, &mortal.url]);
    let gateway = builder.store(store).start().await;
    let customer = gateway.customer(GRANTED).await;
    let (begun, done) = (Cell::new(0_usize), Cell::new(false));
    let callers = join_all((0..CALLERS).map(async |_| {
        let mut failed = Vec::new();
        while !done.get() {
            let number = begun.replace(begun.get() + 1);
            if gateway.post(&customer, "/", json!(number)).await.status != 200 {
                failed.push(number);
            }
            sleep(millis(2)).await;
        }
        failed
    }));
    let unanswered = Arc::new(Mutex::new(BTreeSet::<usize>::new()));
    let operator = async {
        mortal.upstream.wait_for_hits(50).await;
        let noted = Arc::clone(&unanswered);
        mortal.upstream.respond_with(move |request| {
            noted.lock().insert(serde_json::from_slice(&request.body).unwrap());
            Reply::silence()
        });
        eventually("a call to be on the server", async || !unanswered.lock().is_empty()).await;
        mortal.kill().await;
        let begun_before_the_kill = begun.get();
        wait_for_health(&gateway, &[true, true, false]).await;
        first.wait_for_hits(first.hits() + 50).await;

        mortal.upstream.always(Reply::ok());
        mortal.revive();
        mortal.upstream.wait_for_hits(mortal.upstream.hits() + 50).await;
        done.set(true);
        begun_before_the_kill
    };
    let (failed, begun_before_the_kill) = tokio::join!(callers, operator);

    // Besides those that it had read, a call may have been on its way to the server.
    let failed = BTreeSet::from_iter(failed.concat());
    assert!(failed.is_superset(&unanswered.lock()) && failed.len() <= CALLERS, "{failed:?}");
    assert!(failed.last() < Some(&begun_before_the_kill), "{failed:?} against {begun_before_the_kill}");
    assert_eq!(gateway.balance(&customer).await, GRANTED - 10 * (begun.get() - failed.len()) as u64);
    assert_eq!(servers(&gateway, "healthy").await, [true; 3]);
    gateway.verify().await.success();
}
