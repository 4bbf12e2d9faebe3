//! Moving an installation from SQLite to PostgreSQL.

use std::sync::Arc;

use crate::storage::crash_with_calls_in_the_journal;
use crate::support::*;

const LISTS: [&str; 4] = ["/v1/customers", "/v1/grants", "/v1/usage", "/v1/statements"];

async fn order(gateway: &Gateway, customer: &Customer) -> Answer {
    gateway.request(customer, Method::POST, "/orders").header("Idempotency-Key", "k").fetch().await
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_stopped_installation_moves_whole_and_only_into_an_empty_database() {
    let (mut gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    gateway.customer_from(json!({"name": "한빛 센서", "invite_code": "0042", "credits": 7})).await;
    gateway.admin_post(&customer.path("/keys"), json!({"cap": 5, "routes": ["any"]})).await.json(201);
    let invoiced = gateway.customer(5).await;
    gateway.admin_patch(&invoiced.path(""), json!({"prices": {"any": 3}})).await.json(200);
    let (charges, job) = (invoiced.path("/charges"), json!({"credits": 2, "reference": "job-1"}));
    let charge = gateway.admin_post(&charges, job.clone()).await.json(201);
    assert_eq!(order(&gateway, &customer).await.receipt(), (200, 10, 90));
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 80));
    let before = join_all(LISTS.map(|list| gateway.list(list))).await;
    let keys = gateway.list(&customer.path("/keys")).await;
    let target = Arc::new(Database::start(Store::Postgres).await);
    let command = ["migrate-store", "--to", &target.url()];

    let refused = run(&mut gateway.command(&command)).await;
    assert!(refused.stderr.contains("in use by another Paystile"), "{}", refused.stderr);
    let last = crash_with_calls_in_the_journal(&mut gateway, &customer, 1).await.remove(0);
    let moved = run(&mut gateway.command(&command)).await;
    assert!(moved.stdout.contains("Moved"), "{}", moved.stderr);
    let again = run(&mut gateway.command(&command)).await;
    assert!(again.stderr.contains("the target is in use"), "{}", again.stderr);

    let moved = Gateway::builder(&upstream.url).start_on(target).await;
    assert_eq!(moved.row(&last).await["charged"], 10);
    assert_eq!(moved.list("/v1/usage").await[1..], before[2]);
    for (list, before) in LISTS.iter().zip(&before).filter(|(list, _)| **list != "/v1/usage") {
        assert_eq!(moved.list(list).await[0], before[0], "{list}");
    }
    assert_eq!(moved.list(&customer.path("/keys")).await, keys);
    assert_eq!(moved.admin_post(&charges, job).await.json(200), charge);
    assert_eq!(order(&moved, &customer).await.header("idempotent-replayed"), Some("true"));
    assert_eq!(moved.get(&customer, "/").await.receipt(), (200, 10, 60));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn books_that_do_not_add_up_are_not_moved() {
    let (mut gateway, upstream, _) = setup(Store::Sqlite, "").await;
    gateway.stop().await;
    gateway.database.execute("UPDATE accounts SET balance = balance + 1").await;
    let target = Arc::new(Database::start(Store::Postgres).await);
    let refused = run(&mut gateway.command(&["migrate-store", "--to", &target.url()])).await;
    assert!(refused.stderr.contains("nothing was moved"), "{}", refused.stderr);
    assert!(Gateway::builder(&upstream.url).start_on(target).await.list("/v1/customers").await.is_empty());
}
