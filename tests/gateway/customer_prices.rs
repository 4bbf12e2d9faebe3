//! Setting and clearing a customer's own prices.

use crate::support::*;

on_each_store!(prices_are_kept_replaced_and_cleared);

const CONFIG: &str = r#"routes = [
    { name = "read", path = "/read", price = 10 },
    { name = "chat", path = "/chat", price = 1, metered = { max = 50, units = [{ header = "X-Units", credits = 2 }] } },
    { name = "open", path = "/open", public = true },
]
plans.pro = {}"#;

async fn prices(gateway: &Gateway, customer: &Customer) -> Value {
    gateway.admin_get(&customer.path("")).await.json(200)["prices"].clone()
}

async fn prices_are_kept_replaced_and_cleared(store: Store) {
    let (mut gateway, _upstream, customer) = setup(store, CONFIG).await;
    let (path, other) = (customer.path(""), gateway.customer(1).await);
    let chat = json!({"price": 0, "max": 40, "fallback": 5});
    let changed = gateway.admin_patch(&path, json!({"prices": {"read": 3, "chat": chat}})).await.json(200);
    let kept = json!({"read": {"price": 3}, "chat": chat});
    assert_eq!(changed["prices"], kept);

    gateway.admin_patch(&path, json!({"name": "Renamed", "plan": "pro"})).await.json(200);
    gateway.restart().await;
    assert_eq!(
        (prices(&gateway, &customer).await, prices(&gateway, &other).await),
        (kept.clone(), Value::Null)
    );
    assert_eq!(gateway.get(&customer, "/_paystile/v1/account").await.json(200)["prices"], kept);

    for nothing in [json!(null), json!({})] {
        gateway.admin_patch(&path, json!({"prices": {"read": 4}})).await.json(200);
        assert_eq!(prices(&gateway, &customer).await, json!({"read": {"price": 4}}));
        gateway.admin_patch(&path, json!({"prices": nothing})).await.json(200);
        assert_eq!(prices(&gateway, &customer).await, Value::Null);
    }
}

#[tokio::test]
async fn bad_prices_name_their_cause_and_change_nothing() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, CONFIG).await;
    gateway.admin_patch(&customer.path(""), json!({"prices": {"read": 3}})).await.json(200);
    for (given, cause) in [
        (json!(3), "map"),
        (json!({"raed": 3}), "raed"),
        (json!({"open": 3}), "public"),
        (json!({"read": -1}), "prices.read"),
        (json!({"read": 0.5}), "prices.read"),
        (json!({"read": null}), "prices.read"),
        (json!({"read": 1_u64 << 53}), "prices.read"),
        (json!({"chat": {"prize": 1}}), "prize"),
        (json!({"chat": {"rates": {"tokens": "1"}}}), "prices.chat.rates.tokens"),
        (json!({"chat": {"rates": {"a".repeat(40_000): 1}}}), "32 KiB"),
    ] {
        let answer = gateway.admin_patch(&customer.path(""), json!({"prices": given})).await;
        answer.assert_invalid("prices");
        assert!(answer.text().contains(cause), "{cause}: {answer:?}");
    }
    assert_eq!(prices(&gateway, &customer).await, json!({"read": {"price": 3}}));
}

#[tokio::test]
async fn prices_are_set_from_the_command_line() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, CONFIG).await;
    let update =
        async |flags: &[&str]| gateway.cli(&[&["customer", "update", &customer.id], flags].concat()).await;
    update(&["--prices", r#"{"read": 3}"#]).await.success();
    update(&["--name", "Renamed"]).await.success();
    assert_eq!(prices(&gateway, &customer).await, json!({"read": {"price": 3}}));
    assert_eq!(update(&["--prices", "read=3"]).await.code, Some(2));
    update(&["--no-prices"]).await.success();
    assert_eq!(prices(&gateway, &customer).await, Value::Null);
}
