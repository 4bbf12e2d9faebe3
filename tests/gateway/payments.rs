//! Top-ups through Stripe Payment Links.

pub use crate::support::stripe::signature;
use crate::support::*;

pub const SECRET: &str = "whsec_for_tests";
pub const STRIPE: &str = r#"
    [stripe]
    webhook_secret = "whsec_for_tests"
    packs = [{ payment_link_id = "plink_1", url = "https://buy.example/a?locale=ko", credits = 500, label = "$5" }]
"#;

pub fn event(session: &str, customer: &str) -> Value {
    json!({"type": "checkout.session.completed", "data": {"object": {
        "id": session, "client_reference_id": customer, "payment_link": "plink_1", "payment_status": "paid",
        "payment_intent": "pi_1", "amount_total": 500, "currency": "usd",
        "customer_details": {"email": "payer@example.com"},
    }}})
}

pub fn with(mut event: Value, field: &str, value: Value) -> Value {
    event["data"]["object"][field] = value;
    event
}

pub async fn post(gateway: &Gateway, signature: &str, event: &Value) -> Answer {
    let request = gateway.anonymous(Method::POST, "/_paystile/stripe").header("stripe-signature", signature);
    request.body(event.to_string()).fetch().await
}

pub async fn send(gateway: &Gateway, event: &Value) -> String {
    text(&post(gateway, &signature(SECRET, 0, event), event).await.json(200)["result"])
}

on_each_store!(
    a_session_is_granted_once_however_often_it_comes,
    an_unmatched_payment_is_kept_and_assigned_once,
    a_payment_that_cannot_be_granted_says_why,
    an_event_that_does_not_say_what_was_paid_is_refused,
    a_session_that_needed_no_payment_is_left_to_the_operator,
);

async fn a_session_is_granted_once_however_often_it_comes(store: Store) {
    let (mut gateway, upstream, customer) = setup(store, STRIPE).await;
    let mut paid = event("cs_1", &customer.id);
    let mut results = join_all((0..5).map(|_| send(&gateway, &paid))).await;
    results.sort();
    assert_eq!(results, ["granted", "repeated", "repeated", "repeated", "repeated"]);

    gateway.restart().await;
    paid["type"] = "checkout.session.async_payment_succeeded".into();
    assert_eq!(send(&gateway, &paid).await, "repeated");
    assert_eq!(upstream.hits(), 0);
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 590));
    let grants = gateway.list("/v1/grants?kind=payment").await;
    assert_eq!(column(&grants, "reference"), ["cs_1"]);
    let payments = gateway.list(&format!("/v1/payments?customer={}", customer.id)).await;
    assert_eq!(column(&payments, "grant_id"), column(&grants, "id"));
    assert_fields(
        &payments[0],
        json!({"status": "granted", "credits": 500, "amount": 500, "payment_intent_id": "pi_1"}),
    );
    gateway.verify().await.success();
}

#[tokio::test]
async fn an_event_needs_a_fresh_signature_of_its_own_body() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, STRIPE).await;
    let paid = event("cs_1", &customer.id);
    for wrong in [
        signature("whsec_other", 0, &paid),
        signature(SECRET, 0, &event("cs_2", &customer.id)),
        signature(SECRET, 600, &paid),
        signature(SECRET, -600, &paid),
        signature(SECRET, 0, &paid).replace("v1=", "v0="),
        format!("t={},v1=", i64::MIN),
        String::new(),
    ] {
        post(&gateway, &wrong, &paid).await.assert_problem(400, "invalid_request");
    }
    assert_eq!(gateway.balance(&customer).await, 100);
    assert!(gateway.list("/v1/payments").await.is_empty());
    assert_eq!(gateway.metric("paystile_stripe_events_total", &[("result", "refused")]).await, 7);

    let among_several = signature(SECRET, 0, &paid).replace("v1=", &format!("v1={},v1=", "0".repeat(64)));
    assert_eq!(post(&gateway, &among_several, &paid).await.json(200)["result"], "granted");
}

#[tokio::test]
async fn with_no_secret_configured_every_event_is_refused() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    let paid = event("cs_1", &customer.id);
    post(&gateway, &signature("", 0, &paid), &paid).await.assert_problem(404, "not_found");
    assert_eq!((gateway.balance(&customer).await, upstream.hits()), (100, 0));
}

#[tokio::test]
async fn a_delayed_payment_is_granted_when_the_money_comes() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, STRIPE).await;
    let mut paid = event("cs_1", &customer.id);
    let unpaid = with(paid.clone(), "payment_status", json!("unpaid"));
    assert_eq!(send(&gateway, &unpaid).await, "ignored");
    paid["type"] = "checkout.session.expired".into();
    assert_eq!(send(&gateway, &paid).await, "ignored");
    assert_eq!(gateway.balance(&customer).await, 100);

    paid["type"] = "checkout.session.async_payment_succeeded".into();
    assert_eq!(send(&gateway, &paid).await, "granted");
    assert_eq!(send(&gateway, &unpaid).await, "ignored");
    assert_eq!(gateway.balance(&customer).await, 600);
}

async fn an_unmatched_payment_is_kept_and_assigned_once(store: Store) {
    let (gateway, _upstream, one) = setup(store, STRIPE).await;
    let other = gateway.customer(100).await;
    let paid = with(event("cs_1", ""), "client_reference_id", Value::Null);
    assert_eq!(send(&gateway, &paid).await, "unmatched");
    let unmatched = gateway.list("/v1/payments?status=unmatched").await;
    assert_fields(&unmatched[0], json!({"customer_id": null, "credits": 500, "email": "payer@example.com"}));

    let path = format!("/v1/payments/{}", text(&unmatched[0]["id"]));
    let assign =
        async |id: &str| gateway.admin_post(&format!("{path}/assign"), json!({"customer_id": id})).await;
    assign("nobody").await.assert_invalid("customer_id");
    assign("cus_0000000000000001").await.assert_invalid("customer_id");
    let answers = join_all([&one, &other, &one, &other].map(|customer| assign(&customer.id))).await;
    let mut statuses: Vec<_> = answers.iter().map(|answer| answer.status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 409, 409, 409]);

    assert_eq!(send(&gateway, &paid).await, "repeated");
    gateway.admin_post(&format!("{path}/dismiss"), json!({})).await.assert_problem(409, "conflict");
    assert_eq!(gateway.balance(&one).await + gateway.balance(&other).await, 700);
    assert!(gateway.list("/v1/payments?status=unmatched").await.is_empty());
    gateway.verify().await.success();
}

async fn a_payment_that_cannot_be_granted_says_why(store: Store) {
    let (gateway, _upstream, customer) = setup(store, STRIPE).await;
    let full = gateway.customer((1 << 53) - 1).await;
    for paid in [
        with(event("cs_1", &customer.id), "payment_link", json!("plink_other")),
        event("cs_2", "cus_0000000000000001"),
        with(event("cs_3", "odd\0text"), "amount_total", json!("5")),
        event("cs_4", &full.id),
    ] {
        assert_eq!(send(&gateway, &paid).await, "unmatched");
    }
    let payments = gateway.pages("/v1/payments", 3).await.concat();
    assert_eq!(
        column(&payments, "reason"),
        ["balance_full", "unknown_customer", "unknown_customer", "unknown_pack"]
    );

    let id = text(&payments[3]["id"]);
    assert_eq!(gateway.cli(&["payment", "dismiss", &id, "--json"]).await.json()["status"], "dismissed");
    let listed = gateway.cli(&["payment", "list", "--status", "unmatched"]).await.success();
    assert!(
        listed.contains("balance_full") && listed.contains(" 5.00 ") && !listed.contains(&id),
        "{listed}"
    );
    assert_eq!(gateway.cli(&["payment", "list", "--json"]).await.json()["items"][0]["amount"], 500);
    gateway.cli(&["payment", "assign", &id, &customer.id]).await.assert_failure(&["credits", "no pack"]);
    gateway.cli(&["payment", "assign", &id, &customer.id, "--credits", "7"]).await.success();
    assert_eq!(gateway.balance(&customer).await, 107);
}

#[tokio::test]
async fn customers_are_given_links_that_name_them() {
    let (mut gateway, _upstream, _) = setup(Store::Sqlite, STRIPE).await;
    let customer = gateway.customer(0).await;
    let url = format!("https://buy.example/a?locale=ko&client_reference_id={}", customer.id);
    let account = gateway.get(&customer, "/_paystile/v1/account").await.json(200);
    assert_eq!(account["buy_links"], json!([{"label": "$5", "credits": 500, "url": url}]));
    assert_eq!(gateway.get(&customer, "/").await.json(402)["top_up_url"], url);

    gateway.reconfigure(
        r#"stripe.packs = [
            { payment_link_id = "plink_1", credits = 1 },
            { payment_link_id = "plink_2", credits = 2, url = "https://buy.example/b" },
            { payment_link_id = "plink_3", credits = 3, url = "https://buy.example/c" },
        ]"#,
    );
    gateway.restart().await;
    let account = gateway.get(&customer, "/_paystile/v1/account").await.json(200);
    assert_eq!(column(account["buy_links"].as_array().unwrap(), "label"), ["2 credits", "3 credits"]);
    let portal = format!("http://{}/_paystile/", gateway.listen);
    assert_eq!(gateway.get(&customer, "/").await.json(402)["top_up_url"], portal);
}

async fn an_event_that_does_not_say_what_was_paid_is_refused(store: Store) {
    let (gateway, _upstream, customer) = setup(store, STRIPE).await;
    let thin = json!({"type": "v1.checkout.session.completed", "related_object": {"id": "cs_1"}});
    let problem =
        post(&gateway, &signature(SECRET, 0, &thin), &thin).await.assert_problem(400, "invalid_request");
    assert!(text(&problem["detail"]).contains("snapshot events"), "{problem}");

    let odd = with(event("cs_1", &customer.id), "payment_status", Value::Null);
    post(&gateway, &signature(SECRET, 0, &odd), &odd).await.assert_invalid("data.object.payment_status");
}

async fn a_session_that_needed_no_payment_is_left_to_the_operator(store: Store) {
    let (gateway, _upstream, customer) = setup(store, STRIPE).await;
    let gift = with(event("cs_1", &customer.id), "payment_status", json!("no_payment_required"));
    assert_eq!([send(&gateway, &gift).await, send(&gateway, &gift).await], ["unmatched", "repeated"]);
    let kept = gateway.list("/v1/payments?status=unmatched").await;
    assert_fields(
        &kept[0],
        json!({"reason": "no_payment_required", "customer_id": customer.id, "credits": 500}),
    );
    assert_eq!(gateway.balance(&customer).await, 100);

    let assign = format!("/v1/payments/{}/assign", text(&kept[0]["id"]));
    gateway.admin_post(&assign, json!({"customer_id": customer.id})).await.json(200);
    assert_eq!(gateway.balance(&customer).await, 600);
}
