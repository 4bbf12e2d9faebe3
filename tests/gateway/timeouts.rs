//! The upstream's timeouts. Each test shortens one, and the others outlast its patience.

use crate::support::*;

async fn assert_timed_out(gateway: &Gateway, answer: &Answer, at_least_ms: u64) {
    answer.assert_problem(504, "upstream_timeout");
    assert_eq!(answer.receipt(), (504, 0, 100));
    assert!(answer.number("x-duration-ms") >= at_least_ms, "{answer:?}");
    assert_fields(&gateway.row(answer).await, json!({"outcome": "timeout", "charged": 0}));
}

/// Adds a byte every 50 ms, for longer than any test waits.
fn trickle(start: Reply, add: impl Fn(Reply) -> Reply) -> Reply {
    (0..2000).fold(start, |reply, _| add(reply).pause(millis(50)))
}

#[tokio::test]
async fn connect_bounds_the_wait_for_a_connection() {
    let port = DeadPort::hanging().await;
    let gateway =
        Gateway::builder(&port.url).config(r#"upstreams.api.timeout.connect = "300ms""#).start().await;
    let customer = gateway.customer(100).await;
    let answer = gateway.request(&customer, Method::POST, "/").body("x").fetch().await;
    assert_timed_out(&gateway, &answer, 300).await;
    assert_eq!(answer.header("x-should-retry"), None, "a write that was never sent is safe to repeat");
}

#[tokio::test]
async fn read_bounds_silence_before_and_within_a_response() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, r#"upstreams.api.timeout.read = "300ms""#).await;
    for reply in [Reply::silence(), Reply::head(200, &["Content-Length: 100"]).bytes("half").stall()] {
        upstream.always(reply);
        assert_timed_out(&gateway, &gateway.get(&customer, "/").await, 300).await;
        upstream.wait_until_disconnected().await;
    }
}

#[tokio::test]
async fn read_bounds_silence_within_a_stream() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, r#"upstreams.api.timeout.read = "2s""#).await;
    upstream.always(Reply::events().event("one").stall());
    let mut stream = gateway.stream(&customer, "/").await;
    stream.read_until("one").await;
    stream.finish().await.expect_err("a stream that timed out ended cleanly");
    assert_fields(&gateway.final_row(&customer).await, json!({"outcome": "timeout", "charged": 0}));
    upstream.wait_until_disconnected().await;
}

#[tokio::test]
async fn call_bounds_an_answer_that_keeps_trickling() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, r#"upstreams.api.timeout.call = "500ms""#).await;
    upstream.always(trickle(Reply::head(200, &["Content-Length: 5000"]), |reply| reply.bytes("x")));
    assert_timed_out(&gateway, &gateway.get(&customer, "/").await, 500).await;
    upstream.wait_until_disconnected().await;
}

#[tokio::test]
async fn stream_bounds_a_stream_that_keeps_trickling() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, r#"upstreams.api.timeout.stream = "1s""#).await;
    upstream.always(trickle(Reply::events(), |reply| reply.event("more")));
    gateway.stream(&customer, "/").await.finish().await.expect_err("a stream that was cut ended cleanly");
    assert_fields(&gateway.final_row(&customer).await, json!({"outcome": "timeout", "charged": 0}));
    upstream.wait_until_disconnected().await;
}

#[tokio::test]
async fn a_lively_stream_outlasts_read_and_call() {
    let config = r#"upstreams.api.timeout = { read = "2s", call = "2s" }"#;
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    upstream.always((0..30).fold(Reply::events(), |reply, _| reply.event("more").pause(millis(100))).end());
    assert_eq!(gateway.get(&customer, "/").await.text(), "data: more\n\n".repeat(30));
    assert_eq!(gateway.balance(&customer).await, 90);
}

#[tokio::test]
async fn a_routes_timeout_overrides_the_upstreams() {
    let config = r#"
        upstreams.api.timeout.call = "200ms"
        routes = [
            { name = "usual", path = "/usual", price = 10 },
            { name = "slow", path = "/slow", price = 10, timeout = { call = "5m" } },
        ]"#;
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    let gate = Gate::default();
    upstream.always(Reply::ok().behind(&gate));
    let slow = tokio::spawn(gateway.get(&customer, "/slow"));
    upstream.wait_for_hits(1).await;
    assert_timed_out(&gateway, &gateway.get(&customer, "/usual").await, 200).await;
    gate.open();
    assert_eq!(slow.await.unwrap().receipt(), (200, 10, 90));
}

#[tokio::test]
async fn a_slow_upload_counts_toward_no_timeout() {
    let config = r#"upstreams.api.timeout = { read = "2s", call = "2s" }"#;
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    upstream.echo();
    let mut caller = gateway.raw(&customer).await;
    caller.send_head("POST /", &["Content-Length: 30"]).await;
    for _ in 0..30 {
        sleep(millis(100)).await;
        caller.send("x").await;
    }
    let answer = caller.read_answer().await;
    assert_eq!((answer.receipt(), answer.body.len()), ((200, 10, 90), 30));
}

#[tokio::test]
async fn a_slow_reader_counts_toward_no_timeout() {
    // More than the sockets on the way can hold.
    const LENGTH: usize = 16 << 20;
    let (gateway, upstream, customer) = setup(Store::Sqlite, r#"upstreams.api.timeout.stream = "3s""#).await;
    upstream.always(Reply::whole(200, &[], vec![b'x'; LENGTH]));
    let mut caller = gateway.raw(&customer).await;
    caller.send_head("GET /", &[]).await;
    let head = caller.read_head().await;
    sleep(Duration::from_secs(4)).await;
    assert_eq!(caller.read_body(&head).await.len(), LENGTH);
    assert_fields(&gateway.row(&head).await, json!({"outcome": "served", "charged": 10}));
}

#[tokio::test]
async fn a_hung_upstream_holds_up_nothing_else() {
    let healthy = Upstream::start().await;
    let config = format!(
        r#"upstreams.healthy.url = "{}"
        routes = [
            {{ name = "hung", path = "/hung", price = 10, upstream = "api" }},
            {{ name = "healthy", path = "/healthy", price = 10, upstream = "healthy" }},
        ]"#,
        healthy.url
    );
    let (gateway, hung, customer) = setup(Store::Sqlite, &config).await;
    hung.always(Reply::silence());
    let waiting = tokio::spawn(join_all((0..40).map(|_| gateway.get(&customer, "/hung"))));
    hung.wait_for_hits(40).await;
    assert_eq!(gateway.get(&customer, "/healthy").await.receipt(), (200, 10, 90));
    assert_eq!(gateway.grant(&customer, 5).await["balance"], 95);
    assert!(!waiting.is_finished());
}
