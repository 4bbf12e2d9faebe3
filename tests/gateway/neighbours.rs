//! What one customer, or the operator's reports, can cost everybody else.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use crate::pages::Browser;
use crate::support::*;

on_each_store!(
    only_a_customers_newest_responses_are_kept,
    a_refused_call_leaves_no_claim,
    free_calls_past_the_daily_bound_are_only_counted,
    a_flood_of_searches_is_refused_and_delays_nobody_else,
    replays_and_writes_go_past_the_operators_reports,
    the_caps_of_revoked_keys_are_not_loaded,
    the_portal_makes_only_so_many_keys,
    only_so_many_calls_of_one_customer_wait,
);

const FREE: &str = r#"routes = [{ path = "/free", price = 0 }, { path = "/{*rest}", price = 10 }]"#;

/// No index serves it, and no row matches.
const SLOW: &str = "min_duration_ms=5";

fn post(
    gateway: &Gateway,
    customer: &Customer,
    path: &str,
    key: &str,
) -> impl Future<Output = Answer> + use<> {
    gateway.request(customer, Method::POST, path).header("Idempotency-Key", key).fetch()
}

/// Copies the customer's one row 100,000 times. The copies are `unknown`, so that they are not packed.
async fn add_history(gateway: &Gateway, customer: &Customer) {
    gateway.get(customer, "/").await.json(200);
    gateway.final_row(customer).await;
    let copies = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100000)
        INSERT INTO usage (seq, tail, chunk, customer_id, key_id, plan, route, method, path, client_ip, status, outcome,
            price, charged, forgiven, duration_ms, attempts)
        SELECT seq - n, tail, chunk, customer_id, key_id, plan, route, method, path, client_ip, status, 'unknown',
            0, 0, 0, 0, 1 FROM usage, numbers;
        UPDATE usage SET duration_ms = 0 WHERE duration_ms > 0";
    gateway.database.execute(copies).await;
}

async fn only_a_customers_newest_responses_are_kept(store: Store) {
    let (mut gateway, upstream, other) =
        setup(store, &format!("server.stored_responses = '350KB'\n{FREE}")).await;
    let hoarder = gateway.customer(0).await;
    upstream.always(Reply::whole(200, &[], vec![b'x'; 100_000]));
    post(&gateway, &other, "/free", "0").await;
    for key in ["0", "1", "2", "3", "4"] {
        assert_eq!(post(&gateway, &hoarder, "/free", key).await.status, 200);
        if key == "2" {
            gateway.restart().await;
        }
    }
    for key in ["0", "1"] {
        post(&gateway, &hoarder, "/free", key).await.assert_problem(409, "response_not_stored");
    }
    for (customer, key) in [(&hoarder, "2"), (&hoarder, "3"), (&hoarder, "4"), (&other, "0")] {
        assert_eq!(post(&gateway, customer, "/free", key).await.body.len(), 100_000);
    }
    assert_eq!((upstream.hits(), gateway.database.count("claims WHERE response IS NOT NULL").await), (6, 4));
}

async fn a_refused_call_leaves_no_claim(store: Store) {
    let (gateway, upstream, paying) = setup(store, "").await;
    post(&gateway, &gateway.customer(0).await, "/", "a").await.assert_problem(402, "insufficient_credits");
    upstream.once(Reply::status(500));
    assert_eq!(post(&gateway, &paying, "/", "a").await.status, 500);
    assert_eq!(gateway.database.count("claims").await, 0);
}

async fn free_calls_past_the_daily_bound_are_only_counted(store: Store) {
    let (gateway, upstream, customer) = setup(store, &format!("server.free_rows_per_day = 2\n{FREE}")).await;
    for has_receipt in [true, true, false] {
        let answer = gateway.get(&customer, "/free").await;
        assert_eq!((answer.status, answer.header("x-transaction-id").is_some()), (200, has_receipt));
    }
    upstream.once(Reply::events().event("a").end());
    assert_eq!(gateway.get(&customer, "/free").await.text(), "data: a\n\n");
    upstream.once(Reply::status(500));
    assert_eq!(gateway.get(&customer, "/").await.status, 500);
    assert_eq!(post(&gateway, &customer, "/free", "a").await.receipt(), (200, 0, 100));
    assert_eq!(post(&gateway, &customer, "/", "b").await.receipt(), (200, 10, 90));

    upstream.once(Reply::events().event(r#"{"error":{}}"#).end());
    assert_eq!(gateway.get(&customer, "/").await.status, 200);
    gateway.get(&customer, "/").await.assert_problem(429, "rate_limited");

    assert_eq!(column(&gateway.rows(&customer).await, "status"), [429, 200, 200, 200, 200, 200]);
    assert_fields(
        &gateway.list("/v1/usage/summary?group_by=customer").await[0],
        json!({"calls": 9, "errors": 2}),
    );
    gateway.verify().await.success();
}

async fn a_flood_of_searches_is_refused_and_delays_nobody_else(store: Store) {
    rlimit::increase_nofile_limit(4096).unwrap();
    let (gateway, _upstream, noisy) = setup(store, "").await;
    let other = gateway.customer(100).await;
    add_history(&gateway, &noisy).await;
    let search = format!("/_paystile/v1/usage?{SLOW}");
    let flood = tokio::spawn(join_all((0..300).map(|_| gateway.get(&noisy, &search))));

    assert_eq!(gateway.get(&other, "/_paystile/v1/account").await.json(200)["balance"], 100);
    assert_eq!(Browser::portal(&gateway, &other.key).await.get("").await.status, 200);
    let (served, refused): (Vec<_>, Vec<_>) =
        flood.await.unwrap().into_iter().partition(|answer| answer.status == 200);
    assert!(served.len() >= 4 && !refused.is_empty(), "{} were served", served.len());
    refused.iter().for_each(|answer| drop(answer.assert_problem(429, "rate_limited")));
    gateway.get(&noisy, &search).await.json(200);
}

async fn replays_and_writes_go_past_the_operators_reports(store: Store) {
    rlimit::increase_nofile_limit(4096).unwrap();
    let (gateway, _upstream, customer) = setup(store, "").await;
    add_history(&gateway, &customer).await;
    post(&gateway, &customer, "/", "a").await.json(200);
    let export = || tokio::spawn(gateway.admin(Method::GET, &format!("/v1/usage.csv?{SLOW}")).fetch());
    let mut exports = FuturesUnordered::from_iter((0..400).map(|_| export()));
    for _ in 0..20 {
        assert_eq!(exports.next().await.unwrap().unwrap().status, 200);
    }

    let (replay, grant) = tokio::join!(post(&gateway, &customer, "/", "a"), gateway.grant(&customer, 5));
    assert_eq!((replay.header("idempotent-replayed"), &grant["balance"]), (Some("true"), &json!(85)));
    let still_waiting = exports.iter().filter(|export| !export.is_finished()).count();
    exports.iter().for_each(|export| export.abort());
    assert!(still_waiting > 100, "they queued behind the reports: only {still_waiting} were left");
}

#[tokio::test]
async fn a_balance_is_read_without_the_writer() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let _no_flush = gateway.database.lock("usage").await;
    gateway.get(&customer, "/").await.json(200);
    assert_eq!(gateway.get(&customer, "/_paystile/v1/account").await.json(200)["balance"], 90);
}

async fn the_caps_of_revoked_keys_are_not_loaded(store: Store) {
    let (mut gateway, _upstream, customer) = setup(store, "").await;
    let revoked = gateway.limited_key(&customer, json!({"cap": 7})).await;
    gateway.admin_delete(&format!("/v1/keys/{}", revoked.key_id)).await;
    // No amount of credits is so large, so whatever loads this cap fails.
    gateway.database.execute("UPDATE key_caps SET cap = 1152921504606846976").await;
    gateway.restart().await;
    assert_eq!(post(&gateway, &customer, "/", "a").await.receipt(), (200, 10, 90));
    gateway.get(&revoked, "/").await.assert_problem(401, "invalid_key");
}

async fn the_portal_makes_only_so_many_keys(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    let portal = Browser::portal(&gateway, &customer.key).await;
    let mut made = 0;
    while made < 100 && portal.post("keys", "cap=1").await.status == 200 {
        made += 1;
    }
    // One more is earned each minute.
    assert!((60..65).contains(&made), "{made}");
    assert_eq!(portal.post(&format!("keys/{}/rotate", customer.key_id), "").await.status, 429);
    gateway.new_key(&customer.id).await;
}

async fn only_so_many_calls_of_one_customer_wait(store: Store) {
    let (gateway, upstream, other) = setup(store, "plans.default.overdraft = 'prevent'").await;
    let customer = gateway.customer(10).await;
    upstream.once(Reply::silence());
    let _holder = tokio::spawn(gateway.get(&customer, "/"));
    upstream.wait_for_hits(1).await;

    let url = format!("http://{}/", gateway.listen);
    let clients =
        (0..42).map(|_| reqwest::Client::builder().no_proxy().tls_certs_only([]).http2_prior_knowledge());
    let clients = Vec::from_iter(clients.map(|builder| builder.build().unwrap()));
    let calls =
        clients.iter().cycle().take(4200).map(|client| client.get(&url).bearer_auth(&customer.key).fetch());
    let mut calls = FuturesUnordered::from_iter(calls);
    within_patience("a refusal", calls.next()).await.unwrap().assert_problem(429, "rate_limited");
    assert_eq!(gateway.get(&other, "/").await.receipt(), (200, 10, 90));
}
