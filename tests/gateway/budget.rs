//! The SLA budget. What it must cut short would otherwise take far longer than it allows.

use crate::support::*;

/// The gateway's own measure of a call that the budget cut.
async fn assert_cut(gateway: &Gateway, answer: &Answer, attempts: u64) -> u64 {
    answer.assert_problem(504, "upstream_timeout");
    let expected = json!({"outcome": "timeout", "charged": 0, "attempts": attempts});
    assert_fields(&gateway.row(answer).await, expected);
    answer.number("x-duration-ms")
}

#[tokio::test]
async fn the_running_attempt_is_cut_at_total_less_reserve() {
    let config = r#"
        [upstreams.api]
        timeout.call = "3s"
        retry = { max_attempts = 3, wait_duration = "500ms", jitter = 0 }
        sla = { total = "2s", reserve = "800ms" }
        circuit_breaker.minimum_number_of_calls = 1"#;
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    upstream.always(Reply::silence());
    let took = assert_cut(&gateway, &gateway.get(&customer, "/").await, 1).await;
    assert!((1200..3000).contains(&took), "{took} ms");
    upstream.wait_until_disconnected().await;
    assert_eq!((upstream.hits(), gateway.breaker_state().await), (1, "open".into()));
}

#[tokio::test]
async fn the_reserve_is_kept_back_from_a_later_attempt_too() {
    let config = r#"
        upstreams.api.retry = { max_attempts = 3, wait_duration = "1ms" }
        upstreams.api.sla = { total = "10m", reserve = "597s" }"#;
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    upstream.once(Reply::status(503));
    upstream.always(Reply::silence());
    assert!(assert_cut(&gateway, &gateway.get(&customer, "/").await, 2).await >= 3000);
}

#[tokio::test]
async fn a_wait_that_would_outlast_it_is_not_begun() {
    let config = r#"
        upstreams.api.retry = { max_attempts = 3, wait_duration = "10m", jitter = 0 }
        upstreams.api.sla = { total = "6m", reserve = "1m" }"#;
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    upstream.once(Reply::status(503));
    let answer = gateway.get(&customer, "/").await;
    assert_eq!((answer.receipt(), answer.text(), upstream.hits()), ((503, 0, 100), Reply::BODY, 1));
}

#[tokio::test]
async fn it_bounds_connecting() {
    let port = DeadPort::hanging().await;
    let gateway = Gateway::builder(&port.url).config("upstreams.api.sla.total = '300ms'").start().await;
    let customer = gateway.customer(100).await;
    let answer = gateway.request(&customer, Method::POST, "/").body("x").fetch().await;
    assert!(assert_cut(&gateway, &answer, 1).await >= 300);
    assert_eq!(answer.header("x-should-retry"), None, "a write that was never sent is safe to repeat");
}

#[tokio::test]
async fn a_write_that_it_cuts_is_not_to_be_repeated() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "upstreams.api.sla.total = '2s'").await;
    upstream.always(Reply::silence());
    let answer = gateway.request(&customer, Method::POST, "/").body("x").fetch().await;
    assert_cut(&gateway, &answer, 1).await;
    assert_eq!(answer.header("x-should-retry"), Some("false"));
}

#[tokio::test]
async fn it_bounds_the_wait_for_a_slot_but_not_a_stream_that_has_started() {
    let config = r#"
        upstreams.api.sla.total = "2s"
        upstreams.api.bulkhead = { max_concurrent_calls = 1, max_wait_duration = "5m" }"#;
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    let gate = Gate::default();
    upstream.always(Reply::events().event("one").wait(&gate).event("two").end());
    let stream = gateway.stream(&customer, "/").await;

    let answer = gateway.get(&customer, "/").await;
    gateway.assert_turned_away(&answer, 503, "upstream_busy").await;
    assert!(answer.number("x-duration-ms") >= 2000, "{answer:?}");
    gate.open();
    assert_eq!(stream.finish().await.unwrap().text(), "data: one\n\ndata: two\n\n");
    assert_eq!((upstream.hits(), gateway.balance(&customer).await), (1, 90));
}

#[tokio::test]
async fn a_slow_upload_spends_none_of_it() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "upstreams.api.sla.total = '2s'").await;
    upstream.echo();
    let mut caller = gateway.raw(&customer).await;
    caller.send_head("POST /", &["Transfer-Encoding: chunked"]).await;
    caller.send_chunk("part").await;
    sleep(millis(2500)).await;
    caller.send_chunk("").await;
    let answer = caller.read_answer().await;
    assert_eq!((answer.receipt(), answer.text()), ((200, 10, 90), "part"));
}
