//! What survives a restart, and `verify`.

use std::collections::HashMap;

use crate::support::*;

on_each_store!(
    spend_survives_kill_9_and_sigterm,
    every_receipt_has_its_row_after_kill_9_under_load,
    every_receipt_has_its_row_with_power_durability,
    admin_writes_survive_kill_9,
    a_call_cut_by_a_crash_costs_nothing,
    verify_fails_on_a_tampered_balance,
);

async fn spend_survives_kill_9_and_sigterm(store: Store) {
    let (mut gateway, _upstream, _) = setup(store, "").await;
    for graceful in [false, true] {
        let customer = gateway.customer(100).await;
        let answers = join_all((0..5).map(|_| gateway.get(&customer, "/"))).await;
        if graceful {
            assert!(gateway.stop().await.success());
        }
        gateway.restart().await;
        for answer in answers {
            assert_eq!(gateway.row(&answer).await["charged"], 10);
        }
        assert_eq!((gateway.balance(&customer).await, gateway.rows(&customer).await.len()), (50, 5));
        assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 40));
    }
}

async fn every_receipt_has_its_row_after_kill_9_under_load(store: Store) {
    kill_under_load(store, "process").await;
}

async fn every_receipt_has_its_row_with_power_durability(store: Store) {
    kill_under_load(store, "power").await;
}

/// Calls until the gateway is gone, and returns the ids on the receipts.
async fn call_until_killed(request: reqwest::RequestBuilder) -> Vec<String> {
    let mut ids = Vec::new();
    while let Ok(response) = request.try_clone().unwrap().send().await {
        assert_eq!(response.headers()["x-credits-charged"], "10");
        ids.push(response.headers()["x-transaction-id"].to_str().unwrap().to_owned());
    }
    ids
}

async fn kill_under_load(store: Store, durability: &str) {
    const GRANTED: u64 = 100_000_000;
    let (mut gateway, upstream, _) = setup(store, &format!("server.durability = {durability:?}")).await;
    let customers = join_all((0..3).map(|_| gateway.customer(GRANTED))).await;
    let mut receipts = Vec::new();
    for _ in 0..3 {
        let requests =
            customers.iter().cycle().take(18).map(|customer| gateway.request(customer, Method::GET, "/"));
        let callers = tokio::spawn(join_all(requests.map(call_until_killed)));
        upstream.wait_for_hits(upstream.hits() + 200).await;
        gateway.kill().await;
        receipts.extend(callers.await.unwrap().concat());
        gateway.verify().await.success();
        gateway.restart().await;
    }
    assert!(receipts.len() >= 500, "only {} receipts", receipts.len());

    let mut charges = HashMap::new();
    for customer in &customers {
        let rows = gateway.rows(customer).await;
        assert_eq!(gateway.balance(customer).await, GRANTED - 10 * rows.len() as u64);
        charges.extend(rows.iter().map(|row| (text(&row["id"]), row["charged"].clone())));
    }
    for id in &receipts {
        assert_eq!(charges.remove(id), Some(json!(10)), "the row of receipt {id}");
    }
    assert!(receipts.len() + charges.len() <= upstream.hits(), "more charges than calls");
    gateway.verify().await.success();
}

async fn admin_writes_survive_kill_9(store: Store) {
    let (mut gateway, _upstream, revoked) = setup(store, "").await;
    let customer = gateway.new_key(&revoked.id).await;
    let suspended = gateway.customer(100).await;
    gateway.get(&customer, "/").await.json(200);
    gateway.grant(&customer, 7).await;
    gateway.admin_patch(&suspended.path(""), json!({"status": "suspended"})).await.json(200);
    assert_eq!(gateway.admin_delete(&format!("/v1/keys/{}", revoked.key_id)).await.status, 204);
    gateway.restart().await;

    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 87));
    gateway.get(&revoked, "/").await.assert_problem(401, "invalid_key");
    gateway.get(&suspended, "/").await.assert_problem(403, "customer_suspended");
}

async fn a_call_cut_by_a_crash_costs_nothing(store: Store) {
    let (mut gateway, upstream, _) = setup(store, "").await;
    let customer = gateway.customer(10).await;
    upstream.once(Reply::silence());
    let mut caller = gateway.raw(&customer).await;
    caller.send_head("GET /", &[]).await;
    upstream.wait_for_hits(1).await;
    gateway.restart().await;
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 0));
}

async fn verify_fails_on_a_tampered_balance(store: Store) {
    let (mut gateway, _upstream, customer) = setup(store, "").await;
    gateway.get(&customer, "/").await.json(200);
    assert!(gateway.stop().await.success());
    gateway.verify().await.success();
    gateway.database.execute("UPDATE accounts SET balance = balance + 1").await;
    gateway.verify().await.assert_failure(&[&customer.id, "90", "91"]);
}
