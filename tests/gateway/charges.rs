//! Charges that the operator makes for work that is measured later.

use crate::pages::Browser;
use crate::support::*;
use crate::usage_reports::summary;

on_each_store!(
    a_charge_is_a_usage_row_and_survives_a_crash,
    a_reference_is_charged_once,
    a_charge_is_paid_whole_or_not_at_all,
    racing_charges_never_overdraw,
    a_charge_leaves_running_calls_what_they_hold,
    a_refunded_charge_is_not_made_again,
    a_reference_outlives_its_row,
);

async fn charge(gateway: &Gateway, customer: &Customer, credits: u64, reference: &str) -> Answer {
    gateway.admin_post(&customer.path("/charges"), json!({"credits": credits, "reference": reference})).await
}

async fn a_charge_is_a_usage_row_and_survives_a_crash(store: Store) {
    let (mut gateway, _upstream, customer) = setup(store, "").await;
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 90));
    let body = json!({"credits": 25, "reference": "job-1", "route": "any", "reason": "Export"});
    let row = gateway.admin_post(&customer.path("/charges"), body.clone()).await.json(201);
    assert_fields(
        &row,
        json!({
            "customer_id": customer.id, "key_id": null, "route": "any", "method": "CHARGE", "status": 200,
            "outcome": "served", "reason": "Export", "idempotency_key": "job-1",
            "price": 25, "charged": 25, "forgiven": 0,
        }),
    );
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 55));
    assert_eq!(charge(&gateway, &customer, 5, "job-2").await.json(201)["route"], "(charge)");

    gateway.restart().await;
    assert_eq!(gateway.admin_post(&customer.path("/charges"), body).await.json(200), row);
    assert_eq!(gateway.get(&customer, "/_paystile/v1/usage?idempotency_key=job-1").await.items(), [row]);
    let by_route = [("(charge)".into(), [1, 0, 5]), ("any".into(), [3, 0, 45])];
    assert_eq!(summary(&gateway, "group_by=route").await, by_route.into());
    let statement = &gateway.list("/v1/statements?from=2001-01-01&to=2998-12-31").await[0];
    assert_fields(statement, json!({"charged": 50, "closing": 50}));
    gateway.verify().await.success();
}

async fn a_reference_is_charged_once(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    let answers = join_all((0..10).map(|_| charge(&gateway, &customer, 60, "job"))).await;
    let (first, repeats): (Vec<_>, Vec<_>) = answers.iter().partition(|answer| answer.status == 201);
    assert_eq!(first.len(), 1);
    for repeat in repeats {
        assert_eq!(repeat.json(200), first[0].json(201));
    }
    charge(&gateway, &customer, 7, "job").await.assert_problem(409, "reference_conflict");
    assert_eq!((gateway.balance(&customer).await, gateway.rows(&customer).await.len()), (40, 1));

    // Neither another customer's reference nor an idempotency key is the same name.
    charge(&gateway, &gateway.customer(60).await, 60, "job").await.json(201);
    let call = gateway.request(&customer, Method::POST, "/").header("Idempotency-Key", "job").fetch().await;
    assert_eq!(call.receipt(), (200, 10, 30));
}

async fn a_charge_is_paid_whole_or_not_at_all(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    let problem = charge(&gateway, &customer, 101, "job").await.assert_problem(402, "insufficient_credits");
    assert_fields(&problem, json!({"price": 101, "balance": 100, "held": 0}));
    assert_eq!((gateway.balance(&customer).await, gateway.rows(&customer).await.len()), (100, 0));

    gateway.grant(&customer, 1).await;
    gateway.admin_patch(&customer.path(""), json!({"status": "suspended"})).await.json(200);
    assert_eq!(charge(&gateway, &customer, 101, "job").await.json(201)["charged"], 101);
    assert_eq!(gateway.balance(&customer).await, 0);
}

async fn racing_charges_never_overdraw(store: Store) {
    let (gateway, _upstream, customer) = setup(store, r#"plans.default.overdraft = "prevent""#).await;
    let charges =
        join_all((0..10).map(async |job| charge(&gateway, &customer, 10, &format!("job-{job}")).await));
    let (charges, calls) = tokio::join!(charges, join_all((0..10).map(|_| gateway.get(&customer, "/"))));
    let paid = charges.iter().chain(&calls).filter(|answer| answer.status != 402).count();
    assert_eq!((paid, gateway.balance(&customer).await), (10, 0));
    assert!(column(&gateway.rows(&customer).await, "forgiven").iter().all(|forgiven| *forgiven == 0));
    gateway.verify().await.success();
}

async fn a_charge_leaves_running_calls_what_they_hold(store: Store) {
    let (gateway, upstream, customer) = setup(store, r#"plans.default.overdraft = "prevent""#).await;
    let gate = Gate::default();
    upstream.once(Reply::ok().behind(&gate));
    let call = tokio::spawn(gateway.get(&customer, "/"));
    upstream.wait_for_hits(1).await;
    let problem = charge(&gateway, &customer, 91, "job").await.assert_problem(402, "insufficient_credits");
    assert_fields(&problem, json!({"balance": 100, "held": 10}));
    charge(&gateway, &customer, 90, "job").await.json(201);
    gate.open();
    assert_eq!(call.await.unwrap().receipt(), (200, 10, 0));

    // The charge holds nothing once it is stored.
    gateway.grant(&customer, 10).await;
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 0));
}

async fn a_refunded_charge_is_not_made_again(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    let path = format!("/v1/usage/{}", text(&charge(&gateway, &customer, 30, "job").await.json(201)["id"]));
    gateway
        .admin_post(&format!("{path}/resolve"), json!({"happened": false}))
        .await
        .assert_problem(409, "conflict");
    gateway.admin_post(&format!("{path}/refund"), json!({})).await.json(201);
    let repeat = charge(&gateway, &customer, 30, "job").await.json(200);
    assert!(repeat["refunded_at"].is_string(), "{repeat}");
    assert_eq!((repeat, gateway.balance(&customer).await), (gateway.admin_get(&path).await.json(200), 100));
    gateway.verify().await.success();
}

async fn a_reference_outlives_its_row(store: Store) {
    let (gateway, _upstream, customer) = setup(store, r#"server.usage_retention = "1s""#).await;
    let row = charge(&gateway, &customer, 30, "job").await.json(201);
    eventually("the row to be deleted", async || gateway.rows(&customer).await.is_empty()).await;
    assert_eq!(charge(&gateway, &customer, 30, "job").await.json(200), row);
    assert_eq!(gateway.balance(&customer).await, 70);
    gateway.verify().await.success();
}

#[tokio::test]
async fn a_plan_that_is_not_enforced_pays_nothing() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "plans.default.enforce = false").await;
    let row = charge(&gateway, &customer, 500, "job").await.json(201);
    assert_fields(&row, json!({"price": 500, "charged": 0, "reason": "not_enforced"}));
    assert_eq!(charge(&gateway, &customer, 500, "job").await.json(200), row);
    assert_eq!(gateway.balance(&customer).await, 100);
}

#[tokio::test]
async fn a_bad_charge_names_its_field_and_changes_nothing() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    for (field, value) in [
        ("credits", json!(0)),
        ("credits", json!(-1)),
        ("credits", json!(0.5)),
        ("reference", json!(null)),
        ("reference", json!(" ")),
        ("reference", json!("a".repeat(256))),
        ("route", json!("unknown")),
        ("reason", json!("a\0b")),
        ("amount", json!(1)),
    ] {
        let mut body = json!({"credits": 1, "reference": "job"});
        body[field] = value;
        gateway.admin_post(&customer.path("/charges"), body).await.assert_invalid(field);
    }
    assert_eq!((gateway.balance(&customer).await, gateway.rows(&customer).await.len()), (100, 0));
}

#[tokio::test]
async fn a_charge_from_the_command_line_is_explained_on_the_portal() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let command =
        ["usage", "charge", &customer.id, "40", "--reference", "job", "--reason", "<b>Export", "--json"];
    let row = gateway.cli(&command).await.json();
    assert_eq!(gateway.cli(&command).await.json(), row);
    assert_eq!(gateway.balance(&customer).await, 60);
    let too_much = gateway.cli(&["usage", "charge", &customer.id, "61", "--reference", "next"]).await;
    too_much.assert_failure(&["insufficient_credits"]);

    let page =
        Browser::portal(&gateway, &customer.key).await.get(&format!("usage/{}", text(&row["id"]))).await;
    assert!(
        page.text().contains("measured after its call") && page.text().contains("&lt;b&gt;Export"),
        "{page:?}"
    );
}
