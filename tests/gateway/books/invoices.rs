//! Customers who may owe.

use super::*;
use crate::webhooks::Receiver;

on_each_store!(
    calls_use_the_balance_and_then_the_limit,
    holds_count_the_limit_and_what_passes_it_is_forgiven,
    a_repayment_lowers_the_debt_once_and_earns_its_amount,
    a_refund_repays_first,
    a_limit_that_the_price_does_not_divide_is_reached_too,
);

async fn a_limit_that_the_price_does_not_divide_is_reached_too(store: Store) {
    let receiver = Receiver::start().await;
    let (gateway, _upstream, _) = setup(store, &receiver.config()).await;
    let customer = invoiced(&gateway, 5).await;
    gateway.grant(&customer, 19).await;
    for status in [200, 200, 402] {
        assert_eq!(gateway.get(&customer, "/").await.status, status);
    }
    let reached = json!({"customer_id": customer.id, "credit_limit": 5, "owed": 1});
    assert_eq!(receiver.wait_for("credit_limit.reached", 1).await, [reached]);
}

async fn calls_use_the_balance_and_then_the_limit(store: Store) {
    let receiver = Receiver::start().await;
    let (mut gateway, _upstream, prepaid) = setup(store, &receiver.config()).await;
    assert_eq!(gateway.get(&prepaid, "/").await.header("x-credits-owed"), None);
    let customer = invoiced(&gateway, 15).await;
    gateway.grant(&customer, 15).await;
    for (remaining, owed) in [(5, 0), (0, 5), (0, 15)] {
        let call = gateway.get(&customer, "/").await;
        assert_eq!((call.receipt(), call.number("x-credits-owed")), ((200, 10, remaining), owed));
    }
    let reached = json!({"customer_id": customer.id, "credit_limit": 15, "owed": 15});
    assert_eq!(receiver.wait_for("credit_limit.reached", 1).await, [reached]);

    gateway.restart().await;
    gateway.get(&customer, "/").await.assert_problem(402, "insufficient_credits");
    let charge = json!({"credits": 7, "reference": "job"});
    gateway
        .admin_post(&customer.path("/charges"), charge.clone())
        .await
        .assert_problem(402, "insufficient_credits");
    gateway.admin_patch(&customer.path(""), json!({"credit_limit": 100})).await.json(200);
    gateway.admin_post(&customer.path("/charges"), charge).await.json(201);

    // A grant repays nothing, and a limit below the debt leaves the balance to spend.
    gateway.grant(&customer, 10).await;
    let lowered = gateway.admin_patch(&customer.path(""), json!({"credit_limit": 0})).await.json(200);
    assert_fields(&lowered, json!({"balance": 10, "credit_limit": 0, "owed": 22}));
    assert_eq!(gateway.get(&customer, "/").await.number("x-credits-owed"), 22);
    gateway.get(&customer, "/").await.assert_problem(402, "insufficient_credits");
    assert_eq!(gateway.get(&customer, "/_paystile/v1/account").await.json(200)["owed"], 22);
    assert_fields(&statement(&gateway, &customer).await, json!({"borrowed": 22, "charged": 47, "owed": 22}));
    gateway.verify().await.success();
}

async fn holds_count_the_limit_and_what_passes_it_is_forgiven(store: Store) {
    let (gateway, upstream, _) = setup(store, "plans.strict.overdraft = 'prevent'").await;
    for (plan, served, owed, forgiven) in [("strict", 3, 30, 0), ("default", 6, 35, 25)] {
        let customer = gateway.customer_from(json!({"name": "Bolt", "plan": plan, "credit_limit": 35})).await;
        let (gate, hits) = (Gate::default(), upstream.hits());
        upstream.always(Reply::ok().behind(&gate));
        let calls = tokio::spawn(join_all((0..6).map(|_| gateway.get(&customer, "/"))));
        upstream.wait_for_hits(hits + served).await;
        gate.open();
        assert_eq!(calls.await.unwrap().iter().filter(|call| call.status == 200).count(), served);
        let expected = json!({"charged": owed, "owed": owed, "forgiven": forgiven, "closing": 0});
        assert_fields(&statement(&gateway, &customer).await, expected);
    }
    assert_eq!(by_route(&gateway).await[0]["forgiven"], 25);
    gateway.verify().await.success();
}

async fn a_repayment_lowers_the_debt_once_and_earns_its_amount(store: Store) {
    let (gateway, _upstream, _) = setup(store, WON).await;
    let customer = invoiced(&gateway, 30).await;
    calls(&gateway, &customer, "/", 3).await;
    let path = customer.path("/repayments");
    let repay = |credits: u64, reference: &str| {
        gateway.admin_post(&path, json!({"credits": credits, "reference": reference, "amount": credits / 2}))
    };
    repay(31, "too much").await.assert_problem(409, "conflict");
    repay(0, "nothing").await.assert_invalid("credits");
    repay(1, " ").await.assert_invalid("reference");
    let mut statuses =
        Vec::from_iter(join_all((0..4).map(|_| repay(20, "first"))).await.iter().map(|it| it.status));
    statuses.sort();
    assert_eq!(statuses, [200, 200, 200, 201]);
    repay(5, "first").await.assert_problem(409, "reference_conflict");
    assert_fields(&repay(4, "second").await.json(201), json!({"credits": 4, "amount": 2, "owed": 6}));
    assert_eq!(column(&gateway.pages(&path, 1).await.concat(), "reference"), ["second", "first"]);

    assert_eq!(gateway.get(&customer, "/").await.number("x-credits-owed"), 16);
    let line = statement(&gateway, &customer).await;
    assert_fields(&line, json!({"borrowed": 40, "repaid": 24, "owed": 16}));
    assert_fields(&line["money"], json!({"sold": 12, "earned": 12, "closing": 0}));
    let routes = by_route(&gateway).await;
    let earned = |name: &str| routes.iter().find(|route| route["group"] == name).unwrap()["earned"].clone();
    assert_eq!([earned("(repayment)"), earned("any")], [12, 0]);
    gateway.verify().await.success();
}

async fn a_refund_repays_first(store: Store) {
    let (gateway, _upstream, _) = setup(store, WON).await;
    let customer = invoiced(&gateway, 100).await;
    gateway.grant(&customer, 7).await;
    let calls = calls(&gateway, &customer, "/", 2).await;
    let repaid = json!({"refunded": 10, "repaid": 10, "balance": 0, "owed": 3});
    assert_eq!(refund(&gateway, &calls[0], json!({})).await.json(201), repaid);
    refund(&gateway, &calls[0], json!({})).await.assert_problem(409, "already_refunded");
    let split = json!({"refunded": 10, "repaid": 3, "credits": 7, "balance": 7, "owed": 0});
    assert_fields(&refund(&gateway, &calls[1], json!({})).await.json(201), split);
    let line = statement(&gateway, &customer).await;
    assert_fields(&line, json!({"repaid": 13, "owed": 0, "closing": 7}));
    assert_eq!(line["money"]["sold"], 0);
    gateway.verify().await.success();
}

#[tokio::test]
async fn the_list_of_repayments_refuses_a_filter() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    gateway.admin_get(&customer.path("/repayments?from=2030-01-01")).await.assert_invalid("from");
}
