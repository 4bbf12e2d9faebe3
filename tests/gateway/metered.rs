//! Routes that are charged by what a call used.

use crate::support::*;

on_each_store!(
    a_whole_answer_is_charged_by_its_figures,
    a_stream_is_charged_by_its_last_figures,
    hanging_up_does_not_lower_the_charge,
    an_unknown_call_that_happened_costs_the_fallback,
    a_call_confirmed_after_a_crash_costs_the_fallback,
);

const CONFIG: &str = r#"
    [[routes]]
    name = "chat"
    path = "/chat"
    price = 1
    metered = { max = 60, fallback = 20, units = [
      { json = ["/usage/in", "/message/usage/in"], credits = 1, per = 1000 },
      { json = "/usage/out", credits = 4, per = 1000 },
      { header = "X-Units", credits = 1 },
    ] }

    [[routes]]
    name = "rest"
    path = "/{*rest}"
    price = 10
"#;

/// Costs 11.
const USAGE: &str = r#"{"usage":{"in":1500,"out":2100}}"#;
const JSON: &str = "Content-Type: application/json";

async fn a_whole_answer_is_charged_by_its_figures(store: Store) {
    let (gateway, upstream, _) = setup(store, CONFIG).await;
    let huge = r#"{"usage":{"out":1e99}}"#;
    for (reply, charged, units, reason) in [
        (Reply::whole(200, &[JSON], USAGE), 11, json!({"/usage/in": 1500, "/usage/out": 2100}), None),
        (Reply::whole(200, &["X-Units: 2.5"], ""), 4, json!({"x-units": 3}), None),
        (Reply::whole(200, &[JSON], huge), 60, json!({"/usage/out": (1_u64 << 53) - 1}), None),
        (Reply::whole(200, &["X-Units: -9"], "{}"), 20, Value::Null, Some("fallback_price")),
        (Reply::status(500), 0, Value::Null, Some("server_error")),
    ] {
        let customer = gateway.customer(100).await;
        upstream.always(reply);
        let answer = gateway.get(&customer, "/chat").await;
        assert_eq!(answer.number("x-credits-charged"), charged);
        assert_fields(
            &gateway.row(&answer).await,
            json!({"charged": charged, "units": units, "reason": reason}),
        );
        assert_eq!(gateway.balance(&customer).await, 100 - charged);
    }
    gateway.verify().await.success();
}

async fn a_stream_is_charged_by_its_last_figures(store: Store) {
    let (mut gateway, upstream, customer) = setup(store, CONFIG).await;
    let gate = Gate::default();
    let start = Reply::events().event(r#"{"message":{"usage":{"in":1500}},"usage":{"out":1}}"#);
    upstream.once(start.chunk("data: {\"usage\":{\"out\":21").wait(&gate).chunk("00}}\n\n").end());
    let mut stream = gateway.stream(&customer, "/chat").await;
    stream.read_until(":21").await;
    assert_eq!(stream.answer.number("x-credits-pending"), 1);
    gate.open();
    let events = stream.finish().await.unwrap();

    let long = format!(r#"{{"text":"{}",{}"#, "x".repeat(1 << 20), &USAGE[1..]);
    upstream.once(Reply::whole(200, &[JSON], &long));
    let body = gateway.get(&customer, "/chat").await;
    assert!(body.text() == long);

    gateway.restart().await;
    let units = json!({"/usage/in": 1500, "/usage/out": 2100});
    for answer in [events, body] {
        assert_fields(
            &gateway.row(&answer).await,
            json!({"price": 11, "charged": 11, "units": units, "reason": null}),
        );
    }
    assert_eq!(gateway.balance(&customer).await, 78);
    gateway.verify().await.success();
}

async fn hanging_up_does_not_lower_the_charge(store: Store) {
    let (gateway, upstream, customer) = setup(store, CONFIG).await;
    let gate = Gate::default();
    upstream
        .always(Reply::events().event(r#"{"usage":{"out":1}}"#).wait(&gate).event("more").event(USAGE).end());
    let mut stream = gateway.stream(&customer, "/chat").await;
    stream.read_until("usage").await;
    drop(stream);
    // Nothing shows that the gateway has noticed. The result must be the same either way.
    sleep(millis(100)).await;
    gate.open();
    assert_fields(&gateway.final_row(&customer).await, json!({"outcome": "served", "charged": 11}));
}

async fn confirm(gateway: &Gateway, customer: &Customer) {
    let unknown = async || gateway.rows(customer).await.pop().filter(|row| row["outcome"] == "unknown");
    let id = text(&wait_for("the outcome to be unknown", unknown).await["id"]);
    let row = gateway.admin_post(&format!("/v1/usage/{id}/resolve"), json!({"happened": true})).await;
    let expected = json!({"outcome": "served", "price": 20, "charged": 20, "reason": "fallback_price"});
    assert_fields(&row.json(200), expected);
    assert_eq!(gateway.balance(customer).await, 80);
}

async fn an_unknown_call_that_happened_costs_the_fallback(store: Store) {
    let (gateway, upstream, _) = setup(store, CONFIG).await;
    for reply in
        [Reply::reset(), Reply::whole(502, &["X-Units: 0"], ""), Reply::events().event(USAGE).close()]
    {
        let customer = gateway.customer(100).await;
        upstream.always(reply);
        drop(gateway.request(&customer, Method::POST, "/chat").header("Idempotency-Key", "a").send().await);
        confirm(&gateway, &customer).await;
    }
}

async fn a_call_confirmed_after_a_crash_costs_the_fallback(store: Store) {
    let (mut gateway, upstream, customer) = setup(store, CONFIG).await;
    upstream.always(Reply::silence());
    let mut caller = gateway.raw(&customer).await;
    caller.send_head("POST /chat", &["Idempotency-Key: a", "Content-Length: 0"]).await;
    upstream.wait_for_hits(1).await;
    gateway.restart().await;
    confirm(&gateway, &customer).await;
}

#[tokio::test]
async fn the_check_uses_the_fixed_price_and_the_rest_is_forgiven() {
    let (gateway, upstream, _) = setup(Store::Sqlite, CONFIG).await;
    let customer = gateway.customer(3).await;
    upstream.always(Reply::whole(200, &[JSON], USAGE));
    let answer = gateway.get(&customer, "/chat").await;
    assert_fields(&gateway.row(&answer).await, json!({"price": 11, "charged": 3, "forgiven": 8}));

    let refusal = gateway.get(&customer, "/chat").await;
    assert_fields(&refusal.assert_problem(402, "insufficient_credits"), json!({"price": 1, "balance": 0}));
    assert_fields(&gateway.row(&refusal).await, json!({"price": 1, "charged": 0}));
}

#[tokio::test]
async fn a_caller_cannot_ask_for_an_answer_without_its_figures() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, CONFIG).await;
    upstream.always(Reply::whole(200, &[JSON], USAGE));
    let sent = [
        ("accept-encoding", "br"),
        ("accept_encoding", "br"),
        ("range", "bytes=0-9"),
        ("if-none-match", "*"),
    ];
    for (method, path, expected) in [
        (Method::GET, "/chat", [Some("identity"), None, None, None]),
        (Method::PUT, "/chat", [Some("identity"), None, None, Some("*")]),
        (Method::GET, "/other", sent.map(|(_, value)| Some(value))),
    ] {
        let request = gateway.request(&customer, method, path);
        sent.iter().fold(request, |request, &(name, value)| request.header(name, value)).fetch().await;
        let received = upstream.last_request();
        assert_eq!(sent.map(|(name, _)| received.header(name)), expected);
    }

    upstream.always(Reply::head(200, &[JSON, "Content-Length: 32"]));
    assert_eq!(
        gateway.request(&customer, Method::HEAD, "/chat").fetch().await.number("x-credits-charged"),
        20
    );
    // The other route's price is above the fixed part, but below `max`.
    gateway.get(&customer, "/CHAT").await.assert_problem(400, "invalid_path");
}

#[tokio::test]
async fn the_rates_are_shown_to_customers_and_the_operator() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, CONFIG).await;
    let prices = gateway.get(&customer, "/_paystile/v1/prices").await.items();
    let units = json!([
        {"name": "/usage/in", "credits": 1, "per": 1000},
        {"name": "/usage/out", "credits": 4, "per": 1000},
        {"name": "x-units", "credits": 1, "per": 1},
    ]);
    assert_eq!(column(&prices, "metered"), [json!({"max": 60, "fallback": 20, "units": units}), Value::Null]);
    let output = run(&mut gateway.command(&["check"])).await.success();
    assert!(output.contains("1 + metered (max 60, fallback 20)"), "{output}");
}
