//! `errors = "jsonrpc"`

use crate::support::*;

const CONFIG: &str = r#"routes = [
    { name = "tool", method = "POST", path = "/mcp", price = 500, errors = "jsonrpc", when = [{ json = "/method", equals = "tools/call" }] },
    { method = "POST", path = "/mcp", price = 500, when = [{ json = "/method", equals = "plain" }] },
]"#;

#[tokio::test]
async fn a_refusal_answers_the_request_by_its_id() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, CONFIG).await;
    let answer = gateway.post(&customer, "/mcp", json!({"id": "a\"1", "method": "tools/call"})).await;
    let body = answer.json(200);
    assert_fields(&body, json!({"jsonrpc": "2.0", "id": "a\"1"}));
    assert_eq!(
        (&body["error"]["code"], &body["error"]["data"]["code"]),
        (&json!(402), &json!("insufficient_credits"))
    );
    assert!(text(&body["error"]["message"]).ends_with(&text(&body["error"]["data"]["top_up_url"])));
    assert_fields(&gateway.row(&answer).await, json!({"route": "tool", "status": 402, "outcome": "refused"}));

    gateway
        .post(&customer, "/mcp", json!({"id": 1, "method": "plain"}))
        .await
        .assert_problem(402, "insufficient_credits");
}

#[tokio::test]
async fn it_applies_before_a_route_is_chosen() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, CONFIG).await;
    for (answer, status, id, code) in [
        (
            gateway.anonymous(Method::POST, "/mcp").json(&json!({"id": 7})).fetch().await,
            200,
            json!(7),
            "missing_key",
        ),
        (
            gateway.post(&customer, "/mcp", json!({"id": 8, "method": "other"})).await,
            200,
            json!(8),
            "no_matching_route",
        ),
        (
            gateway.post(&customer, "/mcp", json!({"method": "other"})).await,
            400,
            Value::Null,
            "no_matching_route",
        ),
        (gateway.post(&customer, "/mcp", json!([{"id": 9}])).await, 400, Value::Null, "invalid_request"),
        (gateway.get(&customer, "/mcp").await, 405, Value::Null, "method_not_allowed"),
    ] {
        let body = answer.json(status);
        assert_eq!((&body["id"], &body["error"]["data"]["code"]), (&id, &json!(code)));
    }
}
