//! Granting credits.

use crate::support::*;

on_each_store!(calls_spend_grants_oldest_first, a_reference_grants_once);

async fn calls_spend_grants_oldest_first(store: Store) {
    let (gateway, _upstream, _) = setup(store, "").await;
    let customer = gateway.customer(4).await;
    let grant =
        gateway.admin_post(&customer.path("/grants"), json!({"credits": 50, "reason": "goodwill"})).await;
    let expected =
        json!({"kind": "manual", "credits": 50, "remaining": 50, "balance": 54, "reason": "goodwill"});
    assert_fields(&grant.json(201), expected);
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 44));

    let grants = gateway.pages(&format!("/v1/grants?customer={}", customer.id), 1).await.concat();
    assert_eq!(column(&grants, "credits"), [50, 4]);
    assert_eq!(column(&grants, "remaining"), [44, 0]);
    assert_eq!(gateway.list("/v1/grants?kind=manual").await.len(), 3);
    assert_eq!(gateway.list("/v1/grants?kind=payment").await.len(), 0);
    gateway.verify().await.success();
}

async fn a_reference_grants_once(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    let (path, body) = (customer.path("/grants"), json!({"credits": 50, "reference": "invoice-1"}));
    let answers = join_all((0..20).map(|_| gateway.admin_post(&path, body.clone()))).await;
    let (first, repeats): (Vec<_>, Vec<_>) = answers.iter().partition(|answer| answer.status == 201);
    assert_eq!(first.len(), 1);
    for repeat in repeats {
        assert_eq!(repeat.json(200), first[0].json(201));
    }
    let other_amount = json!({"credits": 51, "reference": "invoice-1"});
    gateway.admin_post(&path, other_amount).await.assert_problem(409, "reference_conflict");
    assert_eq!(gateway.balance(&customer).await, 150);

    let other = gateway.customer(0).await;
    assert_eq!(gateway.admin_post(&other.path("/grants"), body).await.json(201)["balance"], 50);
    gateway.verify().await.success();
}
