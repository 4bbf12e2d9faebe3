//! The admin API refuses bad input, names the field, and changes nothing.

use crate::support::*;

on_each_store!(
    bad_bodies_name_their_field,
    bad_queries_name_their_field,
    unknown_ids_get_404,
    the_ends_of_the_calendar_are_dates_like_any_other
);

const UNKNOWN_ID: &str = "01900000-0000-7000-8000-000000000000";

async fn everything(gateway: &Gateway, customer: &Customer) -> Vec<Vec<Value>> {
    join_all(["/v1/customers", "/v1/grants", &customer.path("/keys")].map(|path| gateway.list(path))).await
}

async fn bad_bodies_name_their_field(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    let before = everything(&gateway, &customer).await;
    let (grants, keys) = (customer.path("/grants"), customer.path("/keys"));

    for credits in [json!(0.3), json!(-1), json!("5"), json!(1e30), json!(1_u64 << 53), json!([5])] {
        gateway.admin_post(&grants, json!({"credits": credits})).await.assert_invalid("credits");
        gateway
            .admin_post("/v1/customers", json!({"name": "A", "credits": credits}))
            .await
            .assert_invalid("credits");
    }
    for (field, value) in [
        ("name", json!("")),
        ("name", json!("  ")),
        ("name", json!(7)),
        ("name", json!("a\0b")),
        ("name", json!("a".repeat(10_000))),
        ("email", json!("no-at-sign")),
        ("email", json!("a\0@example.com")),
        ("external_id", json!("a\r\nX-Paystile-Plan: pro")),
        ("plan", json!("unknown")),
        ("invite_code", json!("12")),
        ("status", json!("gone")),
        ("emial", json!("a@example.com")),
    ] {
        let mut body = json!({"name": "Changed"});
        body[field] = value;
        gateway.admin_post("/v1/customers", body.clone()).await.assert_invalid(field);
        gateway.admin_patch(&customer.path(""), body).await.assert_invalid(field);
    }
    for (path, body, field) in [
        ("/v1/customers", json!({}), "name"),
        (&grants, json!({}), "credits"),
        (&grants, json!({"credits": 0}), "credits"),
        (&grants, json!({"credits": 1, "reason": "a\0b"}), "reason"),
        (&grants, json!({"credits": 1, "reference": 7}), "reference"),
        (&grants, json!({"credits": 1, "reference": "a\0b"}), "reference"),
        (&keys, json!({"name": "a\0b"}), "name"),
        (&keys, json!({"nmae": "laptop"}), "nmae"),
    ] {
        gateway.admin_post(path, body).await.assert_invalid(field);
    }
    gateway.admin_patch(&customer.path(""), json!({"balance": 1000})).await.assert_invalid("balance");
    assert_eq!(everything(&gateway, &customer).await, before);
}

async fn bad_queries_name_their_field(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    for (path, field, value) in [
        ("/v1/customers", "limit", "0"),
        ("/v1/customers", "limit", "1001"),
        ("/v1/customers", "cursor", "nonsense"),
        ("/v1/grants", "kind", "gift"),
        ("/v1/usage", "limit", "many"),
        ("/v1/usage", "cursor", "nonsense"),
        ("/v1/usage", "status", "6xx"),
        ("/v1/usage", "status", "fine"),
        ("/v1/usage", "outcome", "fine"),
        ("/v1/usage", "from", "yesterday"),
        ("/v1/usage", "to", "2026-13-01T00:00:00Z"),
        ("/v1/usage", "min_duration_ms", "-1"),
        ("/v1/usage", "custmer", UNKNOWN_ID),
        ("/v1/usage", "label.", "ann"),
        ("/v1/usage", "label.$a", "ann"),
        ("/v1/usage", "labels", "ann"),
        ("/v1/usage/summary", "group_by", "label."),
        ("/v1/usage.csv", "status", "fine"),
        ("/v1/usage/summary", "group_by", "week"),
        ("/v1/statements", "from", "-0001-01-01"),
        ("/v1/upstreams", "name", "api"),
        (&customer.path("/keys"), "status", "live"),
    ] {
        gateway.admin_get(&format!("{path}?{field}={value}")).await.assert_invalid(field);
    }
    // PostgreSQL takes no NUL in text, which must not turn into a fault of the store.
    for path in [
        "/v1/customers?q=%00",
        "/v1/customers?plan=%00",
        "/v1/customers?external_id=%00",
        "/v1/usage?route=%00",
        "/v1/usage?reason=%00",
        "/v1/usage?label.user=%00",
        "/v1/usage/summary?group_by=label.user&cursor=lbl_00",
    ] {
        let answer = gateway.admin_get(path).await;
        assert!(answer.status == 400 || answer.items().is_empty(), "{path}: {answer:?}");
    }
}

async fn the_ends_of_the_calendar_are_dates_like_any_other(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    let grant = json!({"credits": 5, "expires_at": "9999-12-31T23:59:59Z"});
    gateway.admin_post(&customer.path("/grants"), grant).await.json(201);
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 95));
    for list in ["usage", "usage/summary", "statements"] {
        assert_eq!(
            gateway.list(&format!("/v1/{list}?from=0000-01-01&to=9999-12-31")).await.len(),
            1,
            "{list}"
        );
    }
    let last = gateway.list("/v1/statements?to=9999-12-31").await;
    assert_fields(&last[0], json!({"from": "9999-12-01", "to": "9999-12-31", "closing": 95}));
}

#[tokio::test]
async fn a_write_refuses_a_field_that_is_sent_as_a_parameter() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let before = everything(&gateway, &customer).await;
    let import = json!({"customers": [{"name": "Trial"}]});
    gateway.admin_post("/v1/customers/import?dry_run=true", import).await.assert_invalid("dry_run");
    let rotate = format!("/v1/keys/{}/rotate?grace=1h", customer.key_id);
    gateway.admin_post(&rotate, json!({})).await.assert_invalid("grace");
    assert_eq!(everything(&gateway, &customer).await, before);
}

async fn unknown_ids_get_404(store: Store) {
    let (gateway, _upstream, _) = setup(store, "").await;
    for id in [UNKNOWN_ID, "ffffffff-ffff-ffff-ffff-ffffffffffff", "nonsense", "%00"] {
        for answer in [
            gateway.admin_get(&format!("/v1/customers/{id}")).await,
            gateway.admin_patch(&format!("/v1/customers/{id}"), json!({"name": "A"})).await,
            gateway.admin_get(&format!("/v1/customers/{id}/keys")).await,
            gateway.admin_post(&format!("/v1/customers/{id}/keys"), json!({})).await,
            gateway.admin_post(&format!("/v1/customers/{id}/grants"), json!({"credits": 1})).await,
            gateway
                .admin_post(&format!("/v1/customers/{id}/charges"), json!({"credits": 1, "reference": "a"}))
                .await,
            gateway.admin_patch(&format!("/v1/keys/{id}"), json!({"name": "A"})).await,
            gateway.admin_delete(&format!("/v1/keys/{id}")).await,
            gateway.admin_get(&format!("/v1/usage/{id}")).await,
        ] {
            answer.assert_problem(404, "not_found");
        }
    }
}

#[tokio::test]
async fn every_other_mistake_is_a_problem_response_too() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    for body in [
        &b"{"[..],
        b"null",
        b"name=A",
        b"{\"name\": \"\xff\"}",
        b"{\"name\": \"A\"} trailing",
        &[b'['; 10_000],
    ] {
        let request = gateway.admin(Method::POST, "/v1/customers").header("content-type", "application/json");
        request.body(body.to_vec()).fetch().await.assert_problem(400, "invalid_request");
    }
    let import = json!({"customers": [{"name": "A"}, {"name": "B", "credits": 0.5}]});
    let refused = gateway.admin_post("/v1/customers/import", import).await;
    refused.assert_invalid("customers");
    assert!(refused.text().contains("`customers[1].credits`"), "{refused:?}");
    gateway.admin_get("/v1/nothing").await.assert_problem(404, "not_found");
    let answer = gateway.admin(Method::PUT, &customer.path("")).fetch().await;
    answer.assert_problem(405, "method_not_allowed");
    assert!(answer.header_list("allow").contains(&"patch".into()), "{answer:?}");
    assert_eq!(gateway.list("/v1/customers").await.len(), 1);
}
