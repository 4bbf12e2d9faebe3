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
    let (gateway, upstream, customer) = setup(store, "").await;
    let (capped, gate) = (gateway.limited_key(&customer, json!({"cap": 14})).await, Gate::default());
    upstream.once(Reply::ok().behind(&gate));
    let slow = tokio::spawn(gateway.get(&capped, "/"));
    upstream.wait_for_hits(1).await;
    assert_eq!(gateway.get(&capped, "/").await.receipt(), (200, 10, 90));
    gate.open();
    let slow = slow.await.unwrap();
    assert_fields(&gateway.row(&slow).await, json!({"charged": 4, "forgiven": 6}));

    let refund = gateway.admin_post(&path(&slow), json!({"reason": "Too slow"})).await.json(201);
    assert_fields(&refund, json!({"credits": 4, "balance": 90, "reason": "Too slow", "expires_at": null}));
    assert_eq!(gateway.list(&customer.path("/keys")).await[0]["spent"], 14);
    gateway.verify().await.success();
}
