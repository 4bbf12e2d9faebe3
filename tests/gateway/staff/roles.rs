//! What each role may do.

use std::collections::BTreeSet;

use super::routes::{ANYBODY, Route};
use super::scene::{Scene, Subject};
use super::*;

on_each_store!(every_route_admits_its_roles_and_no_other);

#[tokio::test]
async fn the_table_has_every_route() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, "").await;
    let found = discovery::routes(&gateway).await;
    let listed = BTreeSet::from_iter(routes::all().iter().map(|route| route.name().to_owned()));
    let (missing, gone) =
        (Vec::from_iter(found.difference(&listed)), Vec::from_iter(listed.difference(&found)));
    assert!(missing.is_empty(), "add these to tests/gateway/staff/routes.rs: {missing:?}");
    assert!(gone.is_empty(), "the program has no such routes: {gone:?}");
}

async fn every_route_admits_its_roles_and_no_other(store: Store) {
    let scene = Scene::start(store).await;
    for operator in &scene.staff {
        assert_eq!(operator.cookie.is_empty(), operator.role == "metrics", "{} signs in", operator.role);
    }
    for route in routes::all().iter().filter(|route| !route.is_about_a_session()) {
        refuses_the_others(&scene, route).await;
        for operator in scene.staff.iter().filter(|operator| route.roles.contains(&operator.role)) {
            let answer = scene
                .follow(&for_role(route, operator.role), operator, &scene.make(route.subject).await)
                .await;
            let is_served =
                if route.name().ends_with("{*rest}") { answer.status == 404 } else { answer.status < 400 };
            assert!(
                is_served && !asks_to_sign_in(&answer),
                "{} as {}: {answer:?}",
                route.name(),
                operator.role
            );
        }
    }
}

/// Finance changes other fields of a customer than support does.
fn for_role(route: &Route, role: &str) -> Route {
    let mut route = *route;
    match (route.name(), role) {
        ("PATCH /v1/customers/{id}", "finance") => route.body = r#"{"plan": "pro"}"#,
        ("POST /console/customers/{id}/edit", "finance") => route.body = "plan=pro&credit_limit=5",
        _ => {}
    }
    route
}

async fn refuses_the_others(scene: &Scene, route: &Route) {
    let (gateway, made) = (&scene.gateway, scene.make(route.subject).await);
    let attempts = async {
        let answer = gateway.admin_without_token(route.method(), &made.fill(route.target())).fetch().await;
        let is_refused = answer.status == 401 || asks_to_sign_in(&answer);
        assert_eq!(is_refused, route.roles != ANYBODY, "{} with no token: {answer:?}", route.name());

        for operator in scene.staff.iter().filter(|operator| !route.roles.contains(&operator.role)) {
            let answer = scene.follow(route, operator, &made).await;
            let is_refused = match (is_page(route.target()), operator.role) {
                (true, "metrics") => asks_to_sign_in(&answer),
                (true, _) => answer.status == 403,
                (false, _) => answer.status == 403 && answer.assert_problem(403, "forbidden").is_object(),
            };
            assert!(is_refused, "{} as {}: {answer:?}", route.name(), operator.role);
        }
    };
    let ((), rows) = recorded(gateway, attempts).await;
    assert!(rows.is_empty(), "{} was refused, yet: {rows:?}", route.name());
}

#[tokio::test]
async fn support_creates_only_customers_that_get_nothing() {
    let scene = Scene::start(Store::Sqlite).await;
    let (gateway, support) = (&scene.gateway, scene.operator("support"));
    for (field, value, is_allowed) in [
        ("credits", json!(1), false),
        ("plan", json!("pro"), false),
        ("credit_limit", json!(1), false),
        ("credits", json!(0), true),
        ("plan", json!("default"), true),
        ("credit_limit", json!(0), true),
    ] {
        let before = gateway.list("/v1/customers").await.len();
        let answer =
            support.send(gateway, Method::POST, "/v1/customers", json!({"name": "A", field: value})).await;
        assert_eq!(answer.status, if is_allowed { 201 } else { 403 }, "{field} = {value}");
        let form = format!("name=A&{field}={}", value.to_string().trim_matches('"'));
        let page = support.send(gateway, Method::POST, "/console/customers/new", &form).await;
        assert_eq!(page.status, if is_allowed { 303 } else { 403 }, "{form}");
        assert_eq!(gateway.list("/v1/customers").await.len() - before, if is_allowed { 2 } else { 0 });
    }
}

#[tokio::test]
async fn support_changes_a_customers_details_and_finance_its_terms() {
    let scene = Scene::start(Store::Sqlite).await;
    let gateway = &scene.gateway;
    for (change, allowed) in [
        (json!({"name": "Initech"}), "support"),
        (json!({"email": "owner@example.com"}), "support"),
        (json!({"external_id": "x"}), "support"),
        (json!({"invite_code": "0042"}), "support"),
        (json!({"status": "suspended"}), "support"),
        (json!({"plan": "pro"}), "finance"),
        (json!({"prices": {"any": {"price": 1}}}), "finance"),
        (json!({"credit_limit": 5}), "finance"),
        (json!({"name": "Initech", "plan": "pro"}), "admin"),
    ] {
        let path = scene.make(Subject::Customer).await.fill("/v1/customers/{id}");
        let before = gateway.admin_get(&path).await.json(200);
        for role in ["support", "finance"].into_iter().filter(|&role| role != allowed) {
            let answer = scene.operator(role).send(gateway, Method::PATCH, &path, &change).await;
            answer.assert_problem(403, "forbidden");
            assert_eq!(gateway.admin_get(&path).await.json(200), before, "{role}: {change}");
        }
        let after = scene.operator(allowed).send(gateway, Method::PATCH, &path, &change).await.json(200);
        assert!(change.as_object().unwrap().keys().all(|field| after[field] != before[field]), "{change}");
    }
}

#[tokio::test]
async fn a_roles_form_leaves_the_other_roles_fields_alone() {
    let scene = Scene::start(Store::Sqlite).await;
    let gateway = &scene.gateway;
    let new = json!({"name": "Acme", "email": "owner@example.com", "plan": "pro", "credit_limit": 5});
    let customer = gateway.customer_from(new).await;
    let path = format!("/console/customers/{}/edit", customer.id);
    let save = async |role, form| scene.operator(role).send(gateway, Method::POST, &path, form).await;
    let stored = async || gateway.admin_get(&customer.path("")).await.json(200);

    assert_eq!(save("support", "name=Initech&email=owner%40example.com").await.status, 303);
    assert_fields(&stored().await, json!({"name": "Initech", "plan": "pro", "credit_limit": 5}));
    assert_eq!(save("finance", "plan=default&credit_limit=9").await.status, 303);
    let expected =
        json!({"name": "Initech", "email": "owner@example.com", "plan": "default", "credit_limit": 9});
    assert_fields(&stored().await, expected.clone());

    save("support", "name=Initech&email=owner%40example.com&plan=pro&credit_limit=1000").await;
    save("finance", "name=Globex&email=other%40example.com&plan=default&credit_limit=9").await;
    assert_fields(&stored().await, expected);
}
