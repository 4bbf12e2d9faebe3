//! Callers who leave, stall or never finish their request.

use crate::support::*;

on_each_store!(
    hanging_up_before_the_answer_is_charged,
    hanging_up_on_a_stream_is_charged_once,
    an_unfinished_upload_is_free,
);

async fn hanging_up_before_the_answer_is_charged(store: Store) {
    let (gateway, upstream, _) = setup(store, "").await;
    for (hits, reply, outcome, charged) in [
        (1, Reply::ok(), "served", 10),
        (2, Reply::events().event("one").end(), "served", 10),
        (3, Reply::status(500), "upstream_error", 0),
    ] {
        let (customer, gate) = (gateway.customer(100).await, Gate::default());
        upstream.always(reply.behind(&gate));
        let mut caller = gateway.raw(&customer).await;
        caller.send_head("POST /", &["Content-Length: 2"]).await;
        caller.send("hi").await;
        upstream.wait_for_hits(hits).await;
        drop(caller);
        // Nothing shows that the gateway has noticed. The result must be the same either way.
        sleep(millis(100)).await;
        gate.open();

        assert_fields(&gateway.final_row(&customer).await, json!({"outcome": outcome, "charged": charged}));
        assert_eq!(gateway.balance(&customer).await, 100 - charged);
    }
}

async fn hanging_up_on_a_stream_is_charged_once(store: Store) {
    let (gateway, upstream, customer) = setup(store, "").await;
    upstream.always(Reply::events().event("one").stall());
    let mut stream = gateway.stream(&customer, "/").await;
    stream.read_until("one").await;
    drop(stream);

    assert_fields(&gateway.final_row(&customer).await, json!({"outcome": "served", "charged": 10}));
    upstream.wait_until_disconnected().await;
    assert_eq!(gateway.balance(&customer).await, 90);
    gateway.verify().await.success();
}

async fn an_unfinished_upload_is_free(store: Store) {
    let (gateway, upstream, _) = setup(store, "").await;
    for (begun, framing, start) in
        [(1, "Content-Length: 5000000", "part"), (2, "Transfer-Encoding: chunked", "4\r\npart\r\n")]
    {
        let customer = gateway.customer(100).await;
        let mut caller = gateway.raw(&customer).await;
        caller.send_head("POST /", &[framing]).await;
        caller.send(start).await;
        eventually("the upload to begin", async || upstream.counts().begun == begun).await;
        drop(caller);

        let row = gateway.final_row(&customer).await;
        assert_eq!(row["charged"], 0);
        assert!(row["reason"].is_string() && row["outcome"] != "upstream_error", "{row}");
        assert_eq!(gateway.balance(&customer).await, 100);
        upstream.wait_until_disconnected().await;
    }
    assert_eq!(upstream.hits(), 0, "the upstream took half an upload for a whole one");
}

#[tokio::test]
async fn a_caller_who_stalls_in_an_upload_has_hung_up() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, r#"upstreams.api.timeout.read = "500ms""#).await;
    let mut caller = gateway.raw(&customer).await;
    caller.send_head("POST /", &["Content-Length: 5000000"]).await;
    caller.send("part").await;
    caller.read_until_closed().await;

    let row = gateway.final_row(&customer).await;
    assert_eq!((&row["charged"], upstream.hits()), (&json!(0), 0));
    assert_ne!(row["outcome"], "timeout", "the upstream was not at fault");
}

#[tokio::test]
async fn a_caller_who_stops_reading_has_hung_up() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, r#"upstreams.api.timeout.read = "3s""#).await;
    // More than the sockets on the way can hold.
    upstream.always(Reply::whole(200, &[], vec![b'x'; 32 << 20]));
    let mut caller = gateway.raw(&customer).await;
    caller.send_head("GET /", &[]).await;
    assert_eq!(caller.read_head().await.status, 200);

    assert_fields(&gateway.final_row(&customer).await, json!({"outcome": "served", "charged": 10}));
    upstream.wait_until_disconnected().await;
}
