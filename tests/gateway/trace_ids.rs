//! A row's `trace_id`, with no `[telemetry]`.

use crate::support::*;

on_each_store!(a_row_has_the_callers_trace_id, an_idempotent_call_keeps_it_through_a_crash);

const TRACE: &str = "0123456789abcdef0123456789abcdef";
const SPAN: &str = "0123456789abcdef";

async fn a_row_has_the_callers_trace_id(store: Store) {
    let (mut gateway, upstream, customer) = setup(store, "").await;
    let parent = format!("00-{TRACE}-{SPAN}-00");
    for reply in [Reply::ok(), Reply::status(500), Reply::events().event("one").end()] {
        upstream.once(reply);
        gateway.request(&customer, Method::GET, "/").header("traceparent", &parent).fetch().await;
        assert_eq!(upstream.last_request().header("traceparent"), Some(&*parent));
    }
    let broke = gateway.customer(0).await;
    gateway.request(&broke, Method::GET, "/").header("traceparent", &parent).fetch().await.json(402);
    assert_eq!(gateway.final_row(&broke).await["trace_id"], TRACE);
    gateway.restart().await;
    assert_eq!(column(&gateway.rows(&customer).await, "trace_id"), [TRACE; 3]);
    let csv = gateway.admin_get("/v1/usage.csv").await;
    let last_column = Vec::from_iter(csv.text().lines().map(|line| line.rsplit(',').next().unwrap()));
    assert_eq!(last_column, ["trace_id", TRACE, TRACE, TRACE, TRACE]);
}

async fn an_idempotent_call_keeps_it_through_a_crash(store: Store) {
    let (mut gateway, upstream, customer) = setup(store, "server.node_lease = '1s'").await;
    upstream.once(Reply::silence());
    let call = gateway.request(&customer, Method::POST, "/").header("Idempotency-Key", "running");
    tokio::spawn(call.header("traceparent", format!("00-{TRACE}-{SPAN}-00")).send());
    upstream.wait_for_hits(1).await;
    gateway.kill().await;
    gateway.restart().await;
    assert_fields(&gateway.final_row(&customer).await, json!({"outcome": "unknown", "trace_id": TRACE}));
}

#[tokio::test]
async fn a_call_with_no_valid_traceparent_is_served_and_has_none() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    assert_fields(&gateway.row(&gateway.get(&customer, "/").await).await, json!({"trace_id": null}));
    for parent in [
        "nonsense".to_owned(),
        format!("00-{}-{SPAN}-01", "0".repeat(32)),
        format!("00-{}-{SPAN}-01", "x".repeat(32)),
        format!("00-{TRACE}-{}-01", "0".repeat(16)),
        format!("00-{TRACE}00-{SPAN}-01"),
        format!("ff-{TRACE}-{SPAN}-01"),
    ] {
        let answer =
            gateway.request(&customer, Method::GET, "/").header("traceparent", &parent).fetch().await;
        assert_eq!((answer.status, &gateway.row(&answer).await["trace_id"]), (200, &Value::Null), "{parent}");
    }
}
