//! `hold`, `min_balance`, and the order of calls that wait.

use crate::support::*;

on_each_store!(a_small_hold_lets_twenty_calls_run_at_once, a_later_call_does_not_overtake_one_that_waits);

const CONFIG: &str = r#"
    routes = [
      { path = "/small", price = 0, metered = { max = 50, hold = 5, min_balance = 30, units = [{ header = "X-Units", credits = 1 }] } },
      { path = "/large", price = 0, metered = { max = 100, units = [{ header = "X-Units", credits = 1 }] } },
      { path = "/probe", price = 0, metered = { max = 1, units = [{ header = "X-Units", credits = 1 }] }, timeout = { call = "300ms" } },
    ]
"#;

async fn a_small_hold_lets_twenty_calls_run_at_once(store: Store) {
    let (gateway, upstream, customer) = setup(store, CONFIG).await;
    let gate = Gate::default();
    upstream.always(Reply::whole(200, &["X-Units: 4"], "").behind(&gate));
    let calls = tokio::spawn(join_all((0..20).map(|_| gateway.get(&customer, "/small"))));
    upstream.wait_for_hits(20).await;
    gate.open();
    assert!(calls.await.unwrap().iter().all(|answer| answer.number("x-credits-charged") == 4));

    let refusal = gateway.get(&customer, "/small").await.assert_problem(402, "insufficient_credits");
    assert_fields(&refusal, json!({"price": 30, "balance": 20}));
    gateway.verify().await.success();
}

async fn a_later_call_does_not_overtake_one_that_waits(store: Store) {
    let (gateway, upstream, customer) = setup(store, CONFIG).await;
    let (gate, served) = (Gate::default(), || Reply::whole(200, &["X-Units: 0"], ""));
    upstream.once(served().behind(&gate));
    upstream.always(served());
    let first = tokio::spawn(gateway.get(&customer, "/small"));
    upstream.wait_for_hits(1).await;
    let large = tokio::spawn(gateway.get(&customer, "/large"));
    // There is room for a probe, so it takes its whole wait only if it stands behind the large call.
    let has_waited = async || gateway.get(&customer, "/probe").await.number("x-duration-ms") >= 300;
    eventually("a probe to wait", has_waited).await;

    let later = tokio::spawn(gateway.get(&customer, "/small"));
    gate.open();
    assert!(join_all([first, large, later]).await.into_iter().all(|answer| answer.unwrap().status == 200));
    assert_eq!(upstream.last_request().target, "/small");
}
