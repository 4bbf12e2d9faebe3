//! The money of Stripe's payments, and their refunds and disputes.

use std::sync::Arc;

use crate::payments::{SECRET, STRIPE, event, post, send, signature, with};
use crate::support::*;
use crate::webhooks::Receiver;

pub fn live(kind: &str, object: Value) -> Value {
    json!({"type": kind, "livemode": true, "created": 1, "data": {"object": object}})
}

fn paid(customer: &Customer, number: usize) -> Value {
    let session = event(&format!("cs_{number}"), &customer.id)["data"]["object"].clone();
    with(live("checkout.session.completed", session), "payment_intent", json!(format!("pi_{number}")))
}

pub fn reversal(kind: &str, id: &str, number: usize, amount: u64, status: &str) -> Value {
    let (id, intent) = (format!("{id}_{number}"), format!("pi_{number}"));
    live(
        kind,
        json!({"id": id, "payment_intent": intent, "amount": amount, "currency": "usd", "status": status}),
    )
}

fn config() -> String {
    format!("books.currency = 'USD'\n{STRIPE}")
}

pub async fn money(gateway: &Gateway, customer: &Customer) -> Value {
    gateway.list(&format!("/v1/statements?customer={}", customer.id)).await[0]["money"].clone()
}

on_each_store!(
    only_a_live_payment_in_the_books_currency_is_booked,
    spent_credits_are_listed_and_a_won_dispute_gives_the_rest_back,
    a_refund_before_the_assignment_is_taken_back_with_it,
);

async fn only_a_live_payment_in_the_books_currency_is_booked(store: Store) {
    let (mut gateway, _upstream, customer) = setup(store, &config()).await;
    let in_euros = |number| with(paid(&customer, number), "currency", json!("eur"));
    let conversion = json!({"amount_total": 450, "source_currency": "usd"});
    let mut test = paid(&customer, 4);
    test["livemode"] = false.into();
    for event in
        [&paid(&customer, 1), &in_euros(2), &with(in_euros(3), "currency_conversion", conversion), &test]
    {
        assert_eq!(send(&gateway, event).await, "granted");
    }
    let payments = gateway.list("/v1/payments").await;
    assert_eq!(json!(column(&payments, "booked")), json!([null, 450, null, 500]));
    assert_eq!(column(&payments, "livemode"), [false, true, true, true]);
    assert_fields(&money(&gateway, &customer).await, json!({"sold": 950, "closing": 950}));
    let listed = gateway.cli(&["payment", "list", "--needs-attention", "--json"]).await.json();
    assert_eq!(column(listed["items"].as_array().unwrap(), "attention"), ["test_payment", "other_currency"]);

    let dismiss = format!("/v1/payments/{}/dismiss", text(&payments[0]["id"]));
    let dismissed = gateway.admin_post(&dismiss, json!({})).await.json(200);
    assert_fields(&dismissed, json!({"status": "granted", "attention": null}));
    assert_eq!(gateway.list("/v1/payments?needs_attention=false").await.len(), 3);
    gateway.admin_get("/v1/payments?needs_attention=1").await.assert_invalid("needs_attention");

    // A refund in dollars cannot be compared with a payment in euros.
    assert_eq!(send(&gateway, &reversal("refund.created", "re", 2, 1, "succeeded")).await, "recorded");
    assert_eq!(gateway.balance(&customer).await, 1600);

    gateway.reconfigure("stripe.livemode = true");
    gateway.restart().await;
    post(&gateway, &signature(SECRET, 0, &test), &test).await.assert_problem(400, "invalid_request");
    gateway.verify().await.success();
}

async fn spent_credits_are_listed_and_a_won_dispute_gives_the_rest_back(store: Store) {
    let receiver = Receiver::start().await;
    let (gateway, _upstream, _) = setup(store, &(receiver.config() + &config())).await;
    let customer = gateway.customer(0).await;
    send(&gateway, &paid(&customer, 1)).await;
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 490));
    let dispute = |kind, status| reversal(kind, "dp", 1, 500, status);
    send(&gateway, &dispute("charge.dispute.created", "warning_needs_response")).await;
    assert_eq!(gateway.balance(&customer).await, 490);

    send(&gateway, &dispute("charge.dispute.updated", "needs_response")).await;
    assert_eq!(gateway.get(&customer, "/").await.status, 402);
    let taken =
        json!({"attention": "already_spent", "reversed": 500, "taken_back": 490, "already_spent": 10});
    assert_fields(&gateway.list("/v1/payments?needs_attention=true").await[0], taken.clone());
    assert_fields(&receiver.wait_for("payment.reversed", 1).await[0], taken);
    assert_fields(&money(&gateway, &customer).await, json!({"earned": 10, "returned": 490, "closing": 0}));

    send(&gateway, &dispute("charge.dispute.closed", "won")).await;
    assert_eq!(send(&gateway, &dispute("charge.dispute.funds_withdrawn", "under_review")).await, "repeated");
    assert_eq!(gateway.balance(&customer).await, 490);
    assert_eq!(column(&gateway.list("/v1/grants?kind=payment").await, "amount"), [490, 500]);
    assert!(gateway.list("/v1/payments?needs_attention=true").await.is_empty());
    assert_eq!(column(&receiver.wait_for("payment.received", 1).await, "booked"), [500]);
    gateway.verify().await.success();
}

async fn a_refund_before_the_assignment_is_taken_back_with_it(store: Store) {
    let (gateway, _upstream, customer) = setup(store, &config()).await;
    let refund = with(reversal("refund.created", "re", 1, 100, "succeeded"), "charge", json!("ch_1"));
    let dispute = with(reversal("charge.dispute.created", "dp", 1, 50, "lost"), "charge", json!("ch_1"));
    send(&gateway, &with(dispute, "payment_intent", Value::Null)).await;
    send(&gateway, &with(paid(&customer, 1), "client_reference_id", Value::Null)).await;
    send(&gateway, &refund).await;
    let assign = format!("/v1/payments/{}/assign", text(&gateway.list("/v1/payments").await[0]["id"]));
    let assigned = gateway.admin_post(&assign, json!({"customer_id": customer.id})).await.json(200);
    assert_fields(&assigned, json!({"booked": 500, "reversed": 150, "taken_back": 150}));
    assert_eq!(gateway.balance(&customer).await, 450);

    let odd = with(refund, "amount", json!(-1));
    post(&gateway, &signature(SECRET, 0, &odd), &odd).await.assert_invalid("data.object.amount");
    gateway.verify().await.success();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn two_nodes_race_on_one_payments_events() {
    let (upstream, database) = (Upstream::start().await, Arc::new(Database::start(Store::Postgres).await));
    let node = || Gateway::builder(&upstream.url).config(&config()).start_on(database.clone());
    let nodes: [Gateway; 2] = tokio::join!(node(), node()).into();
    for number in 0..10 {
        let customer = nodes[0].customer(0).await;
        let mut events = [
            paid(&customer, number),
            reversal("refund.created", "re_a", number, 100, "succeeded"),
            reversal("refund.created", "re_b", number, 300, "pending"),
            reversal("refund.failed", "re_b", number, 300, "failed"),
            reversal("charge.dispute.created", "dp", number, 150, "needs_response"),
        ];
        events.rotate_left(number % 5);
        let sent = events.iter().flat_map(|event| nodes.iter().map(move |node| send(node, event)));
        assert_eq!(join_all(sent).await.iter().filter(|result| *result == "granted").count(), 1);
        let line = &nodes[1].list(&format!("/v1/statements?customer={}", customer.id)).await[0];
        assert_eq!([&line["closing"], &line["money"]["closing"]], [250, 250]);
    }
    nodes[0].verify().await.success();
}
