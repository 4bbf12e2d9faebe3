//! The same thing asked of every node at once.

use super::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn one_invite_code_has_one_owner() {
    let cluster = Cluster::start().await;
    let body = json!({"name": "Invited", "invite_code": "1234", "credits": 5});
    let answers =
        join_all(cluster.in_turn(45).map(|node| node.admin_post("/v1/customers", body.clone()))).await;
    let (winners, losers): (Vec<_>, Vec<_>) = answers.iter().partition(|answer| answer.status == 201);
    assert_eq!(winners.len(), 1);
    for loser in losers {
        loser.assert_problem(409, "invite_code_taken");
    }
    for node in &cluster.nodes {
        assert_eq!(node.list("/v1/customers").await, [winners[0].json(201)]);
    }
    cluster.nodes[0].verify().await.success();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn one_idempotency_key_has_one_effect() {
    let cluster = Cluster::start().await;
    let customer = cluster.nodes[0].customer(100).await;
    for (round, key) in (1..).zip(["a", "b", "c", "d", "e"]) {
        let answers =
            join_all(cluster.in_turn(30).map(|node| keyed(node, &customer, "/", key).fetch())).await;
        let (first, repeats): (Vec<_>, Vec<_>) =
            answers.iter().partition(|answer| answer.header("x-credits-charged") == Some("10"));
        assert_eq!((first.len(), cluster.upstream.hits()), (1, round));
        for repeat in repeats.iter().filter(|repeat| repeat.header("idempotent-replayed").is_none()) {
            repeat.assert_problem(409, "call_in_progress");
        }
        for node in &cluster.nodes {
            let replay = keyed(node, &customer, "/", key).fetch().await;
            assert_eq!(replay.receipt(), (200, 0, 100 - 10 * round as u64));
            assert_eq!((replay.transaction_id(), replay.text()), (first[0].transaction_id(), Reply::BODY));
        }
    }
    cluster.nodes[0].verify().await.success();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn prevent_serves_exactly_what_the_balance_covers() {
    let cluster = Cluster::start().await;
    let customer = cluster.strict_customer(205).await;
    // These give their holds back, to calls that wait on any node.
    (0..5).for_each(|_| cluster.upstream.once(Reply::status(500)));
    let answers = join_all(cluster.in_turn(60).map(|node| node.get(&customer, "/"))).await;
    let count = |status| answers.iter().filter(|answer| answer.status == status).count();
    assert_eq!((count(200), count(500), count(402), cluster.upstream.hits()), (20, 5, 35, 25));
    assert_eq!(column(&cluster.nodes[1].rows(&customer).await, "forgiven"), [0; 60]);
    assert_eq!(cluster.nodes[2].balance(&customer).await, 5);
    cluster.nodes[0].verify().await.success();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_allowance_is_granted_once() {
    let mut cluster = Cluster::start().await;
    let called = cluster.nodes[0].customer_from(json!({"name": "Called", "plan": "monthly"})).await;
    let answers = join_all(cluster.in_turn(6).map(|node| node.get(&called, "/"))).await;
    assert!(answers.iter().all(|answer| answer.receipt().1 == 10), "{answers:?}");
    assert_eq!(cluster.nodes[1].balance(&called).await, 10);

    // Every node's job finds these due as it starts.
    let idle = join_all((0..10).map(|_| cluster.nodes[0].customer(0))).await;
    join_all(cluster.nodes.iter_mut().map(|node| {
        node.reconfigure(r#"plans.default.allowance = { credits = 30, every = "month" }"#);
        node.restart()
    }))
    .await;
    let allowances = async || cluster.nodes[0].list("/v1/grants?kind=allowance").await.len();
    eventually("the job to grant the allowances", async || allowances().await >= 11).await;
    for (node, customer) in cluster.in_turn(10).zip(&idle) {
        assert_eq!(node.balance(customer).await, 30);
    }
    assert_eq!(allowances().await, 11);
    cluster.nodes[0].verify().await.success();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn one_node_checks_on_each_unknown_call() {
    let cluster = Cluster::start().await;
    let customer = cluster.nodes[0].customer(100).await;
    // Slow enough for every node to look for work while a check is out.
    cluster.upstream.respond_with(|request| match request.method.as_str() {
        "POST" => Reply::reset(),
        _ => Reply::default().pause(millis(600)).bytes("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"),
    });
    for (node, key) in cluster.in_turn(6).zip(["a", "b", "c", "d", "e", "f"]) {
        keyed(node, &customer, "/commands", key).fetch().await.assert_problem(502, "upstream_broken");
    }
    let outcomes = async || column(&cluster.nodes[0].rows(&customer).await, "outcome");
    eventually("the calls to be confirmed", async || outcomes().await == ["served"; 6]).await;
    assert_eq!((cluster.upstream.hits(), cluster.nodes[1].balance(&customer).await), (12, 40));
}
