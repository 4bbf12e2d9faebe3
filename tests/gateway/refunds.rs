//! Granting back what a call was charged.

use crate::support::*;

on_each_store!(a_call_is_refunded_once, a_refund_is_of_what_was_charged_and_leaves_the_cap);

fn path(answer: &Answer) -> String {
    format!("/v1/usage/{}/refund", answer.transaction_id())
}

async fn a_call_is_refunded_once(store: Store) {
    let (mut gateway, upstream, customer) = setup(store, "").await;
    let call = gateway.get(&customer, "/").await;
    let answers = join_all((0..10).map(|_| gateway.admin(Method::POST, &path(&call)).fetch())).await;
    let (first, repeats): (Vec<_>, Vec<_>) = answers.iter().partition(|answer| answer.status == 201);
    assert_eq!(first.len(), 1);
    let grant = json!({"kind": "refund", "credits": 10, "balance": 100, "reference": call.transaction_id()});
    assert_fields(&first[0].json(201), grant);
    for repeat in repeats {
        repeat.assert_problem(409, "already_refunded");
    }

    gateway.restart().await;
    gateway.admin_post(&path(&call), json!({})).await.assert_problem(409, "already_refunded");
    let row = gateway.final_row(&customer).await;
    assert_fields(&row, json!({"charged": 10, "refunded_at": first[0].json(201)["created_at"]}));

    upstream.once(Reply::status(500));
    let free = gateway.get(&customer, "/").await;
    gateway.admin_post(&path(&free), json!({})).await.assert_problem(409, "conflict");
    gateway.admin_post("/v1/usage/nothing/refund", json!({})).await.assert_problem(404, "not_found");
    assert_eq!(gateway.balance(&customer).await, 100);
    gateway.verify().await.success();
}

async fn a_refund_is_of_what_was_charged_and_leaves_the_cap(store: Store) {
    let route = r#"
        [[routes]]
        name = "all"
        path = "/{*rest}"
        price = 10
        metered = { max = 50, units = [{ header = "X-Units", credits = 1 }] }
    "#;
    let (gateway, upstream, _) = setup(store, route).await;
    let customer = gateway.customer(14).await;
    let capped = gateway.limited_key(&customer, json!({"cap": 50})).await;
    upstream.once(Reply::whole(200, &["X-Units: 10"], ""));
    let call = gateway.get(&capped, "/x").await;
    assert_fields(&gateway.row(&call).await, json!({"price": 20, "charged": 14, "forgiven": 6}));

    let refund = gateway.admin_post(&path(&call), json!({"reason": "Too slow"})).await.json(201);
    assert_fields(&refund, json!({"credits": 14, "balance": 14, "reason": "Too slow", "expires_at": null}));
    assert_eq!(gateway.list(&customer.path("/keys")).await[0]["spent"], 14);
    gateway.verify().await.success();
}
