//! What an erasure does to the account and the figures, and what can follow it.

use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::pages::Browser;
use crate::payments::{STRIPE, event, send, with};
use crate::payments_reversed::{live, reversal};

on_each_store!(
    a_customer_who_owes_is_not_erased,
    keys_and_sessions_end_and_nothing_can_be_added,
    the_figures_stay_and_what_is_left_expires,
    the_statements_of_all_customers_include_an_erased_one,
    a_bulk_refund_is_erased_unless_it_is_about_others_too,
    no_allowance_comes_later,
    a_call_that_runs_during_an_erasure_that_is_cut_short_ends_free,
    later_events_from_stripe_grant_nothing,
);

async fn a_customer_who_owes_is_not_erased(store: Store) {
    let (gateway, _upstream, _) = setup(store, "").await;
    let customer = gateway.customer_from(json!({"name": "Initech", "credit_limit": 50})).await;
    gateway.get(&customer, "/").await;
    gateway.grant(&customer, 30).await;
    let before = gateway.admin_get(&customer.path("")).await.json(200);
    gateway.admin_delete(&customer.path("")).await.assert_problem(409, "conflict");
    assert_eq!(gateway.admin_get(&customer.path("")).await.json(200), before);
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 20));

    gateway
        .admin_post(&customer.path("/repayments"), json!({"credits": 10, "reference": "r"}))
        .await
        .json(201);
    erase(&gateway, &customer).await;
    gateway.verify().await.success();
}

async fn keys_and_sessions_end_and_nothing_can_be_added(store: Store) {
    let (gateway, upstream, kept) = setup(store, "").await;
    let details = json!({"name": "Initech", "email": "owner@example.com", "external_id": "x", "credits": 50});
    let customer = gateway.customer_from(details.clone()).await;
    let (portal, call) = (Browser::portal(&gateway, &customer.key).await, gateway.get(&customer, "/").await);
    let link = gateway.admin_post(&customer.path("/sign-in-links"), json!({})).await.json(201);
    assert_eq!(portal.get("keys").await.status, 200);

    erase(&gateway, &customer).await;
    assert_eq!((gateway.get(&customer, "/").await.status, upstream.hits()), (401, 1));
    assert_eq!(portal.get("keys").await.status, 303);
    let form = text(&link["url"]).split_once('?').unwrap().1.to_owned();
    assert_eq!(gateway.anonymous(Method::POST, "/_paystile/sign-in").body(form).fetch().await.status, 401);

    erase(&gateway, &customer).await;
    let rows = gateway.list("/v1/audit").await;
    for answer in [
        gateway.admin_get(&customer.path("")).await,
        gateway.admin_patch(&customer.path(""), json!({"name": "Back", "status": "active"})).await,
        gateway.admin_post(&customer.path("/keys"), json!({})).await,
        gateway.admin_post(&customer.path("/grants"), json!({"credits": 5})).await,
        gateway.admin_post(&customer.path("/charges"), json!({"credits": 5, "reference": "c"})).await,
        gateway.admin_post(&customer.path("/sign-in-links"), json!({})).await,
        gateway.admin_post(&format!("/v1/usage/{}/refund", call.transaction_id()), json!({})).await,
    ] {
        answer.assert_problem(404, "not_found");
    }
    assert_eq!(gateway.list("/v1/audit").await, rows);
    assert_eq!(column(&rows[..2], "action"), ["customer.erase", "sign_in_link.create"]);
    assert_fields(&rows[1], json!({"customer_id": customer.id, "details": {}}));
    assert_eq!(rows[1]["actor"]["name"], "root");

    let bulk = json!({"filter": {"from": "2020-01-01", "to": FAR_FUTURE}, "reference": "b"});
    assert_eq!(gateway.admin_post("/v1/refunds", bulk).await.json(200)["credits"], 0);
    assert_eq!(column(&gateway.list("/v1/customers").await, "id"), [kept.id]);
    // Its address and external id are free again.
    assert_ne!(gateway.customer_from(details).await.id, customer.id);
    gateway.verify().await.success();
}

async fn the_figures_stay_and_what_is_left_expires(store: Store) {
    let (gateway, _upstream, _) = setup(store, "books.currency = 'USD'").await;
    let customer = gateway.customer_from(json!({"name": "Initech", "credit_limit": 50})).await;
    let post = async |rest, body| gateway.admin_post(&customer.path(rest), body).await.json(201);
    gateway.get(&customer, "/").await;
    for reference in ["first", "second"] {
        post("/repayments", json!({"credits": 5, "amount": 7, "reference": reference})).await;
    }
    post("/grants", json!({"credits": 100, "amount": 1000})).await;
    post("/charges", json!({"credits": 25, "reference": "c"})).await;
    let refund = format!("/v1/usage/{}/refund", gateway.get(&customer, "/").await.transaction_id());
    gateway.admin_post(&refund, json!({"credits": 4})).await.json(201);

    let figures = async || {
        let period = "from=2020-01-01&to=2999-01-01";
        let line = gateway.list(&format!("/v1/statements?{period}&customer={}", customer.id)).await.remove(0);
        (line, gateway.admin_get("/v1/usage/summary?group_by=route").await.json(200))
    };
    let ((mut line, summary), verified) = (figures().await, gateway.verify().await.success());
    assert_fields(&line, json!({"closing": 69, "expired": 0, "borrowed": 10, "repaid": 10}));
    assert_fields(&line["money"], json!({"closing": 650, "expired": 0}));
    erase(&gateway, &customer).await;

    (line["closing"], line["expired"], line["name"]) = (json!(0), json!(69), json!(customer.id));
    (line["money"]["closing"], line["money"]["expired"]) = (json!(0), json!(650));
    assert_eq!(figures().await, (line, summary));
    assert_eq!(gateway.verify().await.success(), verified);
}

async fn the_statements_of_all_customers_include_an_erased_one(store: Store) {
    let (gateway, _upstream, kept) = setup(store, "").await;
    let customer = gateway.customer(50).await;
    assert_eq!(gateway.get(&customer, "/").await.status, 200);
    erase(&gateway, &customer).await;

    let lines = gateway.pages("/v1/statements?from=2020-01-01&to=2999-01-01", 1).await.concat();
    assert_eq!(column(&lines, "customer_id"), [customer.id.as_str(), kept.id.as_str()]);
    assert_fields(&lines[0], json!({"name": customer.id, "expired": 40, "closing": 0}));
}

async fn a_bulk_refund_is_erased_unless_it_is_about_others_too(store: Store) {
    let (gateway, _upstream, kept) = setup(store, "").await;
    let customer = gateway.customer(100).await;
    let both = [&customer, &kept];
    let refunds = [
        ("refund-of-one", &both[..1], json!({})),
        (
            "refund-by-idempotency-key",
            &both[..],
            json!({"idempotency_key": "key-of-refund-by-idempotency-key"}),
        ),
        ("refund-of-both", &both[..], json!({})),
        ("refund-of-the-other", &both[1..], json!({})),
    ];
    for (reference, callers, mut filter) in refunds.clone() {
        for caller in callers {
            let call = gateway
                .request(caller, Method::POST, "/")
                .header("Idempotency-Key", format!("key-of-{reference}"));
            assert_eq!(call.fetch().await.status, 200);
        }
        (filter["from"], filter["to"]) = (json!("2020-01-01"), json!(FAR_FUTURE));
        let done = gateway
            .admin_post(
                "/v1/refunds",
                json!({"filter": filter, "reference": reference, "reason": format!("why-{reference}")}),
            )
            .await;
        assert_eq!(done.json(200)["calls"], callers.len(), "{reference}");
    }

    let stored_in = async |table: &str| {
        let rows = gateway.database.dump().await[table].concat();
        (refunds.each_ref().map(|refund| rows.contains(refund.0)), rows.contains("key-of-"))
    };
    for (table, has_filter) in [("bulk_refunds", true), ("bulk_refund_shares", false), ("audit", true)] {
        assert_eq!(stored_in(table).await, ([true; 4], has_filter), "{table}");
    }
    erase(&gateway, &customer).await;
    assert_eq!(stored_in("audit").await, ([false, false, true, true], false));
    for table in ["bulk_refunds", "bulk_refund_shares"] {
        assert_eq!(stored_in(table).await, ([false, true, true, true], false), "{table}");
    }

    let reasons = column(&gateway.grants(&kept).await, "reason");
    assert_eq!(reasons[..3], [json!("why-refund-of-the-other"), json!("why-refund-of-both"), Value::Null]);

    // The other customer's grant has that reference, so a second refund could not be given under it.
    assert_eq!(gateway.get(&kept, "/").await.status, 200);
    let mut again = json!({"filter": {"from": "2020-01-01", "to": FAR_FUTURE}, "reference": refunds[1].0});
    gateway.admin_post("/v1/refunds", again.clone()).await.assert_problem(409, "reference_conflict");
    again["reference"] = refunds[0].0.into();
    assert_eq!(gateway.admin_post("/v1/refunds", again).await.json(200)["calls"], 1);
    assert_eq!(gateway.balance(&kept).await, 100);
    gateway.verify().await.success();
}

async fn a_call_that_runs_during_an_erasure_that_is_cut_short_ends_free(store: Store) {
    let (mut gateway, upstream, customer) = setup(store, "server.node_lease = '1s'").await;
    upstream.once(Reply::silence());
    let call = gateway.request(&customer, Method::POST, "/").header("Idempotency-Key", "running");
    tokio::spawn(call.header("traceparent", format!("00-{0}{0}-{0}-00", "0123456789abcdef")).send());
    upstream.wait_for_hits(1).await;
    gateway.database.refuse("DELETE", "claims").await;
    assert!(gateway.admin_delete(&customer.path("")).await.status >= 500);
    gateway.kill().await;
    gateway.database.allow("claims").await;

    gateway.restart().await;
    eventually("the call to be closed", async || !gateway.rows(&customer).await.is_empty()).await;
    erase(&gateway, &customer).await;
    let erased = json!({"outcome": "interrupted", "charged": 0, "path": "", "trace_id": null});
    assert_fields(&gateway.final_row(&customer).await, erased);
    assert_eq!(gateway.database.count("claims").await, 0);
    gateway.verify().await.success();
}

async fn no_allowance_comes_later(store: Store) {
    let (mut gateway, _upstream, kept) =
        setup(store, "plans.default.allowance = { credits = 70, every = 'day' }").await;
    let customer = gateway.customer(0).await;
    erase(&gateway, &customer).await;
    let (of_erased, of_kept) = (gateway.grants(&customer).await, gateway.grants(&kept).await);
    assert_fields(&of_erased[0], json!({"kind": "allowance", "remaining": 0}));

    gateway.kill().await;
    let later = (Timestamp::now() + SignedDuration::from_hours(48)).as_millisecond();
    gateway.database.execute(&format!("UPDATE meta SET time_reached = {later}")).await;
    gateway.restart().await;
    assert_eq!(gateway.get(&kept, "/").await.receipt(), (200, 10, 160));
    assert_eq!(gateway.grants(&kept).await.len(), of_kept.len() + 1);
    // A statement and a repeated erasure each bring an account up to date.
    gateway.list("/v1/statements").await;
    erase(&gateway, &customer).await;
    assert_eq!(gateway.grants(&customer).await, of_erased);
    gateway.verify().await.success();
}

async fn later_events_from_stripe_grant_nothing(store: Store) {
    let packs = "books.currency = 'USD'\nplans.pro = {}\nstripe.packs = [
        { payment_link_id = 'plink_1', credits = 500 }, { payment_link_id = 'plink_pro', plan = 'pro', credits = 9 },
    ]";
    let upstream = Upstream::start().await;
    let gateway = Gateway::builder(&upstream.url).store(store).config(STRIPE).config(packs).start().await;
    let customer = gateway.customer(0).await;
    let paid =
        |session| live("checkout.session.completed", event(session, &customer.id)["data"]["object"].clone());
    let subscribed = |session, id| {
        with(with(paid(session), "payment_link", json!("plink_pro")), "subscription", Value::from(id))
    };
    assert_eq!(send(&gateway, &paid("cs_1")).await, "granted");
    assert_eq!(send(&gateway, &subscribed("cs_2", "sub_1")).await, "recorded");
    assert_eq!(
        send(&gateway, &reversal("charge.dispute.created", "dp", 1, 100, "needs_response")).await,
        "recorded"
    );
    erase(&gateway, &customer).await;
    let grants = gateway.grants(&customer).await;

    let line = json!({"type": "subscription", "proration": false, "period": {"end": 4_000_000_000_u64}});
    let invoice = json!({"id": "in_1", "subscription": "sub_1", "amount_paid": 900, "currency": "usd",
        "customer_email": "payer@example.com", "lines": {"data": [line]}});
    for (event, result) in [
        (paid("cs_1"), "repeated"),
        (reversal("charge.dispute.closed", "dp", 1, 100, "won"), "recorded"),
        (reversal("refund.created", "re", 1, 200, "succeeded"), "recorded"),
        (live("customer.subscription.updated", json!({"id": "sub_1", "status": "past_due"})), "recorded"),
        (live("invoice.paid", invoice), "unmatched"),
        (subscribed("cs_3", "sub_2"), "unmatched"),
        (with(paid("cs_4"), "payment_intent", json!("pi_4")), "unmatched"),
    ] {
        assert_eq!(send(&gateway, &event).await, result, "{event}");
        let remaining = column(&gateway.grants(&customer).await, "remaining");
        assert!(
            remaining.len() >= grants.len() && remaining.iter().all(|left| left == 0),
            "{event}: {remaining:?}"
        );
    }
    let payments = gateway.list("/v1/payments").await;
    let invoice = payments.iter().find(|payment| payment["session_id"] == "in_1").unwrap();
    assert_fields(invoice, json!({"status": "unmatched", "reason": "erased_customer", "amount": 900}));
    assert_eq!(column(&payments, "email"), vec![Value::Null; payments.len()]);
    let assign = format!("/v1/payments/{}/assign", text(&payments[0]["id"]));
    gateway.admin_post(&assign, json!({"customer_id": customer.id})).await.assert_invalid("customer_id");
    assert_fields(payments.last().unwrap(), json!({"session_id": "cs_1", "email": null, "amount": 500}));
    gateway.admin_get(&customer.path("")).await.assert_problem(404, "not_found");
    gateway.verify().await.success();
}

#[tokio::test]
async fn the_command_erases_only_when_told_yes() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let refused = gateway.cli(&["customer", "erase", &customer.id]).await;
    assert!(refused.code != Some(0) && refused.stderr.contains("--yes"), "{refused:?}");
    assert_eq!(gateway.balance(&customer).await, 100);

    gateway.cli(&["customer", "erase", &customer.id, "--yes"]).await.success();
    gateway.admin_get(&customer.path("")).await.assert_problem(404, "not_found");
    let missing = gateway.cli(&["customer", "erase", "cus_0000000000000001", "--yes"]).await;
    missing.assert_failure(&["no such customer"]);
}
