use std::time::SystemTime;

use axum::Router;
use axum::routing::get;
use paystile_meter::{Meter, NewCustomer, Plan, UsageQuery};

use super::{Shop, serve};
use crate::support::*;

on_each_store!(the_meter_and_the_gateway_open_each_others_books);

fn app(meter: &Meter) -> Router {
    Router::new()
        .route("/read", get(|| async {}).layer(meter.price(3).named("read")))
        .route("/other", get(|| async {}).layer(meter.price(1)))
}

async fn the_meter_and_the_gateway_open_each_others_books(store: Store) {
    let config = r#"
        plans.pro.allowance = { credits = 100, every = "month" }
        routes = [{ name = "read", path = "/read", price = 10 }]
    "#;
    let (mut gateway, _upstream, _) = setup(store, config).await;
    let pro = gateway.customer_from(json!({"name": "Pro", "plan": "pro"})).await;
    let limited = gateway.admin_post(&pro.path("/keys"), json!({"routes": ["read"]})).await.json(201);
    assert_eq!(gateway.get(&pro, "/read").await.receipt(), (200, 10, 90));
    gateway.stop().await;

    let database = gateway.database.url();
    let refusal = Meter::open(&database).await.unwrap_err().to_string();
    assert!(refusal.contains(r#".plan("pro", Plan::new())"#), "{refusal}");
    let meter = Meter::builder(&database).plan("pro", Plan::new()).open().await.unwrap();
    let url = serve(app(&meter)).await;
    let call =
        |path| http_client().get(format!("{url}{path}")).header("x-api-key", text(&limited["key"])).fetch();
    assert_eq!(call("/read").await.receipt(), (200, 3, 87));
    call("/other").await.assert_problem(403, "route_not_allowed");
    let id = meter.create_customer(NewCustomer::new("New")).await.unwrap();
    meter.grant(&id, 50, None).await.unwrap();
    let key = meter.issue_key(&id).await.unwrap();
    meter.close().await;

    gateway.restart().await;
    assert_eq!(column(&gateway.rows(&pro).await, "charged"), [0, 3, 10]);
    assert_eq!(gateway.balance(&pro).await, 87);
    let new = Customer { id, key: key.secret().to_owned(), key_id: key.id().to_owned() };
    assert_eq!(gateway.get(&new, "/read").await.receipt(), (200, 10, 40));
}

#[tokio::test]
async fn a_reference_is_granted_once_and_bad_input_is_named() {
    let Shop { meter, customer, database: _database, .. } =
        Shop::start(Store::Sqlite, Plan::new(), app).await;
    for _ in 0..2 {
        assert_eq!(meter.grant(&customer, 5, Some("order-1")).await.unwrap(), 105);
    }
    for credits in [0, u64::MAX] {
        assert!(meter.grant(&customer, credits, None).await.unwrap_err().to_string().contains("`credits`"));
    }
    assert_eq!(meter.balance("nobody").await.unwrap_err().code(), "not_found");
    let unknown_plan = meter.create_customer(NewCustomer::new("A").plan("gold")).await;
    assert_eq!(unknown_plan.unwrap_err().code(), "invalid_request");
    assert!(Meter::open("books.db").await.unwrap_err().to_string().contains("sqlite:FILE"));
}

#[tokio::test]
async fn usage_is_filtered_and_paged() {
    let shop = Shop::start(Store::Sqlite, Plan::new(), app).await;
    for path in ["/read", "/other", "/read"] {
        shop.get(path).fetch().await;
    }
    let search = async |query| shop.meter.usage(query).await.unwrap();
    let reads = UsageQuery::new().customer(&shop.customer).route("read").limit(1);
    let first = search(reads.clone()).await;
    let second = search(reads.cursor(first.next_cursor().unwrap())).await;
    let all = shop.rows().await;
    assert_eq!(
        (first.rows()[0].id(), second.rows()[0].id(), second.next_cursor()),
        (all[0].id(), all[2].id(), None)
    );

    let later = SystemTime::now() + Duration::from_secs(3600);
    assert_eq!(search(UsageQuery::new().since(all[2].time()).before(later)).await.rows().len(), 3);
    for nothing in [UsageQuery::new().since(later), UsageQuery::new().status(500..=599)] {
        assert!(search(nothing).await.rows().is_empty());
    }
}

#[tokio::test]
async fn a_meter_that_is_dropped_lets_go_of_its_books() {
    let database = Database::start(Store::Sqlite).await;
    let meter = Meter::open(&database.url()).await.unwrap();
    let customer = meter.create_customer(NewCustomer::new("Acme")).await.unwrap();
    meter.grant(&customer, 7, None).await.unwrap();
    drop(meter);
    let reopened = wait_for("the lock to go", async || Meter::open(&database.url()).await.ok()).await;
    assert_eq!(reopened.balance(&customer).await.unwrap(), 7);
}
