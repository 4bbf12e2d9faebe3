//! A batch reads an account only if its node's copy is out of date. What happened in between must still count.

use super::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_charge_sees_what_another_node_changed_since_the_last_batch() {
    let cluster = Cluster::start().await;
    let [node, other, _] = &cluster.nodes;
    let customer = node.customer(55).await;
    let charged_by = async |node: &Gateway| node.get(&customer, "/").await.receipt();
    assert_eq!(charged_by(node).await, (200, 10, 45));
    assert_eq!(charged_by(other).await, (200, 10, 35));
    // The first of these is surprised by the change, and the second expects one.
    assert_eq!(charged_by(node).await, (200, 10, 25));
    other.grant(&customer, 100).await;
    assert_eq!(charged_by(node).await, (200, 10, 115));
    for left in [105, 95, 85] {
        assert_eq!(charged_by(node).await, (200, 10, left));
    }
    node.verify().await.success();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_version_that_comes_again_after_lost_commits_is_not_taken_for_the_cached_one() {
    let cluster = Cluster::start().await;
    let [node, other, _] = &cluster.nodes;
    let customer = node.customer(100).await;
    assert_eq!(node.get(&customer, "/").await.receipt(), (200, 10, 90));
    let lose_the_charge = "UPDATE accounts SET version = version - 1, balance = 100;
        UPDATE grants SET remaining = 100; DELETE FROM usage; DELETE FROM usage_daily";
    node.database.execute(lose_the_charge).await;
    other.grant(&customer, 500).await;
    assert_eq!(node.get(&customer, "/").await.receipt(), (200, 10, 590));
    node.verify().await.success();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_unchanged_account_is_charged_without_being_read() {
    let cluster = Cluster::start().await;
    let (node, gate) = (&cluster.nodes[0], Gate::default());
    let customer = node.customer(100).await;
    cluster.upstream.once(Reply::ok().behind(&gate));
    let call = tokio::spawn(node.get(&customer, "/"));
    cluster.upstream.wait_for_hits(1).await;
    // No amount of credits is so large, so whatever reads this account fails.
    node.database.execute("UPDATE accounts SET credit_limit = 1152921504606846976").await;
    gate.open();
    assert_eq!(call.await.unwrap().receipt(), (200, 10, 90));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_cap_that_this_node_changed_binds_its_next_batch() {
    let cluster = Cluster::start().await;
    let node = &cluster.nodes[0];
    let customer = node.customer(100).await;
    assert_eq!(node.get(&customer, "/").await.receipt(), (200, 10, 90));
    node.admin_patch(&format!("/v1/keys/{}", customer.key_id), json!({"cap": 20})).await.json(200);
    for left in [80, 70] {
        assert_eq!(node.get(&customer, "/").await.receipt(), (200, 10, left));
    }
    assert_eq!(node.get(&customer, "/").await.status, 402);
}
