//! The partitions of the usage table on PostgreSQL.

use std::time::Duration;

use crate::support::*;

const PARTITIONS: &str = "pg_inherits WHERE inhparent = 'usage'::regclass";

fn seq_of_days_ago(days: u64) -> i64 {
    (jiff::Timestamp::now() - Duration::from_hours(24 * days)).as_millisecond() * 4096
}

/// Stops the gateway, and leaves it one partition that ended at `end`, as after a long stop.
async fn end_partitions_at(gateway: &mut Gateway, end: i64) {
    gateway.stop().await;
    let sql = format!(
        "DO $$ DECLARE old regclass; BEGIN
             FOR old IN SELECT inhrelid FROM {PARTITIONS} AND inhrelid <> 'usage_other'::regclass LOOP
                 EXECUTE 'DROP TABLE ' || old;
             END LOOP;
         END $$;
         CREATE TABLE usage_until_{end} PARTITION OF usage FOR VALUES FROM (MINVALUE) TO ({end})"
    );
    gateway.database.execute(&sql).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_old_partition_is_dropped_whole_but_for_its_open_rows() {
    let (mut gateway, _upstream, customer) = setup(Store::Postgres, r#"server.usage_retention = "2s""#).await;
    let end = seq_of_days_ago(3);
    end_partitions_at(&mut gateway, end).await;
    let database = std::sync::Arc::clone(&gateway.database);
    let last = database.write_calls(20, Duration::from_hours(24 * 4)).await;
    database.execute(&format!("UPDATE usage SET outcome = 'unknown' WHERE seq = {last}")).await;
    // So that only a drop can remove the rows.
    database.refuse("DELETE", "usage").await;

    // A long report keeps the partition, and delays no call for long.
    let Database::Postgres(server) = &*database else { unreachable!() };
    let report = connect(server).await;
    report.batch_execute("BEGIN; SELECT count(*) FROM usage").await.unwrap();
    gateway.restart().await;
    eventually("a round of retention", async || gateway.process.stderr().contains("refused by the test"))
        .await;
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 70));
    assert_eq!((database.count("usage").await, database.count("usage_deleted").await), (21, 0));
    gateway.verify().await.success();
    drop(report);

    let old = format!("pg_class WHERE relname = 'usage_until_{end}'");
    eventually("the partition to go", async || database.count(&old).await == 0).await;
    assert_eq!(column(&gateway.rows(&customer).await, "outcome"), ["served", "unknown"]);
    assert_eq!(database.count("usage_deleted WHERE charged = 19").await, 1);
    gateway.verify().await.success();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn after_a_long_stop_a_new_partition_starts_past_the_rows_that_had_none() {
    let (mut gateway, _upstream, customer) = setup(Store::Postgres, "").await;
    end_partitions_at(&mut gateway, seq_of_days_ago(3)).await;
    gateway.database.write_calls(20, Duration::from_hours(24)).await;
    gateway.restart().await;

    eventually("a new partition", async || gateway.database.count(PARTITIONS).await == 3).await;
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 70));
    assert_eq!(
        [gateway.database.count("usage_other").await, gateway.database.count("usage").await],
        [20, 21]
    );
    assert_eq!(gateway.rows(&customer).await.len(), 21);
    gateway.verify().await.success();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_partition_that_cannot_be_dropped_is_emptied() {
    let (mut gateway, _upstream, _) = setup(Store::Postgres, r#"server.usage_retention = "2s""#).await;
    let end = seq_of_days_ago(3);
    end_partitions_at(&mut gateway, end).await;
    gateway.database.write_calls(20, Duration::from_hours(24 * 4)).await;
    gateway.database.execute(&format!("CREATE VIEW report AS SELECT * FROM usage_until_{end}")).await;
    gateway.restart().await;

    eventually("the rows to go", async || gateway.database.count("report").await == 0).await;
    assert_eq!(gateway.database.count("usage_deleted WHERE charged = 20").await, 1);
    gateway.verify().await.success();
}
