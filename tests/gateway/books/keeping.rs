//! Money and debt in `verify`, in backups and in a move to PostgreSQL.

use std::sync::Arc;

use super::*;

on_each_store!(verify_finds_damage_to_money_and_to_debt);

const CONFIG: &str = "books = { currency = 'KRW', time_zone = 'Pacific/Kiritimati' }
    routes = [{ name = 'any', path = '/{*rest}', price = 10, cost = 3 }]";

/// Its customer ends with 15 owed, and a grant that has 30 unearned.
async fn shop(store: Store) -> (Gateway, Upstream, Customer) {
    let (gateway, upstream, _) = setup(store, CONFIG).await;
    let customer = invoiced(&gateway, 100).await;
    calls(&gateway, &customer, "/", 1).await;
    refund_everything(&gateway, "incident").await.json(200);
    let call = calls(&gateway, &customer, "/", 2).await.remove(0);
    refund(&gateway, &call, json!({"credits": 1})).await.json(201);
    let repayment = json!({"credits": 4, "reference": "청구서 1", "amount": 2});
    gateway.admin_post(&customer.path("/repayments"), repayment).await.json(201);
    gateway.admin_post(&customer.path("/grants"), json!({"credits": 40, "amount": 40})).await.json(201);
    calls(&gateway, &customer, "/", 1).await;
    (gateway, upstream, customer)
}

async fn verify_finds_damage_to_money_and_to_debt(store: Store) {
    let (mut gateway, _upstream, _) = shop(store).await;
    gateway.stop().await;
    for (table, column, rows, report) in [
        ("accounts", "owed", "credit_limit > 0", "it owes 16"),
        ("repayments", "credits", "kind = 'payment'", "it owes 15"),
        ("usage_daily", "borrowed", "borrowed > 0", "it owes 15"),
        ("grants", "unearned", "amount > 0", "have 31 unearned"),
        ("grants", "amount", "amount > 0", "have 30 unearned"),
        ("usage_daily", "earned", "earned > 0", "have 30 unearned"),
        ("repayments", "amount", "amount > 0", "have 30 unearned"),
    ] {
        let change = |by| format!("UPDATE {table} SET {column} = {column} {by} WHERE {rows}");
        gateway.database.execute(&change("+ 1")).await;
        let found = gateway.verify().await;
        let said = found.stdout + &found.stderr;
        assert!(found.code == Some(1) && said.contains(report), "{table}.{column}: {said}");
        gateway.database.execute(&change("- 1")).await;
    }
    gateway.verify().await.success();
}

async fn figures(gateway: &Gateway, customer: &Customer) -> Vec<Vec<Value>> {
    let lists =
        ["/v1/customers", "/v1/grants", "/v1/usage", "/v1/usage/summary", &customer.path("/repayments")];
    let mut found = join_all(lists.map(|list| gateway.list(list))).await;
    found.push(vec![
        statement(gateway, customer).await,
        refund_everything(gateway, "incident").await.json(200),
    ]);
    found
}

async fn assert_copied(
    upstream: &Upstream,
    copy: Arc<Database>,
    customer: &Customer,
    original: Vec<Vec<Value>>,
) {
    assert_eq!(copy.count("meta WHERE currency = 'KRW' AND calendar LIKE '%Kiritimati%'").await, 1);
    let copy = Gateway::builder(&upstream.url).config(CONFIG).start_on(copy).await;
    assert_eq!(figures(&copy, customer).await, original);
    copy.verify().await.success();
}

#[tokio::test]
async fn a_backup_keeps_them() {
    let (gateway, upstream, customer) = shop(Store::Sqlite).await;
    run(&mut gateway.command(&["backup", "copy.db"])).await.success();
    let copy = Database::start(Store::Sqlite).await;
    run(&mut gateway.command(&["restore", "copy.db", "--database", &copy.url()])).await.success();
    assert_copied(&upstream, copy.into(), &customer, figures(&gateway, &customer).await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_move_to_postgres_keeps_them() {
    let (mut gateway, upstream, customer) = shop(Store::Sqlite).await;
    let (original, copy) = (figures(&gateway, &customer).await, Database::start(Store::Postgres).await);
    gateway.stop().await;
    run(&mut gateway.command(&["migrate-store", "--to", &copy.url()])).await.success();
    assert_copied(&upstream, copy.into(), &customer, original).await;
}
