//! Responses that pass through unbuffered, and are charged at their end.

use crate::support::*;

on_each_store!(
    events_arrive_at_once_and_are_charged_at_the_end,
    a_stream_is_charged_before_its_end_can_be_seen,
    a_stream_that_breaks_off_is_free_and_looks_broken,
    a_stream_cut_by_a_crash_is_interrupted_and_free,
    a_stream_that_outlasts_the_balance_is_forgiven,
);

const BUFFER_LIMIT: usize = 256 * 1024;

async fn events_arrive_at_once_and_are_charged_at_the_end(store: Store) {
    let (gateway, upstream, customer) = setup(store, "").await;
    let gate = Gate::default();
    upstream.always(Reply::events().event("one").wait(&gate).event("two").end());
    let mut stream = gateway.stream(&customer, "/").await;
    stream.read_until("data: one\n\n").await;

    let head = &stream.answer;
    assert_eq!((head.number("x-credits-pending"), head.number("x-credits-remaining")), (10, 100));
    assert_eq!(head.header("x-credits-charged"), None);
    assert_fields(&gateway.row(head).await, json!({"outcome": "streaming", "status": 200, "charged": 0}));
    assert_eq!(gateway.balance(&customer).await, 100);
    gateway.verify().await.success();

    gate.open();
    let answer = stream.finish().await.unwrap();
    assert_eq!(answer.text(), "data: one\n\ndata: two\n\n");
    let receipt = gateway.get(&customer, &format!("/_paystile/v1/usage/{}", answer.transaction_id())).await;
    assert_fields(&receipt.json(200), json!({"outcome": "served", "charged": 10}));
    assert_eq!((gateway.balance(&customer).await, gateway.rows(&customer).await.len()), (90, 1));
    let summary = gateway.admin_get("/v1/usage/summary?group_by=route").await.items();
    assert_fields(&summary[0], json!({"calls": 1, "errors": 0, "credits": 10}));
}

async fn a_stream_is_charged_before_its_end_can_be_seen(store: Store) {
    let (mut gateway, upstream, customer) = setup(store, "").await;
    // With a declared length, the last byte of the body is itself the end.
    for reply in [Reply::events().event("one").end(), Reply::whole(200, &[], vec![b'x'; 4 * BUFFER_LIMIT])] {
        upstream.always(reply);
        let answer = gateway.get(&customer, "/").await;
        gateway.restart().await;
        assert_eq!(answer.number("x-credits-pending"), 10);
        assert_fields(&gateway.row(&answer).await, json!({"outcome": "served", "charged": 10}));
    }
    assert_eq!(gateway.balance(&customer).await, 80);
}

async fn a_stream_that_breaks_off_is_free_and_looks_broken(store: Store) {
    let (gateway, upstream, _) = setup(store, "").await;
    let long = format!("Content-Length: {}", 2 * BUFFER_LIMIT);
    for start in [Reply::events().event("one"), Reply::head(200, &[&long]).bytes("one, and more")] {
        let (customer, gate) = (gateway.customer(100).await, Gate::default());
        upstream.always(start.wait(&gate).close());
        let mut stream = gateway.stream(&customer, "/").await;
        stream.read_until("one").await;
        gate.open();
        stream.finish().await.expect_err("a broken body ended cleanly");

        let row = gateway.final_row(&customer).await;
        assert_fields(&row, json!({"status": 200, "outcome": "upstream_error", "charged": 0}));
        assert_eq!(gateway.balance(&customer).await, 100);
    }
    let summary = gateway.admin_get("/v1/usage/summary?group_by=route").await.items();
    assert_fields(&summary[0], json!({"calls": 2, "errors": 2, "credits": 0}));
}

async fn a_stream_cut_by_a_crash_is_interrupted_and_free(store: Store) {
    let (mut gateway, upstream, customer) = setup(store, "").await;
    upstream.always(Reply::events().event("one").stall());
    let stream = gateway.stream(&customer, "/").await;
    gateway.restart().await;

    let expected = json!({"id": stream.answer.transaction_id(), "outcome": "interrupted", "charged": 0});
    assert_fields(&gateway.final_row(&customer).await, expected);
    assert_eq!(gateway.balance(&customer).await, 100);
    gateway.verify().await.success();
}

async fn a_stream_that_outlasts_the_balance_is_forgiven(store: Store) {
    let (gateway, upstream, _) = setup(store, "").await;
    let (customer, gate) = (gateway.customer(14).await, Gate::default());
    upstream.once(Reply::events().wait(&gate).end());
    let stream = gateway.stream(&customer, "/").await;
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 4));
    gate.open();
    let answer = stream.finish().await.unwrap();
    assert_fields(&gateway.row(&answer).await, json!({"outcome": "served", "charged": 4, "forgiven": 6}));
    gateway.verify().await.success();
}

#[tokio::test]
async fn a_declared_length_is_read_whole_up_to_256_kib() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    let length = format!("Content-Length: {BUFFER_LIMIT}");
    upstream.always(Reply::head(200, &[&length]).pause(millis(100)).bytes(vec![b'x'; BUFFER_LIMIT]));
    let whole = gateway.get(&customer, "/").await;
    assert_eq!((whole.receipt(), whole.body.len()), ((200, 10, 90), BUFFER_LIMIT));

    upstream.always(Reply::whole(200, &[], vec![b'x'; BUFFER_LIMIT + 1]));
    let streamed = gateway.get(&customer, "/").await;
    assert_eq!((streamed.number("x-credits-pending"), streamed.body.len()), (10, BUFFER_LIMIT + 1));
    assert_eq!(streamed.number("content-length"), BUFFER_LIMIT as u64 + 1);
}

#[tokio::test]
async fn a_chunked_body_is_read_whole_only_if_it_ends_at_once() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    upstream.always(Reply::chunked(200, "text/plain").chunk("a").chunk("b").end());
    let whole = gateway.get(&customer, "/").await;
    assert_eq!((whole.receipt(), whole.text()), ((200, 10, 90), "ab"));

    let gate = Gate::default();
    upstream.always(Reply::chunked(200, "text/plain").chunk("a").wait(&gate).chunk("b").end());
    let mut stream = gateway.stream(&customer, "/").await;
    stream.read_until("a").await;
    assert_eq!(stream.answer.number("x-credits-pending"), 10);
    gate.open();
    assert_eq!(stream.finish().await.unwrap().text(), "ab");
    assert_eq!(gateway.balance(&customer).await, 80);
}

#[tokio::test]
async fn a_short_body_that_breaks_off_is_a_502() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    upstream.always(Reply::head(200, &["Content-Length: 100"]).bytes("half").close());
    let answer = gateway.get(&customer, "/").await;
    answer.assert_problem(502, "upstream_broken");
    assert_eq!(answer.receipt(), (502, 0, 100));
}

#[tokio::test]
async fn a_stream_that_breaks_off_at_once_never_looks_whole() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    for start in [Reply::events().event("one"), Reply::chunked(200, "text/plain").chunk("one")] {
        upstream.always(start.close());
        let stream = gateway.stream(&customer, "/").await;
        match stream.answer.status {
            200 => drop(stream.finish().await.expect_err("a broken body ended cleanly")),
            _ => drop(stream.finish().await.unwrap().assert_problem(502, "upstream_broken")),
        }
    }
    assert_eq!(column(&gateway.rows(&customer).await, "outcome"), ["upstream_error"; 2]);
    assert_eq!(gateway.balance(&customer).await, 100);
}
