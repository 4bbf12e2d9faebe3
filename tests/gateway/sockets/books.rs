//! A socket is one call in the books, however many instalments it had.

use super::*;

on_each_store!(
    totals_and_statements_count_each_instalment_once,
    a_socket_is_refunded_only_once_it_has_closed
);

const ALWAYS: &str = "from=2001-01-01&to=2998-12-31";

async fn assert_books(gateway: &Gateway, charged: u64) {
    for group in ["route", "customer", "key"] {
        let totals = gateway.list(&format!("/v1/usage/summary?group_by={group}&{ALWAYS}")).await;
        assert_eq!(totals.len(), 1, "{totals:?}");
        assert_fields(&totals[0], json!({"calls": 1, "errors": 0, "credits": charged, "cost": 2}));
    }
    let statement = gateway.list(&format!("/v1/statements?{ALWAYS}")).await.remove(0);
    assert_fields(&statement, json!({"charged": charged, "forgiven": 0, "closing": 100 - charged}));
    gateway.verify().await.success();
}

async fn totals_and_statements_count_each_instalment_once(store: Store) {
    let (mut gateway, upstream, customer) = start(store, "").await;
    let (mut caller, mut server) = upstream.connect(&gateway, &customer, "/metered").await;
    for charged in [6, 11, 16] {
        server.pass(&words(50), &mut caller).await;
        wait_for_charge(&gateway, &customer, charged).await;
        assert_books(&gateway, charged).await;
    }
    caller.close(1000, server).await;
    gateway.final_row(&customer).await;
    eventually("the metric", async || gateway.metric("paystile_credits_charged_total", &[]).await == 16)
        .await;
    gateway.restart().await;
    assert_books(&gateway, 16).await;
}

async fn a_socket_is_refunded_only_once_it_has_closed(store: Store) {
    let (gateway, upstream, customer) = start(store, "").await;
    let (mut caller, mut server) = upstream.connect(&gateway, &customer, "/metered").await;
    server.pass(&words(50), &mut caller).await;
    let refund = format!("/v1/usage/{}/refund", text(&wait_for_charge(&gateway, &customer, 6).await["id"]));
    gateway.admin_post(&refund, json!({})).await.assert_problem(409, "conflict");
    let everything = json!({"filter": {"from": "2001-01-01", "to": "2998-12-31"}, "reference": "incident"});
    assert_eq!(gateway.admin_post("/v1/refunds", everything).await.json(200)["calls"], 0);

    server.pass(&words(50), &mut caller).await;
    caller.close(1000, server).await;
    assert_eq!(gateway.final_row(&customer).await["charged"], 11);
    assert_fields(
        &gateway.admin_post(&refund, json!({})).await.json(201),
        json!({"credits": 11, "balance": 100}),
    );
    gateway.verify().await.success();
}
