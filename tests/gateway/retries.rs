//! What is tried again, and what never is.

use crate::support::*;

const THREE_ATTEMPTS: &str = r#"upstreams.api.retry = { max_attempts = 3, wait_duration = "1ms" }"#;

on_each_store!(a_retried_call_has_one_row_and_one_charge);

async fn a_retried_call_has_one_row_and_one_charge(store: Store) {
    let (gateway, upstream, customer) = setup(store, THREE_ATTEMPTS).await;
    upstream.once(Reply::status(503));
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 90));
    assert_eq!(upstream.hits(), 2);
    let expected = json!({"outcome": "served", "status": 200, "charged": 10, "attempts": 2});
    assert_fields(&gateway.final_row(&customer).await, expected);
    assert_eq!(gateway.metric("paystile_retries_total", &[("upstream", "api")]).await, 1);
    gateway.verify().await.success();
}

#[tokio::test]
async fn only_502_503_and_504_are_retried_and_the_last_answer_passes_through() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, THREE_ATTEMPTS).await;
    for (status, attempts) in [(502, 3), (503, 3), (504, 3), (500, 1), (501, 1), (429, 1), (408, 1), (404, 1)]
    {
        upstream.always(Reply::status(status));
        let before = upstream.hits();
        let answer = gateway.get(&customer, "/").await;
        assert_eq!((answer.status, answer.text(), upstream.hits() - before), (status, Reply::BODY, attempts));
        assert_eq!(gateway.row(&answer).await["attempts"], attempts);
    }
    assert_eq!(gateway.balance(&customer).await, 90, "only the 404 is charged");
}

#[tokio::test]
async fn nothing_is_retried_by_default() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    upstream.once(Reply::status(503));
    assert_eq!((gateway.get(&customer, "/").await.status, upstream.hits()), (503, 1));
}

#[tokio::test]
async fn a_read_is_retried_until_a_byte_has_gone_to_the_caller() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, THREE_ATTEMPTS).await;
    let half = Reply::head(200, &["Content-Length: 100"]).bytes("half").close();
    let streamed_failure = Reply::chunked(503, "text/event-stream").event("sorry").stall();
    for reply in [Reply::reset(), half, streamed_failure] {
        upstream.once(reply);
        let answer = gateway.get(&customer, "/").await;
        assert_eq!((answer.status, answer.text()), (200, Reply::BODY));
        assert_fields(&gateway.row(&answer).await, json!({"attempts": 2, "charged": 10}));
    }

    let gate = Gate::default();
    upstream.once(Reply::events().event("one").wait(&gate).close());
    let mut stream = gateway.stream(&customer, "/").await;
    stream.read_until("one").await;
    gate.open();
    stream.finish().await.expect_err("a broken stream ended cleanly");
    assert_eq!((upstream.hits(), gateway.balance(&customer).await), (7, 70));
}

#[tokio::test]
async fn each_attempt_has_its_own_timeout() {
    let config = format!("{THREE_ATTEMPTS}\nupstreams.api.timeout.call = '200ms'");
    let (gateway, upstream, customer) = setup(Store::Sqlite, &config).await;
    upstream.always(Reply::silence());
    let answer = gateway.get(&customer, "/").await;
    answer.assert_problem(504, "upstream_timeout");
    assert!(answer.number("x-duration-ms") >= 600, "{answer:?}");
    assert_fields(&gateway.row(&answer).await, json!({"outcome": "timeout", "attempts": 3, "charged": 0}));
    upstream.wait_until_disconnected().await;
}

#[tokio::test]
async fn a_write_that_may_have_arrived_is_never_sent_again() {
    let config = format!(
        r#"{THREE_ATTEMPTS}
        routes = [
            {{ path = "/", price = 10 }},
            {{ path = "/hasty", price = 10, timeout = {{ call = "1s" }} }},
        ]"#
    );
    let (gateway, upstream, customer) = setup(Store::Sqlite, &config).await;
    for (hits, method, path, reply, status) in [
        (1, Method::POST, "/", Reply::status(502), 502),
        (2, Method::PUT, "/", Reply::status(503), 503),
        (3, Method::DELETE, "/", Reply::status(504), 504),
        (4, Method::PATCH, "/", Reply::reset(), 502),
        (5, Method::POST, "/hasty", Reply::silence(), 504),
    ] {
        upstream.always(reply);
        let answer = gateway.request(&customer, method, path).body("once").fetch().await;
        upstream.wait_for_hits(hits).await;
        assert_eq!((answer.receipt(), upstream.hits()), ((status, 0, 100), hits));
        assert_eq!(gateway.row(&answer).await["attempts"], 1);
    }
}

#[tokio::test]
async fn a_failure_to_connect_is_retried_for_any_method_and_body() {
    let port = DeadPort::refusing();
    let gateway = Gateway::builder(&port.url).config(THREE_ATTEMPTS).start().await;
    let customer = gateway.customer(100).await;
    for length in [0, 5, 30_000] {
        let mut caller = gateway.raw(&customer).await;
        caller.send_head("POST /", &[&format!("Content-Length: {length}")]).await;
        caller.send("x".repeat(length)).await;
        let answer = caller.read_answer().await;
        answer.assert_problem(502, "upstream_unreachable");
        assert_eq!(answer.header("x-should-retry"), None);
        assert_fields(&gateway.row(&answer).await, json!({"attempts": 3, "charged": 0}));
    }
}

#[tokio::test]
async fn a_listed_method_is_sent_again_with_a_body_of_up_to_one_mebibyte() {
    let config = r#"upstreams.api.retry = { max_attempts = 2, wait_duration = "1ms", methods = ["PUT"] }"#;
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    for (length, status, attempts) in
        [(5, 200, 2), (100_000, 200, 2), (1 << 20, 200, 2), ((1 << 20) + 1, 503, 1)]
    {
        for chunked in [false, true] {
            let body: Vec<u8> = (0..=250).cycle().take(length).collect();
            let before = upstream.hits();
            upstream.once(Reply::status(503));
            let mut caller = gateway.raw(&customer).await;
            if chunked {
                caller.send_head("PUT /", &["Transfer-Encoding: chunked"]).await;
                caller.send_chunk(&body).await;
                caller.send_chunk("").await;
            } else {
                caller.send_head("PUT /", &[&format!("Content-Length: {length}")]).await;
                caller.send(&body).await;
            }
            let seen = (caller.read_answer().await.status, upstream.hits() - before);
            assert_eq!(seen, (status, attempts), "{length} bytes, chunked: {chunked}");
            assert!(upstream.last_request().body == body, "a body of {length} bytes was changed");
        }
    }
    upstream.once(Reply::status(503));
    assert_eq!(gateway.get(&customer, "/").await.status, 503, "the list replaces the usual methods");
}

#[tokio::test]
async fn waits_grow_by_the_multiplier() {
    let config =
        r#"upstreams.api.retry = { max_attempts = 4, wait_duration = "50ms", multiplier = 3, jitter = 0 }"#;
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    upstream.always(Reply::status(503));
    let answer = gateway.get(&customer, "/").await;
    assert_eq!(upstream.hits(), 4);
    assert!(answer.number("x-duration-ms") >= 50 + 150 + 450, "{answer:?}");
}

#[tokio::test]
async fn a_call_that_waits_to_retry_holds_no_slot() {
    let config = r#"
        upstreams.api.retry = { max_attempts = 2, wait_duration = "5m" }
        upstreams.api.bulkhead.max_concurrent_calls = 1"#;
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    upstream.once(Reply::chunked(503, "text/event-stream").event("sorry").stall());
    let waiting = tokio::spawn(gateway.get(&customer, "/"));
    upstream.wait_for_hits(1).await;
    gateway.wait_for_in_flight(0).await;
    assert_eq!(gateway.get(&customer, "/").await.status, 200);
    assert!(!waiting.is_finished());
}

#[tokio::test]
async fn a_public_route_is_retried_too() {
    let config = format!("{THREE_ATTEMPTS}\nroutes = [{{ path = '/', public = true }}]");
    let (gateway, upstream, _) = setup(Store::Sqlite, &config).await;
    upstream.once(Reply::status(503));
    assert_eq!((gateway.anonymous(Method::GET, "/").fetch().await.status, upstream.hits()), (200, 2));
}
