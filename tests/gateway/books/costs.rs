//! What calls cost the operator.

use super::*;
use crate::webhooks::Receiver;

on_each_store!(a_served_call_has_its_cost_in_the_summaries, a_customer_never_sees_a_cost);

const ROUTES: &str = r#"
    [[routes]]
    name = "a-flat"
    path = "/flat"
    price = 10
    cost = 4

    [[routes]]
    name = "b-units"
    path = "/units"
    price = 1
    cost = 2
    metered = { max = 20, units = [{ header = "X-Units", credits = 5, cost = 3, per = 2 }] }

    [[routes]]
    name = "c-inside"
    path = "/inside"
    price = 0
    cost = 1
    metered = { format = "openai", per = 1, input = 5, output = 9, max = 900, cost = { input = 2, output = 4 } }

    [[routes]]
    name = "d-beside"
    path = "/beside"
    price = 0
    cost = { input = 2, cached_input = 1, output = 4 }
    metered = { format = "openai", per = 1, input = 5, output = 9, max = 900 }
"#;

async fn a_served_call_has_its_cost_in_the_summaries(store: Store) {
    let (mut gateway, upstream, _) = setup(store, ROUTES).await;
    let customer = gateway.customer(10_000).await;
    let prices = json!({"prices": {"a-flat": 7, "d-beside": {"rates": {"input": 3}}}});
    gateway.admin_patch(&customer.path(""), prices).await.json(200);
    let usage = r#"{"usage":{"prompt_tokens":30,"completion_tokens":5,"prompt_tokens_details":{"cached_tokens":20}}}"#;
    upstream.always(Reply::whole(200, &["X-Units: 11", "Content-Type: application/json"], usage));
    for path in ["/flat", "/units", "/inside", "/beside"] {
        gateway.post(&customer, path, json!({})).await.json(200);
    }
    for _ in 0..2 {
        gateway
            .request(&customer, Method::POST, "/flat")
            .header("Idempotency-Key", "k")
            .fetch()
            .await
            .json(200);
    }
    upstream.once(Reply::events().event("one").end());
    gateway.get(&customer, "/flat").await;
    upstream.once(Reply::status(500));
    gateway.get(&customer, "/flat").await;

    gateway.restart().await;
    // The replay and the error cost nothing, and `max` limits only the price.
    let costs = [3 * 4, 2 + 17, 1 + 30 * 2 + 5 * 4, 10 * 2 + 20 + 5 * 4];
    assert_eq!(column(&by_route(&gateway).await, "cost"), costs);
    let by_key = gateway.list("/v1/usage/summary?group_by=key").await;
    assert_fields(&by_key[0], json!({"cost": costs.iter().sum::<i32>(), "earned": null}));
}

async fn a_customer_never_sees_a_cost(store: Store) {
    let receiver = Receiver::start().await;
    let routes = "routes = [{ name = 'any', path = '/{*rest}', price = 10, cost = 7_777_777, \
        metered = { max = 20, units = [{ header = 'X-Units', credits = 1, cost = 7_777_777, default = 0 }] } }]";
    let (gateway, upstream, customer) = setup(store, &format!("{WON}{}{routes}", receiver.config())).await;
    let call = gateway.get(&customer, "/").await;
    upstream.once(Reply::reset());
    gateway.request(&customer, Method::POST, "/").header("Idempotency-Key", "k").fetch().await;
    assert_eq!(by_route(&gateway).await[0]["cost"], 7_777_777);

    let mut seen =
        vec![format!("{:?}", call.headers), receiver.wait_for("call.unknown", 1).await[0].to_string()];
    for path in ["account", "prices", "usage", "usage.csv", &format!("usage/{}", call.transaction_id())] {
        let answer = gateway.get(&customer, &format!("/_paystile/v1/{path}")).await;
        assert_eq!(answer.status, 200, "{path}");
        seen.push(answer.text().to_owned());
    }
    for text in seen {
        assert!(!text.contains("7777777") && !text.contains("cost"), "{text}");
    }
}
