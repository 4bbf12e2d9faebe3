//! Routes that share a method and a path, and are chosen by the request.

use crate::support::*;

on_each_store!(the_first_route_that_matches_is_charged, a_request_that_is_refused_costs_nothing);

const CONFIG: &str = r#"
    routes = [
      { name = "large", method = "POST", path = "/chat", price = 9, when = [{ json = "/model", equals = ["large", "large-*"] }] },
      { name = "secret", method = "POST", path = "/chat", price = 1, when = [{ json = "/model", equals = "secret" }], plans = ["pro"] },
      { name = "small", method = "POST", path = "/chat", price = 2, when = [{ json = "/model", equals = "small" }] },
      { name = "usual", path = "/map", price = 1 },
      { name = "sharp", path = "/map", price = 5, when = [{ query = "size", equals = "hd" }, { header = "X-Fast" }], log_query = ["size"] },
      { name = "rest", path = "/{*rest}", price = 0 },
    ]
    plans.pro = {}
"#;

async fn the_first_route_that_matches_is_charged(store: Store) {
    let (gateway, upstream, customer) = setup(store, CONFIG).await;
    for (body, route, price) in
        [(r#" { "model":"large-2" }"#, "large", 9), (r#"{"n":1.0,"model":"sm\u0061ll"}"#, "small", 2)]
    {
        let answer = gateway.request(&customer, Method::POST, "/chat").body(body).fetch().await;
        assert_fields(&gateway.row(&answer).await, json!({"route": route, "charged": price}));
        assert_eq!(upstream.last_request().body, body.as_bytes());
    }
    let sharp = gateway.request(&customer, Method::GET, "/map?size=hd").header("X-Fast", "1").fetch().await;
    assert_fields(&gateway.row(&sharp).await, json!({"route": "sharp", "charged": 5, "query": "size=hd"}));
    assert_eq!(gateway.get(&customer, "/map?size=hd").await.receipt(), (200, 1, 83));
    gateway.verify().await.success();
}

async fn a_request_that_is_refused_costs_nothing(store: Store) {
    let (gateway, upstream, customer) = setup(store, CONFIG).await;
    let unknown = gateway.post(&customer, "/chat", json!({"model": "huge"})).await;
    let problem = unknown.assert_problem(400, "no_matching_route");
    assert_eq!(problem["accepted"], json!({"/model": ["large", "large-*", "small"]}));
    assert_fields(
        &problem["error"],
        json!({"message": problem["detail"], "type": "no_matching_route", "code": "no_matching_route"}),
    );
    assert!(text(&problem["detail"]).contains("large, large-*, small") && !unknown.text().contains("secret"));
    assert_fields(&gateway.row(&unknown).await, json!({"outcome": "refused", "reason": "no_matching_route"}));

    let post = |path| gateway.request(&customer, Method::POST, path);
    post("/chat").fetch().await.assert_problem(400, "no_matching_route");
    post("/chat").body(r#"{"model":"large","model":"small"}"#).fetch().await.assert_invalid("/model");
    post("/chat").body(r#"{"model":"secret"}"#).fetch().await.assert_problem(403, "route_not_allowed");
    post("/Chat").body(r#"{"model":"large"}"#).fetch().await.assert_problem(400, "invalid_path");
    assert_eq!((upstream.hits(), gateway.balance(&customer).await), (0, 100));
}

#[tokio::test]
async fn a_key_may_be_limited_to_one_of_them() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, CONFIG).await;
    let key = gateway.limited_key(&customer, json!({"routes": ["small"]})).await;
    assert_eq!(gateway.post(&key, "/chat", json!({"model": "small"})).await.receipt(), (200, 2, 98));
    gateway.post(&key, "/chat", json!({"model": "large"})).await.assert_problem(403, "route_not_allowed");
}

#[tokio::test]
async fn an_idempotency_key_is_for_one_route() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, CONFIG).await;
    let chat = || {
        gateway
            .request(&customer, Method::POST, "/chat")
            .header("Idempotency-Key", "a")
            .body(r#"{"model":"small"}"#)
    };
    assert_eq!(chat().fetch().await.receipt(), (200, 2, 98));
    assert_eq!((chat().fetch().await.receipt(), upstream.hits()), ((200, 0, 98), 1));
    let map = || gateway.request(&customer, Method::POST, "/map?size=hd").header("Idempotency-Key", "b");
    assert_eq!(map().fetch().await.receipt(), (200, 1, 97));
    map().header("X-Fast", "1").fetch().await.assert_problem(422, "idempotency_key_reused");
}
