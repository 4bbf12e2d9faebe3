//! What one node changes, as the others see it.

use super::*;

/// The promised bound. A slow machine only makes the wait longer, so it cannot fail a test.
const SPREADS_WITHIN: Duration = Duration::from_secs(1);

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_new_key_a_grant_and_a_lifted_suspension_work_at_once() {
    let cluster = Cluster::start().await;
    let [admin, others @ ..] = &cluster.nodes;
    for other in others {
        let first = admin.customer(0).await;
        other.get(&first, "/").await.assert_problem(402, "insufficient_credits");
        admin.grant(&first, 30).await;
        assert_eq!(other.get(&first, "/").await.receipt(), (200, 10, 20));

        let second = admin.new_key(&first.id).await;
        assert_eq!(other.get(&second, "/").await.receipt(), (200, 10, 10));

        other.admin_patch(&first.path(""), json!({"status": "suspended"})).await.json(200);
        other.get(&first, "/").await.assert_problem(403, "customer_suspended");
        admin.admin_patch(&first.path(""), json!({"status": "active"})).await.json(200);
        assert_eq!(other.get(&first, "/").await.receipt(), (200, 10, 0));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_revocation_and_a_suspension_reach_busy_nodes_within_a_second() {
    let cluster = Cluster::start().await;
    let admin = &cluster.nodes[0];
    let customers = [admin.customer(1_000_000).await, admin.customer(1_000_000).await];
    let [revoked, suspended] = &customers;
    let load = Load::start(&cluster, &customers);
    cluster.upstream.wait_for_hits(50).await;
    assert_eq!(admin.admin_delete(&format!("/v1/keys/{}", revoked.key_id)).await.status, 204);
    admin.admin_patch(&suspended.path(""), json!({"status": "suspended"})).await.json(200);
    sleep(SPREADS_WITHIN).await;
    for node in &cluster.nodes {
        node.get(revoked, "/").await.assert_problem(401, "invalid_key");
        node.get(suspended, "/").await.assert_problem(403, "customer_suspended");
    }
    load.finish().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_locked_account_holds_up_only_its_own_calls() {
    let cluster = Cluster::start().await;
    let (locked, other) = (cluster.nodes[0].customer(100).await, cluster.nodes[0].customer(100).await);
    let (client, connection) =
        tokio_postgres::connect(&cluster.nodes[0].database.url(), tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    let id = i64::from_str_radix(locked.id.trim_start_matches("cus_"), 16).unwrap();
    client
        .batch_execute(&format!("BEGIN; SELECT FROM accounts WHERE customer_id = {id} FOR UPDATE"))
        .await
        .unwrap();

    let stuck =
        tokio::spawn(join_all(cluster.in_turn(3).map(|node| node.get(&locked, "/")).collect::<Vec<_>>()));
    cluster.upstream.wait_for_hits(3).await;
    for node in &cluster.nodes {
        assert_eq!(node.get(&other, "/").await.receipt().1, 10);
    }
    for answer in stuck.await.unwrap() {
        answer.assert_problem(503, "store_unavailable");
    }
    for node in &cluster.nodes {
        // The second call's batch began after the first had shown the account to be still locked.
        for _ in 0..2 {
            assert_eq!(node.get(&other, "/").await.receipt().1, 10);
        }
        node.get(&locked, "/").await.assert_problem(503, "store_unavailable");
        assert_eq!(node.admin_get("/readyz").await.status, 200);
    }
    assert_eq!(cluster.upstream.hits(), 12, "a call that could not be charged was made");

    client.batch_execute("ROLLBACK").await.unwrap();
    eventually("the rows to be stored", async || cluster.nodes[0].rows(&locked).await.len() == 6).await;
    assert_eq!(cluster.nodes[0].balance(&locked).await, 100);
    for node in &cluster.nodes {
        eventually("the customer to be served", async || node.get(&locked, "/").await.status == 200).await;
    }
}
