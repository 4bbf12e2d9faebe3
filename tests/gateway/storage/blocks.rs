//! Usage rows that SQLite keeps in blocks.

use std::sync::Arc;
use std::time::Duration;

use super::{command, crash_with_calls_in_the_journal, restored_from};
use crate::support::*;

/// Two customers, with 4,200 calls each in the table, and their export. Packing is refused until it is allowed.
async fn unpacked() -> (Gateway, Upstream, [Customer; 2], String) {
    let upstream = Upstream::start().await;
    let mut gateway = Gateway::builder(&upstream.url).start().await;
    let customers = [
        gateway.customer_from(json!({"name": "staying", "credits": 5000})).await,
        gateway.customer_from(json!({"name": "zq-leaving", "credits": 5000})).await,
    ];
    gateway.stop().await;
    gateway.database.write_calls(4200, Duration::from_hours(48)).await;
    gateway.database.refuse("INSERT", "usage_blocks").await;
    gateway.restart().await;
    let before = export(&gateway).await;
    assert_eq!((before.lines().count(), gateway.database.count("usage").await), (8401, 8400));
    (gateway, upstream, customers, before)
}

async fn pack(gateway: &Gateway) {
    gateway.database.allow("usage_blocks").await;
    eventually("two blocks", async || gateway.database.count("usage_blocks").await == 2).await;
    assert_eq!(gateway.database.count("usage").await, 8400 - 2 * 4096);
}

async fn export(gateway: &Gateway) -> String {
    gateway.admin_get("/v1/usage.csv").await.text().to_owned()
}

#[tokio::test]
async fn packed_rows_are_exported_refunded_erased_backed_up_and_deleted() {
    let (mut gateway, upstream, [staying, leaving], before) = unpacked().await;
    pack(&gateway).await;
    assert!(export(&gateway).await == before);

    let oldest = before.lines().rfind(|line| line.contains(&staying.id)).unwrap().split(',').next().unwrap();
    let (row, refund) = (format!("/v1/usage/{oldest}"), format!("/v1/usage/{oldest}/refund"));
    for _ in 0..2 {
        gateway.admin_post(&refund, json!({})).await;
        assert_eq!(gateway.admin_get(&row).await.json(200)["refunded"], 1);
        assert_eq!(gateway.balance(&staying).await, 801);
    }
    let filter = json!({"from": "2001-01-01", "to": "2998-12-31", "customer": staying.id});
    let refunded = gateway.admin_post("/v1/refunds", json!({"filter": filter, "reference": "all"})).await;
    assert_eq!(refunded.json(200), json!({"calls": 4199, "customers": 1, "credits": 4199}));

    assert_eq!(gateway.admin_delete(&leaving.path("")).await.status, 204);
    let after = export(&gateway).await;
    assert_eq!([after.matches("zq-").count(), after.matches("/of/staying").count()], [0, 4200]);

    command(&gateway, &["backup", "copy.db"]).await.success();
    let restored = restored_from(&gateway.directory().join("copy.db"), &upstream).await;
    assert!(export(&restored).await == after);

    gateway.reconfigure(r#"server.usage_retention = "1d""#);
    gateway.restart().await;
    eventually("the blocks to go", async || gateway.database.count("usage_blocks").await == 0).await;
    assert_eq!(gateway.database.count("usage_block_index").await, 0);
    assert_eq!(export(&gateway).await.lines().count(), 1);
    gateway.verify().await.success();
}

#[tokio::test]
async fn a_damaged_block_is_named_and_calls_go_on() {
    for (table, column) in [("usage_blocks", "data"), ("usage_block_index", "bytes")] {
        let (gateway, _upstream, [customer, _], _) = unpacked().await;
        pack(&gateway).await;
        gateway.verify().await.success();
        let cut = format!("UPDATE {table} SET {column} = substr({column}, 1, length({column}) - 1)");
        gateway.database.execute(&cut).await;
        gateway.verify().await.assert_failure(&["block of usage rows", "is damaged"]);
        let search = format!("/v1/usage?customer={}&limit=500", customer.id);
        gateway.admin_get(&search).await.assert_problem(503, "store_unavailable");
        assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 790));
    }
}

#[tokio::test]
async fn a_long_journal_is_replayed_straight_into_a_block() {
    let (mut gateway, _upstream, _) = setup(Store::Sqlite, "").await;
    let customer = gateway.customer(30_000).await;
    let no_flush = gateway.database.lock("usage").await;
    for _ in 0..42 {
        super::call(&gateway, &customer, 50).await;
    }
    gateway.kill().await;
    drop(no_flush);
    gateway.restart().await;
    let last = crash_with_calls_in_the_journal(&mut gateway, &customer, 1).await.remove(0);
    gateway.restart().await;

    assert_eq!(gateway.database.count("usage_blocks WHERE size = 2100").await, 1);
    assert_eq!(gateway.database.count("usage").await, 1);
    let rows = gateway.rows(&customer).await;
    assert_eq!((rows.len(), text(&rows[0]["id"])), (2101, last.transaction_id().to_owned()));
    gateway.verify().await.success();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn packed_rows_move_to_postgres() {
    let (mut gateway, upstream, [customer, _], _) = unpacked().await;
    pack(&gateway).await;
    let filter = json!({"from": "2001-01-01", "to": "2998-12-31", "customer": customer.id});
    gateway.admin_post("/v1/refunds", json!({"filter": filter, "reference": "all"})).await.json(200);
    let before = export(&gateway).await;
    gateway.stop().await;

    let target = Arc::new(Database::start(Store::Postgres).await);
    command(&gateway, &["migrate-store", "--to", &target.url()]).await.success();
    assert!(export(&Gateway::builder(&upstream.url).start_on(target).await).await == before);
}
