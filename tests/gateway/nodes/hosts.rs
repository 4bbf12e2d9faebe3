//! Finding the PostgreSQL that answers and takes writes.

use super::*;

async fn primary() -> (Upstream, Arc<Database>, u16) {
    let database = Database::start(Store::Postgres).await;
    let Database::Postgres(server) = &database else { unreachable!() };
    let port = server.port;
    (Upstream::start().await, Arc::new(database), port)
}

async fn standby_of(database: &Database) -> (Database, u16) {
    let Database::Postgres(server) = database else { unreachable!() };
    let standby = server.standby().await;
    let port = standby.port;
    (Database::Postgres(standby), port)
}

fn url_of(ports: &[u16]) -> String {
    let hosts: Vec<_> = ports.iter().map(|port| format!("127.0.0.1:{port}")).collect();
    format!("postgres://postgres@{}/postgres", hosts.join(","))
}

async fn wait_until_it_charges(node: &Gateway, customer: &Customer) {
    eventually("a call to be served", async || node.get(customer, "/").await.status == 200).await;
    let writes = async || node.admin_post("/v1/customers", json!({"name": "New"})).await.status == 201;
    eventually("a write", writes).await;
    // A bad connection left in the pool would fail one of these.
    join_all((0..20).map(|_| node.grant(customer, 1))).await;
    node.verify().await.success();
}

async fn wait_for_log(node: &Gateway, words: &[&str]) {
    eventually(words[0], async || words.iter().any(|word| node.process.stderr().contains(word))).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_node_whose_address_led_to_a_standby_for_a_while_recovers() {
    let ((upstream, database, port), switch) = (primary().await, Switch::silent().await);
    switch.lead_to(port);
    let node = node_at(&url_of(&[switch.port]), &upstream, &database).await;
    let customer = node.customer(1000).await;
    let (_standby, standby_port) = standby_of(&database).await;

    switch.lead_to(standby_port);
    switch.close_connections();
    wait_for_log(&node, &["does not allow writes", "read-only"]).await;
    for answer in join_all((0..20).map(|_| node.admin_post("/v1/customers", json!({"name": "New"})))).await {
        answer.assert_problem(503, "store_unavailable");
    }
    switch.lead_to(port);
    wait_until_it_charges(&node, &customer).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_node_leaves_a_server_that_becomes_read_only() {
    let (upstream, database, port) = primary().await;
    let switch = Switch::silent().await;
    switch.lead_to(port);
    let node = node_at(&url_of(&[switch.port]), &upstream, &database).await;
    let customer = node.customer(1000).await;
    let (standby, standby_port) = standby_of(&database).await;

    // A planned switchover: the old primary keeps its connections, and takes no more writes.
    database.execute("ALTER SYSTEM SET default_transaction_read_only = on").await;
    database.execute("SELECT pg_reload_conf()").await;
    wait_for_log(&node, &["read-only"]).await;
    standby.execute("SELECT pg_promote()").await;
    switch.lead_to(standby_port);
    wait_until_it_charges(&node, &customer).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_standby_is_passed_over_except_to_verify() {
    let (upstream, database, port) = primary().await;
    let customer = node_at(&url_of(&[port]), &upstream, &database).await.customer(100).await;
    let (_standby, standby_port) = standby_of(&database).await;
    let node = node_at(&url_of(&[standby_port, port]), &upstream, &database).await;
    assert_eq!(node.get(&customer, "/").await.receipt(), (200, 10, 90));
    run(&mut node.command(&["verify", "--database", &url_of(&[standby_port])])).await.success();

    let silent = Switch::silent().await;
    refused_start(&url_of(&[silent.port, standby_port])).await.assert_failure(&["does not allow writes"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_host_that_never_accepts_is_passed_over() {
    let ((upstream, database, port), dead) = (primary().await, DeadPort::hanging().await);
    let dead_port = dead.url.rsplit_once(':').unwrap().1.parse().unwrap();
    let node = node_at(&url_of(&[dead_port, port]), &upstream, &database).await;
    assert_eq!(node.get(&node.customer(100).await, "/").await.receipt(), (200, 10, 90));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_host_that_accepts_and_says_nothing_is_not_waited_for_again() {
    let (upstream, database, port) = primary().await;
    let (silent, live) = (Switch::silent().await, Switch::silent().await);
    live.lead_to(port);
    let node = node_at(&url_of(&[silent.port, live.port]), &upstream, &database).await;
    let customer = node.customer(1000).await;
    for _ in 0..5 {
        let before = live.accepted();
        live.close_connections();
        eventually("a new connection", async || {
            node.admin_get("/v1/customers").await.status == 200 && live.accepted() > before
        })
        .await;
    }
    wait_until_it_charges(&node, &customer).await;
    // On a busy machine the live host is sometimes slow enough for the other to be tried too.
    assert!(silent.accepted() * 2 < live.accepted(), "{} of {}", silent.accepted(), live.accepted());
}
