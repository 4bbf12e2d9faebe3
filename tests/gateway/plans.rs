//! A plan's own prices and routes.

use crate::support::*;

on_each_store!(a_change_of_plan_applies_to_the_next_call);

const CONFIG: &str = r#"
    plans.pro = { title = "Pro", prices = { read = 3 } }
    routes = [
        { name = "read", method = "GET", path = "/read", price = 10 },
        { name = "report", path = "/report", price = 20, plans = ["pro"] },
    ]
"#;

async fn a_change_of_plan_applies_to_the_next_call(store: Store) {
    let (gateway, upstream, customer) = setup(store, CONFIG).await;
    assert_eq!(gateway.get(&customer, "/read").await.receipt(), (200, 10, 90));
    let refused = gateway.get(&customer, "/report").await;
    refused.assert_problem(403, "route_not_allowed");
    assert_eq!((refused.receipt(), upstream.hits()), ((403, 0, 90), 1));

    gateway.admin_patch(&customer.path(""), json!({"plan": "pro"})).await.json(200);
    assert_eq!(gateway.get(&customer, "/read").await.receipt(), (200, 3, 87));
    assert_eq!(gateway.get(&customer, "/report").await.receipt(), (200, 20, 67));
    let rows = gateway.rows(&customer).await;
    assert_eq!(column(&rows, "plan"), ["pro", "pro", "default", "default"]);
    assert_eq!(column(&rows, "price"), [20, 3, 20, 10]);
}

#[tokio::test]
async fn the_check_uses_the_plans_price() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, CONFIG).await;
    let customer = gateway.customer_from(json!({"name": "Pro", "plan": "pro", "credits": 3})).await;
    assert_eq!(gateway.get(&customer, "/read").await.receipt(), (200, 3, 0));
    assert_eq!(gateway.get(&customer, "/read").await.assert_problem(402, "insufficient_credits")["price"], 3);
}

#[tokio::test]
async fn the_price_list_is_that_of_the_callers_plan() {
    let (gateway, _upstream, basic) = setup(Store::Sqlite, CONFIG).await;
    let pro = gateway.customer_from(json!({"name": "Pro", "plan": "pro"})).await;
    let prices = gateway.get(&basic, "/_paystile/v1/prices").await.items();
    assert_eq!(prices.len(), 1);
    assert_fields(&prices[0], json!({"method": "GET", "path": "/read", "price": 10}));
    assert_eq!(column(&gateway.get(&pro, "/_paystile/v1/prices").await.items(), "price"), [3, 20]);
}

#[tokio::test]
async fn a_new_price_leaves_old_rows_alone() {
    let (mut gateway, _upstream, customer) = setup(Store::Sqlite, CONFIG).await;
    gateway.get(&customer, "/read").await.json(200);
    gateway.reconfigure("plans.default.prices.read = 1");
    gateway.restart().await;
    assert_eq!(gateway.get(&customer, "/read").await.receipt(), (200, 1, 89));
    assert_eq!(column(&gateway.rows(&customer).await, "charged"), [1, 10]);
    gateway.verify().await.success();
}
