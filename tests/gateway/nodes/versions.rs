//! Nodes of different versions on one database.

use super::outages::assert_unavailable;
use super::*;
use crate::upgrades::first_version_with_accents;

const NOW: &str = "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)";

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_migration_is_refused_until_the_older_nodes_leases_have_ended() {
    let (database, config) = first_version_with_accents(Store::Postgres, 1).await;
    // As 0.1.0 takes a lease. Its books have a lapsed one already.
    database.execute(&format!("INSERT INTO nodes VALUES (1, {NOW} + 3600000), (2, {NOW} + 3600000)")).await;
    let refusal = refused_start(&database.url()).await;
    refusal.assert_failure(&["schema version 1", "2 nodes", "older Paystile", "Stop", "node_lease"]);

    database.execute("DELETE FROM nodes WHERE id = 1").await;
    refused_start(&database.url()).await.assert_failure(&["1 node of an older Paystile"]);
    assert_eq!(database.count("meta WHERE schema_version = 1").await, 1);

    database.execute(&format!("UPDATE nodes SET lease_end = {NOW} - 1")).await;
    let upstream = Upstream::start().await;
    let gateway = Gateway::builder(&upstream.url).config(&config).start_on(database.into()).await;
    assert_eq!(gateway.admin_get("/readyz").await.status, 200);
    gateway.verify().await.success();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_node_takes_no_calls_while_the_schema_is_newer() {
    let (mut gateway, upstream, customer) = setup(Store::Postgres, "").await;
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 90));
    gateway.database.execute("UPDATE meta SET schema_version = schema_version + 1").await;

    gateway.process.watch("the cause", |it| it.stderr().find("upgrade Paystile")).await;
    gateway.admin_get("/readyz").await.assert_problem(503, "store_unavailable");
    assert_eq!(gateway.admin_get("/healthz").await.status, 200);
    assert_unavailable(&gateway.get(&customer, "/").await);
    assert_eq!(upstream.hits(), 1);
    let live = format!("nodes WHERE lease_end > {NOW}");
    eventually("the lease to lapse", async || gateway.database.count(&live).await == 0).await;

    gateway.database.execute("UPDATE meta SET schema_version = schema_version - 1").await;
    eventually("the node to be ready", async || gateway.admin_get("/readyz").await.status == 200).await;
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 80));
}
