//! SIGTERM.

use crate::support::*;

on_each_store!(calls_in_flight_finish_and_are_charged, a_call_whose_caller_left_is_drained_too);

async fn begin_shutdown(gateway: &mut Gateway) {
    gateway.terminate();
    eventually("/readyz to fail", async || gateway.admin_get("/readyz").await.status == 503).await;
}

async fn calls_in_flight_finish_and_are_charged(store: Store) {
    let (mut gateway, upstream, customer) = setup(store, "").await;
    let gate = Gate::default();
    upstream.once(Reply::events().event("one").wait(&gate).event("two").end());
    upstream.once(Reply::ok().behind(&gate));
    let stream = gateway.stream(&customer, "/").await;
    let call = tokio::spawn(gateway.get(&customer, "/"));
    upstream.wait_for_hits(2).await;

    begin_shutdown(&mut gateway).await;
    assert_eq!(gateway.admin_get("/healthz").await.status, 200);
    gate.open();
    assert_eq!(call.await.unwrap().status, 200);
    assert_eq!(stream.finish().await.unwrap().text(), "data: one\n\ndata: two\n\n");
    assert!(gateway.process.exit().await.success());

    gateway.restart().await;
    assert_eq!(column(&gateway.rows(&customer).await, "charged"), [10, 10]);
    assert_eq!(gateway.balance(&customer).await, 80);
}

async fn a_call_whose_caller_left_is_drained_too(store: Store) {
    let (mut gateway, upstream, customer) = setup(store, "").await;
    let gate = Gate::default();
    upstream.always(Reply::ok().behind(&gate));
    let mut caller = gateway.raw(&customer).await;
    caller.send_head("GET /", &[]).await;
    upstream.wait_for_hits(1).await;
    drop(caller);

    begin_shutdown(&mut gateway).await;
    gate.open();
    assert!(gateway.process.exit().await.success());
    gateway.restart().await;
    assert_eq!(gateway.balance(&customer).await, 90);
}

#[tokio::test]
async fn idle_connections_do_not_hold_up_the_exit() {
    let (mut gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let mut used = gateway.raw(&customer).await;
    used.call("GET /", &[]).await.json(200);
    let _unused = gateway.raw(&customer).await;
    assert!(gateway.stop().await.success());
    assert_eq!(used.read_until_closed().await, b"");
}

#[tokio::test]
async fn the_drain_timeout_cuts_a_stream_free_of_charge() {
    let (mut gateway, upstream, customer) = setup(Store::Sqlite, r#"server.drain_timeout = "300ms""#).await;
    upstream.always(Reply::events().event("one").stall());
    let stream = gateway.stream(&customer, "/").await;
    assert!(gateway.stop().await.success());
    stream.finish().await.expect_err("a stream that was cut ended cleanly");

    gateway.restart().await;
    assert_fields(&gateway.final_row(&customer).await, json!({"outcome": "interrupted", "charged": 0}));
    assert_eq!(gateway.balance(&customer).await, 100);
}
