//! `heartbeat`

use crate::support::*;

const COMMENT: &str = ": keep-alive\n\n";
const CONFIG: &str = r#"
    [[routes]]
    path = "/"
    price = 0
    heartbeat = "20ms"
    metered = { max = 90, units = [{ name = "down", measure = "bytes", credits = 1 }] }
"#;

#[tokio::test]
async fn a_quiet_stream_gets_comments_that_are_neither_charged_nor_stored() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, CONFIG).await;
    let (first, second) = (Gate::default(), Gate::default());
    upstream.once(Reply::events().wait(&first).event("one").wait(&second).event("two").end());
    let keyed = || gateway.request(&customer, Method::POST, "/").header("idempotency-key", "a");
    let mut stream = Stream::open(keyed()).await;
    stream.read_until(COMMENT).await;
    first.open();
    stream.read_until(&format!("data: one\n\n{COMMENT}{COMMENT}")).await;
    second.open();
    let events = "data: one\n\ndata: two\n\n";
    assert_eq!(stream.finish().await.unwrap().text().replace(COMMENT, ""), events);
    assert_fields(&gateway.final_row(&customer).await, json!({"charged": events.len()}));
    assert_eq!((keyed().fetch().await.text(), upstream.hits()), (events, 1));
}

#[tokio::test]
async fn no_comment_goes_inside_an_event_or_into_another_kind_of_body() {
    let (gateway, upstream, customer) =
        setup(Store::Sqlite, "routes = [{ path = '/', price = 1, heartbeat = '20ms' }]").await;
    let compressed =
        ["Content-Type: text/event-stream", "Content-Encoding: br", "Transfer-Encoding: chunked"];
    let around_a_pause = |head: Reply, start: &str| head.chunk(start).pause(millis(200)).chunk("b\n\n").end();
    for (reply, whole) in [
        (around_a_pause(Reply::events(), "data: a"), "data: ab\n\n"),
        (around_a_pause(Reply::events(), "data: a\r\n"), "data: a\r\nb\n\n"),
        (around_a_pause(Reply::chunked(200, "text/plain"), "a\n\n"), "a\n\nb\n\n"),
        (around_a_pause(Reply::head(200, &compressed), "a\n\n"), "a\n\nb\n\n"),
    ] {
        upstream.once(reply);
        let answer = gateway.get(&customer, "/").await;
        assert!(answer.text().contains(whole), "{answer:?}");
    }
}

#[tokio::test]
async fn a_stream_of_declared_length_arrives_whole() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, CONFIG).await;
    let head = Reply::head(200, &["Content-Type: text/event-stream", "Content-Length: 18"]);
    upstream.once(head.bytes("data: a\n\n").pause(millis(200)).bytes("data: b\n\n"));
    assert_eq!(gateway.get(&customer, "/").await.text().replace(COMMENT, ""), "data: a\n\ndata: b\n\n");
}

#[tokio::test]
async fn comments_do_not_put_off_the_read_timeout() {
    let (gateway, upstream, customer) =
        setup(Store::Sqlite, &format!("upstreams.api.timeout.read = '2s'\n{CONFIG}")).await;
    upstream.once(Reply::events().event("one").stall());
    let mut stream = gateway.stream(&customer, "/").await;
    stream.read_until(COMMENT).await;
    let _ = stream.finish().await;
    assert_eq!(gateway.final_row(&customer).await["outcome"], "timeout");
}
