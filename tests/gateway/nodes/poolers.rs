//! PgBouncer between a node and PostgreSQL.

use super::*;

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn only_a_pooler_in_session_mode_is_accepted() {
    let (upstream, database) = (Upstream::start().await, Arc::new(Database::start(Store::Postgres).await));
    for in_turn in [0, 1] {
        for idle_sessions in [0, 2, 5] {
            let settings = format!("pool_mode = transaction\nserver_round_robin = {in_turn}");
            let pooler = PgBouncer::start(&database, &settings).await;
            pooler.warm_up(idle_sessions).await;
            refused_start(&pooler.url).await.assert_failure(&["transaction", "pool_mode = session"]);
        }
    }
    let pooler = PgBouncer::start(&database, "pool_mode = statement").await;
    refused_start(&pooler.url).await.assert_failure(&["pool_mode = session"]);

    let pooler = PgBouncer::start(&database, "pool_mode = session").await;
    let node = node_at(&pooler.url, &upstream, &database).await;
    let customer = node.customer(1000).await;
    let answers = join_all((0..50).map(|_| node.get(&customer, "/"))).await;
    assert!(answers.iter().all(|answer| answer.status == 200), "{answers:?}");
    assert_eq!(node.balance(&customer).await, 500);
    node.verify().await.success();
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_change_to_transaction_mode_is_named_in_the_log() {
    let (upstream, database) = (Upstream::start().await, Arc::new(Database::start(Store::Postgres).await));
    let session = PgBouncer::start(&database, "pool_mode = session").await;
    let transaction = PgBouncer::start(&database, "pool_mode = transaction\nserver_round_robin = 1").await;
    transaction.warm_up(3).await;
    let switch = Switch::silent().await;
    switch.lead_to(session.port);
    let url = format!("postgres://postgres@127.0.0.1:{}/postgres", switch.port);
    let node = node_at(&url, &upstream, &database).await;
    let customer = node.customer(100).await;

    switch.lead_to(transaction.port);
    switch.close_connections();
    eventually("the cause", async || node.process.stderr().contains("pool_mode = session")).await;
    switch.lead_to(session.port);
    switch.close_connections();
    eventually("a call to be served", async || node.get(&customer, "/").await.status == 200).await;
}
