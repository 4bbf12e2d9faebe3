//! What is charged, and what the receipt says.

use crate::support::*;

on_each_store!(
    a_call_is_charged_and_its_receipt_names_its_row,
    a_balance_below_the_price_gets_402_until_a_grant,
    only_answers_that_are_the_customers_doing_are_charged,
    no_kind_of_failure_is_charged,
    calls_that_race_past_the_check_are_forgiven,
    two_hundred_racing_calls_leave_exact_books,
    racing_grants_and_calls_lose_no_credit,
    the_largest_balance_is_exact,
);

fn total(rows: &[Value], field: &str) -> u64 {
    rows.iter().map(|row| row[field].as_u64().unwrap()).sum()
}

async fn a_call_is_charged_and_its_receipt_names_its_row(store: Store) {
    let (gateway, upstream, customer) = setup(store, "").await;
    upstream
        .always(Reply::default().pause(millis(50)).bytes("HTTP/1.1 201 Made\r\nContent-Length: 2\r\n\r\nhi"));
    let before = jiff::Timestamp::now().as_millisecond();
    let answer = gateway.request(&customer, Method::POST, "/things/7").body("x").fetch().await;

    assert_eq!((answer.receipt(), answer.text()), ((201, 10, 90), "hi"));
    assert_eq!(answer.header("x-credits-pending"), None);
    assert!(answer.number("x-duration-ms") >= 50);
    let id = answer.transaction_id();
    assert_eq!((id.len(), &id[14..15]), (36, "7"), "{id} is not a UUIDv7");
    assert_eq!(answer.header("x-request-id"), Some(id));

    let row = gateway.row(&answer).await;
    let expected = json!({
        "id": id, "customer_id": customer.id, "key_id": customer.key_id, "plan": "default", "route": "any",
        "method": "POST", "path": "/things/7", "client_ip": "127.0.0.1", "idempotency_key": null,
        "status": 201, "outcome": "served", "reason": null, "price": 10, "charged": 10, "forgiven": 0,
        "refunded_at": null, "duration_ms": answer.number("x-duration-ms"), "attempts": 1, "labels": null,
    });
    assert_fields(&row, expected);
    let time = text(&row["time"]);
    assert!(time.ends_with('Z'), "{time}");
    let time = time.parse::<jiff::Timestamp>().unwrap().as_millisecond();
    assert!((before..=jiff::Timestamp::now().as_millisecond()).contains(&time), "{row}");
    assert_eq!(gateway.rows(&customer).await, [row]);
    assert_eq!((gateway.balance(&customer).await, upstream.hits()), (90, 1));
}

async fn a_balance_below_the_price_gets_402_until_a_grant(store: Store) {
    let (gateway, upstream, _) = setup(store, "").await;
    let customer = gateway.customer(19).await;
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 9));

    let refused = gateway.get(&customer, "/").await;
    let problem = refused.assert_problem(402, "insufficient_credits");
    assert_fields(&problem, json!({"price": 10, "balance": 9}));
    for sentence in ["detail", "message"] {
        assert!(text(&problem[sentence]).ends_with(&text(&problem["top_up_url"])), "{problem}");
    }
    assert_eq!((refused.receipt(), upstream.hits()), ((402, 0, 9), 1));
    let expected =
        json!({"status": 402, "outcome": "refused", "reason": "insufficient_credits", "charged": 0});
    assert_fields(&gateway.row(&refused).await, expected);

    gateway.grant(&customer, 1).await;
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 0));
}

async fn only_answers_that_are_the_customers_doing_are_charged(store: Store) {
    let (gateway, upstream, customer) = setup(store, "").await;
    let mut balance = 100;
    for (statuses, outcome, charged) in [
        (&[200, 202, 302, 400, 403, 404, 422][..], "served", 10),
        (&[401, 402, 407, 408, 429], "not_charged", 0),
        (&[500, 501, 502, 503, 504, 599], "upstream_error", 0),
    ] {
        for &status in statuses {
            upstream.always(Reply::status(status));
            let answer = gateway.get(&customer, "/").await;
            balance -= charged;
            assert_eq!((answer.receipt(), answer.text()), ((status, charged, balance), Reply::BODY));
            let row = gateway.row(&answer).await;
            assert_fields(&row, json!({"status": status, "outcome": outcome, "charged": charged}));
            assert_eq!(row["reason"].is_string(), charged == 0, "{row}");
        }
    }
    assert_eq!(gateway.balance(&customer).await, 30);
    gateway.verify().await.success();
}

async fn no_kind_of_failure_is_charged(store: Store) {
    let config = r#"routes = [
        { name = "any", path = "/", price = 10 },
        { name = "hasty", path = "/hasty", price = 10, timeout = { call = "300ms" } },
    ]"#;
    let (gateway, upstream, customer) = setup(store, config).await;
    upstream.always(Reply::status(500));
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (500, 0, 100));

    upstream.always(Reply::chunked(503, "text/event-stream").event("overloaded").end());
    let overloaded = gateway.get(&customer, "/").await;
    assert_eq!((overloaded.status, overloaded.text()), (503, "data: overloaded\n\n"));

    upstream.always(Reply::reset());
    let reset = gateway.get(&customer, "/").await;
    reset.assert_problem(502, "upstream_broken");
    assert_eq!(reset.receipt(), (502, 0, 100));

    upstream.always(Reply::silence());
    gateway.get(&customer, "/hasty").await.assert_problem(504, "upstream_timeout");

    let rows = gateway.rows(&customer).await;
    assert_eq!(column(&rows, "outcome"), ["timeout", "upstream_error", "upstream_error", "upstream_error"]);
    assert_eq!(column(&rows, "charged"), [0; 4]);
    assert_eq!(gateway.balance(&customer).await, 100);
}

async fn calls_that_race_past_the_check_are_forgiven(store: Store) {
    let (gateway, upstream, _) = setup(store, "").await;
    let customer = gateway.customer(105).await;
    let gate = Gate::default();
    upstream.always(Reply::ok().behind(&gate));
    let calls = tokio::spawn(join_all((0..50).map(|_| gateway.get(&customer, "/"))));
    upstream.wait_for_hits(50).await;
    assert_eq!(gateway.balance(&customer).await, 105, "nothing is charged before the answer");
    gate.open();

    let mut receipts: Vec<_> = calls.await.unwrap().iter().map(Answer::receipt).collect();
    receipts.sort_unstable();
    let mut expected = vec![(200, 0, 0); 39];
    expected.push((200, 5, 0));
    expected.extend((0..10).map(|later| (200, 10, 5 + 10 * later)));
    assert_eq!(receipts, expected);

    let rows = gateway.rows(&customer).await;
    assert_eq!(column(&rows, "outcome"), ["served"; 50]);
    assert_eq!((total(&rows, "charged"), total(&rows, "forgiven")), (105, 395));
    assert_eq!(gateway.balance(&customer).await, 0);
    gateway.get(&customer, "/").await.assert_problem(402, "insufficient_credits");
    assert_eq!(gateway.grant(&customer, 20).await["balance"], 20, "what was forgiven is no debt");
    gateway.verify().await.success();
}

async fn two_hundred_racing_calls_leave_exact_books(store: Store) {
    let (gateway, upstream, _) = setup(store, "").await;
    let customer = gateway.customer(2000).await;
    let answers = join_all((0..200).map(|_| gateway.get(&customer, "/"))).await;

    let mut receipts: Vec<_> = answers.iter().map(Answer::receipt).collect();
    receipts.sort_unstable();
    assert_eq!(receipts, (0..200).map(|later| (200, 10, 10 * later)).collect::<Vec<_>>());
    let rows = gateway.rows(&customer).await;
    assert_eq!((rows.len(), total(&rows, "charged"), upstream.hits()), (200, 2000, 200));
    assert_eq!(gateway.balance(&customer).await, 0);
    gateway.verify().await.success();
}

async fn racing_grants_and_calls_lose_no_credit(store: Store) {
    let (gateway, _upstream, _) = setup(store, "").await;
    let customer = gateway.customer(1000).await;
    let (answers, _, verified) = tokio::join!(
        join_all((0..100).map(|_| gateway.get(&customer, "/"))),
        join_all((0..20).map(|_| gateway.grant(&customer, 7))),
        gateway.verify(),
    );
    verified.success();
    for answer in answers {
        assert_eq!((answer.status, answer.number("x-credits-charged")), (200, 10));
    }
    assert_eq!(gateway.balance(&customer).await, 140);
    gateway.verify().await.success();
}

async fn the_largest_balance_is_exact(store: Store) {
    const MOST: u64 = (1 << 53) - 1;
    let (gateway, _upstream, _) = setup(store, "").await;
    let customer = gateway.customer(MOST).await;
    gateway.admin_post(&customer.path("/grants"), json!({"credits": 1})).await.assert_invalid("credits");
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, MOST - 10));
    assert_eq!(gateway.balance(&customer).await, MOST - 10);
    gateway.verify().await.success();
}

#[tokio::test]
async fn charge_on_replaces_the_default_rule() {
    let config =
        r#"routes = [{ name = "picky", path = "/", price = 10, charge_on = ["2xx", "404", "429"] }]"#;
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    for receipt in [(201, 10, 90), (404, 10, 80), (429, 10, 70), (400, 0, 70), (302, 0, 70), (500, 0, 70)] {
        upstream.always(Reply::status(receipt.0));
        assert_eq!(gateway.get(&customer, "/").await.receipt(), receipt);
    }
}

#[tokio::test]
async fn a_free_route_needs_a_key_but_no_credits() {
    let (gateway, _upstream, _) =
        setup(Store::Sqlite, r#"routes = [{ name = "free", path = "/", price = 0 }]"#).await;
    let customer = gateway.customer(0).await;
    let answer = gateway.get(&customer, "/").await;
    assert_eq!(answer.receipt(), (200, 0, 0));
    assert_fields(&gateway.row(&answer).await, json!({"outcome": "served", "price": 0}));
    gateway.anonymous(Method::GET, "/").fetch().await.assert_problem(401, "missing_key");
}

#[tokio::test]
async fn a_public_route_needs_no_key_and_is_not_logged() {
    let config = r#"routes = [{ name = "docs", path = "/docs", public = true }]"#;
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    for answer in
        [gateway.anonymous(Method::GET, "/docs").fetch().await, gateway.get(&customer, "/docs").await]
    {
        assert_eq!((answer.status, answer.text()), (200, Reply::BODY));
        assert_eq!(answer.header("x-credits-charged"), None);
        assert_eq!(answer.header("content-security-policy"), Some("sandbox"));
    }
    assert_eq!(upstream.last_request().header("authorization"), None);
    assert_eq!(gateway.list("/v1/usage").await.len(), 0);
}
