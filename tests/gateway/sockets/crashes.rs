//! `kill -9` with sockets open.

use std::sync::Arc;

use super::*;

on_each_store!(each_row_keeps_what_was_charged, rows_and_balances_agree_when_the_kill_comes_amid_instalments);

async fn each_row_keeps_what_was_charged(store: Store) {
    let (mut gateway, upstream, _) = start(store, "").await;
    let mut open = Vec::new();
    for (path, sent, charged) in
        [("/flat", 0, 10), ("/hourly", 0, 15), ("/metered", 0, 1), ("/metered", 75, 9)]
    {
        let customer = gateway.customer(100).await;
        let (mut caller, mut server) = upstream.connect(&gateway, &customer, path).await;
        server.pass(&words(sent), &mut caller).await;
        // The balance, since reading the row could be what stores it.
        eventually("the charge", async || gateway.balance(&customer).await == 100 - charged).await;
        open.push((customer, charged, caller, server));
    }
    gateway.kill().await;
    gateway.verify().await.success();
    gateway.restart().await;
    for (customer, charged, ..) in open {
        let expected = json!({"status": 101, "outcome": "interrupted", "charged": charged});
        assert_fields(&gateway.final_row(&customer).await, expected);
        assert_eq!(gateway.balance(&customer).await, 100 - charged);
    }
    gateway.verify().await.success();
}

async fn rows_and_balances_agree_when_the_kill_comes_amid_instalments(store: Store) {
    const GRANTED: u64 = 100_000;
    let (mut gateway, upstream, _) = start(store, &ROUTES.replace("max = 50", "max = 100_000")).await;
    let mut open = Vec::new();
    for _ in 0..8 {
        let customer = gateway.customer(GRANTED).await;
        open.push((upstream.connect(&gateway, &customer, "/metered").await, customer));
    }
    let mut rounds = 0;
    eventually("several instalments", async || {
        for ((caller, server), _) in &mut open {
            server.pass(&words(10), caller).await;
        }
        rounds += 1;
        gateway.balance(&open[0].1).await < GRANTED - 40
    })
    .await;
    let seen = join_all(open.iter().map(|(_, customer)| gateway.balance(customer))).await;
    gateway.restart().await;
    for ((_, customer), seen) in open.iter().zip(seen) {
        let row = gateway.final_row(customer).await;
        let charged = row["charged"].as_u64().unwrap();
        assert!((GRANTED - seen..=1 + rounds).contains(&charged), "{row} after {rounds} messages");
        assert_eq!(row["units"]["words"].as_u64().unwrap_or(0), 10 * (charged - 1));
        assert_eq!(gateway.balance(customer).await, GRANTED - charged);
    }
    gateway.verify().await.success();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn another_node_closes_the_row_and_frees_the_hold() {
    let plans = "plans.strict.overdraft = 'prevent'\nplans.default = {}";
    let (mut gateway, upstream, _) = start(Store::Postgres, plans).await;
    let other = Gateway::builder(&upstream.url)
        .config(ROUTES)
        .config(plans)
        .start_on(Arc::clone(&gateway.database))
        .await;
    let customer = gateway.customer_from(json!({"name": "Acme", "plan": "strict", "credits": 60})).await;
    let (mut caller, mut server) = upstream.connect(&gateway, &customer, "/metered").await;
    server.pass(&words(50), &mut caller).await;
    wait_for_charge(&other, &customer, 6).await;
    gateway.kill().await;
    assert_fields(&other.final_row(&customer).await, json!({"outcome": "interrupted", "charged": 6}));
    let (mut caller, mut server) = upstream.connect(&other, &customer, "/metered").await;
    server.pass("admitted", &mut caller).await;
    other.verify().await.success();
}
