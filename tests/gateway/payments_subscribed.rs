//! Subscriptions through Stripe Payment Links.

use crate::payments::{send, with};
use crate::payments_reversed::{live, money, reversal};
use crate::support::*;
use crate::webhooks::Receiver;

const CONFIG: &str = r#"
    books.currency = "USD"
    plans = { basic = {}, pro = {}, team = { title = "Team" } }
    [stripe]
    webhook_secret = "whsec_for_tests"
    portal_url = "https://billing.example/p"
    packs = [
        { payment_link_id = "plink_pro", plan = "pro", credits = 500 },
        { payment_link_id = "plink_team", plan = "team", url = "https://buy.example/t" },
    ]
"#;

pub fn session(plan: &str, customer: &str, created: u64) -> Value {
    let session = json!({
        "id": format!("cs_{plan}"), "subscription": format!("sub_{plan}"), "payment_link": format!("plink_{plan}"),
        "client_reference_id": customer, "payment_status": "no_payment_required", "created": created,
    });
    live("checkout.session.completed", session)
}

fn status(plan: &str, status: &str, created: u64) -> Value {
    let mut event =
        live("customer.subscription.updated", json!({"id": format!("sub_{plan}"), "status": status}));
    event["created"] = created.into();
    event
}

/// 2096-10-02T07:06:40Z.
pub const LATER: u64 = 4_000_000_000;

pub fn invoice(plan: &str, number: usize, end: u64, proration: bool) -> Value {
    let line = json!({"type": "subscription", "proration": proration, "period": {"end": end}});
    let invoice = json!({
        "id": format!("in_{number}"), "subscription": format!("sub_{plan}"), "payment_intent": format!("pi_{number}"),
        "amount_paid": 900, "currency": "usd", "lines": {"data": [line]},
    });
    live("invoice.paid", invoice)
}

on_each_store!(
    the_newest_live_subscription_sets_the_plan,
    an_invoice_grants_once_for_each_period,
    assigning_a_session_attaches_its_subscription,
    a_subscription_outlives_its_pack,
    an_older_subscription_gives_its_allowance_in_either_order,
);

async fn the_newest_live_subscription_sets_the_plan(store: Store) {
    let receiver = Receiver::start().await;
    let (gateway, _upstream, customer) = setup(store, &(receiver.config() + CONFIG)).await;
    let account = async || gateway.get(&customer, "/_paystile/v1/account").await.json(200);
    assert_eq!(send(&gateway, &session("team", &customer.id, 20)).await, "recorded");
    send(&gateway, &session("pro", &customer.id, 10)).await;
    let changed = gateway.admin_patch(&customer.path(""), json!({"plan": "basic"})).await.json(200);
    assert_fields(&changed, json!({"plan": "team", "base_plan": "basic", "balance": 100}));
    let shown = account().await;
    assert_eq!(shown["portal_url"], "https://billing.example/p");
    assert_fields(&shown["subscription"], json!({"id": "sub_team", "status": "active"}));
    assert_fields(&shown["buy_links"][0], json!({"label": "Team", "plan": "team", "credits": null}));

    for (event, plan) in [
        (status("team", "past_due", 30), "team"),
        (status("team", "unpaid", 50), "pro"),
        (status("team", "active", 40), "pro"),
        (status("pro", "canceled", 30), "basic"),
        (status("pro", "active", 60), "basic"),
        (status("team", "active", 60), "team"),
        (status("team", "incomplete", 70), "team"),
        (status("team", "paused", 70), "basic"),
    ] {
        send(&gateway, &event).await;
        assert_eq!(account().await["plan"], plan, "{event}");
    }
    assert_fields(&account().await, json!({"base_plan": null, "subscription": null}));
    let changes = receiver.wait_for("subscription.changed", 7).await;
    let ended = changes.iter().find(|change| change["status"] == "canceled").unwrap();
    assert_fields(ended, json!({"customer_id": customer.id, "plan": "pro", "customer_plan": "basic"}));
    gateway.verify().await.success();
}

async fn an_invoice_grants_once_for_each_period(store: Store) {
    let (gateway, _upstream, customer) = setup(store, CONFIG).await;
    send(&gateway, &session("pro", &customer.id, 1)).await;
    for (event, result) in [
        (with(invoice("pro", 1, LATER, false), "amount_paid", json!(0)), "ignored"),
        (invoice("pro", 2, LATER, false), "granted"),
        (invoice("pro", 3, LATER, false), "unmatched"),
        (invoice("pro", 4, LATER + 1, true), "unmatched"),
        (with(invoice("pro", 5, LATER, false), "subscription", Value::Null), "unmatched"),
        (invoice("pro", 6, 1000, false), "unmatched"),
    ] {
        assert_eq!(send(&gateway, &event).await, result, "{event}");
    }
    let grants = gateway.list("/v1/grants?kind=payment").await;
    assert_eq!(column(&grants, "expires_at"), ["2096-10-02T07:06:40.000Z"]);
    let left = gateway.list("/v1/payments?status=unmatched").await;
    assert_eq!(column(&left, "reason"), ["period_over", "no_subscription", "no_new_period", "no_new_period"]);

    for payment in [&left[0], &left[2]] {
        let assign = format!("/v1/payments/{}/assign", text(&payment["id"]));
        gateway.admin_post(&assign, json!({"customer_id": customer.id})).await.json(200);
    }
    assert_eq!(gateway.balance(&customer).await, 1100);
    assert_fields(&money(&gateway, &customer).await, json!({"sold": 2700, "earned": 900, "closing": 1800}));
    gateway.verify().await.success();
}

async fn assigning_a_session_attaches_its_subscription(store: Store) {
    let (gateway, _upstream, customer) = setup(store, CONFIG).await;
    for event in [invoice("team", 1, LATER, false), session("team", "nobody", 1)] {
        assert_eq!(send(&gateway, &event).await, "unmatched");
    }
    let waiting = gateway.list("/v1/payments").await;
    assert_eq!(column(&waiting, "reason"), ["unknown_customer", "unknown_subscription"]);
    let assign = format!("/v1/payments/{}/assign", text(&waiting[0]["id"]));
    gateway
        .admin_post(&assign, json!({"customer_id": customer.id, "credits": 1}))
        .await
        .assert_invalid("credits");
    gateway.admin_post(&assign, json!({"customer_id": customer.id})).await.json(200);
    gateway.admin_post(&assign, json!({"customer_id": customer.id})).await.assert_problem(409, "conflict");
    assert_fields(
        &gateway.admin_get(&customer.path("")).await.json(200),
        json!({"plan": "team", "balance": 100}),
    );
    assert_fields(&money(&gateway, &customer).await, json!({"sold": 900, "earned": 900, "closing": 0}));
    assert!(gateway.list("/v1/payments?needs_attention=true").await.is_empty());

    send(&gateway, &reversal("refund.created", "re", 1, 900, "succeeded")).await;
    assert_eq!(
        column(&gateway.list("/v1/payments?needs_attention=true").await, "attention"),
        ["already_earned"]
    );
    gateway.verify().await.success();
}

async fn a_subscription_outlives_its_pack(store: Store) {
    let (mut gateway, _upstream, customer) = setup(store, CONFIG).await;
    send(&gateway, &session("pro", &customer.id, 1)).await;
    gateway.reconfigure("stripe.packs = []");
    gateway.restart().await;
    assert_eq!(send(&gateway, &invoice("pro", 1, LATER, false)).await, "granted");
    assert_eq!(send(&gateway, &status("pro", "canceled", 2)).await, "recorded");
    let shown = gateway.admin_get(&customer.path("")).await.json(200);
    assert_fields(&shown, json!({"plan": "default", "balance": 600}));
}

async fn an_older_subscription_gives_its_allowance_in_either_order(store: Store) {
    let config = CONFIG.replace(r#"title = "Team""#, "allowance = { credits = 5000, every = 'month' }");
    for order in [[("team", 1), ("pro", 2)], [("pro", 2), ("team", 1)]] {
        let (gateway, _upstream, customer) = setup(store, &config).await;
        for (plan, created) in order {
            send(&gateway, &session(plan, &customer.id, created)).await;
        }
        let shown = gateway.admin_get(&customer.path("")).await.json(200);
        assert_fields(&shown, json!({"plan": "pro", "balance": 5100}));
    }
}

#[tokio::test]
async fn a_pack_with_credits_cannot_name_a_plan_with_an_allowance() {
    let (mut gateway, _upstream, _) = setup(Store::Sqlite, CONFIG).await;
    gateway.reconfigure("plans.pro.allowance = { credits = 1, every = 'month' }");
    run(&mut gateway.command(&["check"])).await.assert_failure(&["stripe.packs[0].credits", "allowance"]);
}
