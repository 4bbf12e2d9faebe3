//! Calls at a plan's rates and at a customer's own.

use crate::support::*;

on_each_store!(a_customers_rates_beat_the_plans_one_by_one);

const CONFIG: &str = r#"
    [[routes]]
    name = "chat"
    method = "POST"
    path = "/chat"
    when = [{ json = "/model", equals = ["a", "b-*"] }]
    price = 5
    metered = { format = "anthropic", per = 1, input = 10, output = 100, max = 900, min_balance = 2 }

    [[routes]]
    name = "exact"
    path = "/exact"
    price = 3

    [[routes]]
    name = "rest"
    path = "/{*rest}"
    price = 3

    [plans.pro]
    prices = { chat = { price = 1, rates = { input = 8, output = 80 } } }
"#;

async fn a_customers_rates_beat_the_plans_one_by_one(store: Store) {
    let (gateway, upstream, _) = setup(store, CONFIG).await;
    let customer = gateway.customer_from(json!({"name": "Pro", "plan": "pro", "credits": 10_000})).await;
    upstream.always(Reply::whole(
        200,
        &[],
        r#"{"usage":{"input_tokens":1,"cache_read_input_tokens":1,"output_tokens":1}}"#,
    ));
    for (prices, cost) in [
        (json!(null), 1 + 8 + 8 + 80),
        (json!({"chat": {"rates": {"output": 70}}}), 1 + 8 + 8 + 70),
        (json!({"chat": {"max": 50}}), 50),
        (json!({"chat": {"price": 0, "rates": {"cached_input": 2}}}), 8 + 2 + 80),
    ] {
        gateway.admin_patch(&customer.path(""), json!({"prices": prices})).await.json(200);
        assert_eq!(
            gateway.post(&customer, "/chat", json!({"model": "a"})).await.number("x-credits-charged"),
            cost
        );
    }
    let unit = |name, credits| json!({"name": name, "credits": credits, "per": 1});
    let units = [unit("input", 8), unit("cached_input", 2), unit("cache_write", 8), unit("output", 80)];
    let metered = json!({"max": 900, "fallback": 900, "min_balance": 2, "units": units});
    let listed =
        json!({"when": [{"json": "/model", "equals": ["a", "b-*"]}], "price": 0, "metered": metered});
    assert_fields(&gateway.get(&customer, "/_paystile/v1/prices").await.items()[0], listed);
    gateway.verify().await.success();
}

#[tokio::test]
async fn a_contract_must_fit_its_route() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, CONFIG).await;
    for (prices, cause) in [
        (json!({"chat": {"rates": {"tokens": 1}}}), "input, cached_input, cache_write, output"),
        (json!({"chat": 901}), "metered.max"),
        (json!({"chat": {"max": 10, "fallback": 11}}), "`fallback` above"),
        (json!({"rest": {"max": 10}}), "not metered"),
    ] {
        let answer = gateway.admin_patch(&customer.path(""), json!({"prices": prices})).await;
        answer.assert_invalid("prices");
        assert!(answer.text().contains(cause), "{answer:?}");
    }
}

#[tokio::test]
async fn a_contract_for_one_route_does_not_buy_another_by_its_spelling() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, CONFIG).await;
    assert_eq!(gateway.get(&customer, "/EXACT").await.receipt(), (200, 3, 97));
    gateway.admin_patch(&customer.path(""), json!({"prices": {"rest": 1}})).await.json(200);
    assert_eq!(gateway.get(&customer, "/other").await.receipt(), (200, 1, 96));
    gateway.get(&customer, "/EXACT").await.assert_problem(403, "route_not_allowed");
    assert_eq!(upstream.hits(), 2);
}
