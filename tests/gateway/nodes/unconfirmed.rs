//! Charges whose node died before it heard of their commit.

use super::outages::assert_unavailable;
use super::*;
use crate::pages::Browser;

/// A node that reaches its database through a relay, and one that reaches it directly.
async fn two_nodes(upstream: &Upstream) -> (Gateway, Gateway, DatabaseRelay) {
    let database = Arc::new(Database::start(Store::Postgres).await);
    let relay = DatabaseRelay::start(&database).await;
    let node = || Gateway::builder(&upstream.url).config(CONFIG);
    let relayed = node().config(&format!("server.database = {:?}", relay.url));
    (relayed.start_on(database.clone()).await, node().start_on(database).await, relay)
}

async fn wait_until_only_one_node_is_known(node: &Gateway) {
    let others = "last_commits WHERE node NOT IN (SELECT id FROM nodes)";
    eventually("the other node's calls to be closed", async || {
        node.database.count("nodes").await == 1 && node.database.count(others).await == 0
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn they_need_attention_until_they_are_refunded() {
    let upstream = Upstream::start().await;
    let (mut node, other, relay) = two_nodes(&upstream).await;
    let customer = other.customer(100).await;
    assert_eq!(node.get(&customer, "/heard").await.receipt(), (200, 10, 90));
    relay.cut_at_next_commit();
    assert_unavailable(&node.get(&customer, "/unheard").await);
    node.kill().await;
    wait_until_only_one_node_is_known(&other).await;
    assert_eq!(column(&other.list("/v1/usage?reason=unconfirmed").await, "path"), ["/unheard"]);
    assert_eq!(other.balance(&customer).await, 80);

    let console = Browser::console(&other).await;
    let page = console.get("attention").await.text().to_owned();
    let link = page.split("href=\"/console/").find(|link| link.starts_with("usage/refund?")).expect(&page);
    let link = link.split('"').next().unwrap().replace("&amp;", "&");
    assert_eq!(console.post(&link, "").await.status, 303);
    assert_eq!(other.balance(&customer).await, 90);
    assert!(!console.get("attention").await.text().contains("Unconfirmed charges"));
    other.verify().await.success();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_node_that_stops_or_dies_while_idle_leaves_none() {
    let upstream = Upstream::start().await;
    let (mut node, other, _relay) = two_nodes(&upstream).await;
    let customer = other.customer(100).await;
    assert_eq!(node.get(&customer, "/").await.receipt(), (200, 10, 90));
    node.stop().await;
    wait_until_only_one_node_is_known(&other).await;

    node.restart().await;
    assert_eq!(node.get(&customer, "/").await.receipt(), (200, 10, 80));
    let confirmed = "last_commits WHERE cardinality(calls) = 0";
    eventually("the node to confirm its commit", async || other.database.count(confirmed).await == 1).await;
    node.kill().await;
    wait_until_only_one_node_is_known(&other).await;
    assert_eq!(column(&other.rows(&customer).await, "reason"), [Value::Null, Value::Null]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_that_lands_while_its_node_is_being_closed_is_listed() {
    let (gateway, _upstream, customer) = setup(Store::Postgres, CONFIG).await;
    let (database, dead_node) = (&gateway.database, 7);
    let Database::Postgres(server) = &**database else { unreachable!() };
    assert_eq!(gateway.get(&customer, "/").await.status, 200);
    let (first, late) = (connect(server).await, connect(server).await);
    // The lease keeps the list until the late commit has locked it.
    let lease = "SELECT * FROM nodes LIMIT 1";
    let begin = format!(
        "CREATE TEMP TABLE lease AS {lease}; UPDATE lease SET id = {dead_node}, lease_end = lease_end + 3600000;
         INSERT INTO nodes SELECT * FROM lease; INSERT INTO last_commits VALUES ({dead_node}, 1, '{{}}')"
    );
    first.batch_execute(&begin).await.unwrap();
    let commit = format!(
        "BEGIN; UPDATE usage SET tail = {dead_node}::bigint << 32;
         UPDATE last_commits SET number = 2, calls = ARRAY(SELECT seq FROM usage) WHERE node = {dead_node}"
    );
    late.batch_execute(&commit).await.unwrap();
    database.execute(&format!("DELETE FROM nodes WHERE id = {dead_node}")).await;
    let waiting = "pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE 'WITH gone%'";
    eventually("the list to be waited for", async || database.count(waiting).await > 0).await;
    late.batch_execute("COMMIT").await.unwrap();
    eventually("the mark", async || gateway.list("/v1/usage?reason=unconfirmed").await.len() == 1).await;

    let console = Browser::console(&gateway).await;
    let menu_has_count = async || console.get("customers").await.text().contains("badge bad");
    assert!(menu_has_count().await);
    assert_eq!(gateway.admin_delete(&customer.path("")).await.status, 204);
    assert!(!menu_has_count().await, "no refund is offered once it is erased");
}
