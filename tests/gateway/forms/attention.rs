//! What waits under Needs attention, and dealing with it.

use super::*;
use crate::payments::{STRIPE, event, send, with};
use crate::webhooks::webhooks;

on_each_store!(
    the_menu_counts_what_waits,
    a_payment_is_assigned_from_a_form_that_is_filled_in,
    all_failed_webhooks_are_sent_again_at_once,
);

/// As after the last try.
const GIVE_UP: &str = "UPDATE outbox SET due_at = NULL, failures = 12";

async fn assert_waiting(console: &Reader, count: &str) {
    for path in ["", "customers", "attention"] {
        let page = console.open(path).await;
        assert!(page.link(format!("Needs attention {count}").trim()).is_some(), "{count}: {}", page.words());
    }
}

/// A gateway whose receiver has refused `count` webhooks for the last time, and now takes them.
async fn with_failed_webhooks(store: Store, count: usize) -> (Gateway, Upstream) {
    let receiver = Upstream::start().await;
    receiver.always(Reply::status(500));
    let config = webhooks(&[("ops", &receiver.url)]);
    let mut gateway = Gateway::builder(&receiver.url).store(store).config(&config).start().await;
    let customer = gateway.admin_post("/v1/customers", json!({"name": "Acme"})).await.json(201);
    while gateway.database.count("outbox").await < count as i64 {
        let grants = format!("/v1/customers/{}/grants", text(&customer["id"]));
        gateway.admin_post(&grants, json!({"credits": 1})).await.json(201);
    }
    eventually("each to fail", async || gateway.database.count("outbox WHERE last_error IS NULL").await == 0)
        .await;
    gateway.stop().await;
    gateway.database.execute(GIVE_UP).await;
    receiver.always(Reply::ok());
    gateway.restart().await;
    (gateway, receiver)
}

async fn wait_until_delivered(gateway: &Gateway) {
    eventually("an empty outbox", async || gateway.database.count("outbox").await == 0).await;
}

async fn the_menu_counts_what_waits(store: Store) {
    let (gateway, upstream, customer) = setup(store, STRIPE).await;
    let console = Reader::console(&gateway).await;
    send(&gateway, &event("cs_granted", &customer.id)).await;
    assert_waiting(&console, "").await;
    upstream.once(Reply::status(502));
    keyed_call(&gateway, &customer, "door-1").await;
    assert_waiting(&console, "1").await;
    send(&gateway, &with(event("cs_1", "nobody"), "payment_intent", json!("pi_2"))).await;
    assert_waiting(&console, "2").await;

    console.confirm(&console.open("attention").await.button("Dismiss")).await;
    assert_waiting(&console, "1").await;
    console.confirm(&console.open("attention").await.button("It did not")).await;
    assert_waiting(&console, "").await;
    for number in 0..101 {
        let paid = event(&format!("cs_many_{number}"), "nobody");
        send(&gateway, &with(paid, "payment_intent", json!(format!("pi_many_{number}")))).await;
    }
    assert_waiting(&console, "99+").await;
}

#[tokio::test]
async fn a_settled_call_tells_what_the_caller_got_and_who_settled_it() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    let (console, portal) = (Reader::console(&gateway).await, Reader::portal(&gateway, &customer.key).await);
    for (button, result) in [
        ("It happened", "It did, and the account was charged 10."),
        ("It did not", "It did not, so it is free."),
    ] {
        for (reply, status) in [(Reply::status(504), 504), (Reply::reset(), 502)] {
            upstream.once(reply);
            let call = keyed_call(&gateway, &customer, &format!("{status}-{}", button.len())).await;
            let address = format!("usage/{}", call.transaction_id());
            let settled = console.confirm(&console.open(&address).await.button(button)).await;
            let of_customer = portal.open(&address).await;
            for page in [&settled, &of_customer] {
                page.assert_shows(
                    200,
                    &[&format!("The caller got {status}"), result, "An operator settled this on"],
                );
                page.assert_lacks(&["answered 200", "Status 200", "did not answer in time"]);
            }
            settled.assert_shows(200, &["(root)"]);
            of_customer.assert_lacks(&["root"]);
        }
    }
    assert_eq!(gateway.balance(&customer).await, 80);
}

async fn a_payment_is_assigned_from_a_form_that_is_filled_in(store: Store) {
    let (gateway, _upstream, _) = setup(store, STRIPE).await;
    let payer = gateway.customer_from(json!({"name": "Hanbit", "email": "payer@example.com"})).await;
    send(&gateway, &event("cs_1", "nobody")).await;
    let console = Reader::console(&gateway).await;
    let dismissed = console.confirm(&console.open("attention").await.button("Dismiss")).await;
    dismissed.assert_shows(200, &["Every payment has found its customer."]);

    let list = console.open(&dismissed.link("Payments").unwrap()).await;
    list.assert_shows(200, &["payer@example.com 5.00 USD Dismissed"]);
    let payment = console.open(&list.link("Assign").unwrap()).await;
    payment.assert_shows(200, &["5.00 USD", "payer@example.com", "cs_1", "It names no customer."]);
    let form = payment.button("Assign");
    assert!(form.value("customer_id").starts_with("Hanbit"), "{:?}", form.fields);
    assert_eq!(
        console.send(&form).await.notice().unwrap(),
        "The payment of 5.00 USD was assigned to “Hanbit”."
    );
    assert_eq!(gateway.balance(&payer).await, 500);
    console.open("payments").await.assert_shows(200, &["Hanbit 5.00 USD Granted"]);
}

#[tokio::test]
async fn a_webhook_that_has_arrived_meanwhile_is_called_delivered() {
    let (gateway, receiver) = with_failed_webhooks(Store::Sqlite, 1).await;
    let (console, hits) = (Reader::console(&gateway).await, receiver.hits());
    let (one_tab, other_tab) = (console.open("attention").await, console.open("attention").await);
    one_tab.assert_shows(200, &["Tries", "Failed 12"]);
    console.send(&one_tab.button("Send again")).await.assert_shows(200, &["was queued to be sent again"]);
    wait_until_delivered(&gateway).await;
    console
        .send(&other_tab.button("Send again"))
        .await
        .assert_shows(200, &["That webhook has been delivered"]);
    assert_eq!(receiver.hits(), hits + 1);
}

async fn all_failed_webhooks_are_sent_again_at_once(store: Store) {
    // More than the page lists.
    let (gateway, receiver) = with_failed_webhooks(store, 30).await;
    let (console, hits) = (Reader::console(&gateway).await, receiver.hits());
    assert_waiting(&console, "30").await;
    let form = console.open("attention").await.button("Send all again");
    assert_eq!(console.send(&form).await.notice().unwrap(), "Webhooks queued to be sent again: 30.");
    wait_until_delivered(&gateway).await;
    console.send(&form).await.assert_shows(200, &[SENT_BEFORE, "Every webhook has been delivered."]);
    assert_waiting(&console, "").await;
    assert_eq!(
        (receiver.hits(), gateway.list("/v1/audit?action=delivery.resend").await.len()),
        (hits + 30, 1)
    );
}
