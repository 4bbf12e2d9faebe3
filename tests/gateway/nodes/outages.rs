//! PostgreSQL goes away and comes back. No node is restarted.

use super::*;

pub(super) fn assert_unavailable(answer: &Answer) {
    answer.assert_problem(503, "store_unavailable");
    assert!(answer.header("retry-after").is_some(), "{answer:?}");
    assert_eq!(answer.header("x-credits-charged"), None, "{answer:?}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_unconfirmed_call_is_free_and_new_calls_are_not_made() {
    let cluster = Cluster::start().await;
    let (node, gate) = (&cluster.nodes[0], Gate::default());
    let (customer, unseen) = (node.customer(100).await, node.customer(0).await);
    cluster.upstream.once(Reply::ok().behind(&gate));
    let call = tokio::spawn(node.request(&customer, Method::POST, "/unconfirmed").fetch());
    cluster.upstream.wait_for_hits(1).await;
    cluster.relay.cut();
    gate.open();
    let answer = call.await.unwrap();
    assert_unavailable(&answer);
    assert_eq!(answer.header("x-should-retry"), Some("false"));
    assert!(node.process.stderr().contains("/unconfirmed"), "the row is not in the log");

    let stranger = Customer { key: "no-such-key".to_owned(), ..unseen.clone() };
    for node in &cluster.nodes {
        for caller in [&customer, &unseen, &stranger] {
            assert_unavailable(&node.get(caller, "/").await);
        }
        assert_unavailable(&node.admin_get("/v1/customers").await);
        assert_eq!(
            (node.admin_get("/readyz").await.status, node.admin_get("/healthz").await.status),
            (503, 200)
        );
    }
    assert_eq!(cluster.upstream.hits(), 1);

    cluster.relay.restore();
    cluster.wait_until_ready().await;
    let row = node.final_row(&customer).await;
    assert_fields(&row, json!({"status": 503, "charged": 0, "reason": "store_unavailable"}));
    for (node, left) in cluster.nodes.iter().zip([90, 80, 70]) {
        assert_eq!(node.get(&customer, "/").await.receipt(), (200, 10, left));
    }
    node.verify().await.success();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_whose_answer_is_lost_is_charged_once_or_refunded() {
    let cluster = Cluster::start().await;
    let Cluster { nodes: [node, other, _], relay, upstream } = &cluster;

    // The answer is lost to a charge, then to a hold, then to a claim; the database is back in time.
    let (plain, strict, claimer) =
        (node.customer(10).await, cluster.strict_customer(10).await, node.customer(10).await);
    let get = |customer| node.request(customer, Method::GET, "/");
    for (customer, request) in
        [(&plain, get(&plain)), (&strict, get(&strict)), (&claimer, keyed(node, &claimer, "/", "k"))]
    {
        relay.cut_at_next_commit();
        let call = tokio::spawn(request.fetch());
        relay.wait_until_cut().await;
        relay.restore();
        assert_eq!(call.await.unwrap().receipt(), (200, 10, 0));
        cluster.wait_until_ready().await;
        assert_eq!(column(&other.rows(customer).await, "charged"), [10]);
    }
    assert_eq!(upstream.hits(), 3);

    let customer = node.customer(100).await;
    relay.cut_at_next_commit();
    assert_unavailable(&node.get(&customer, "/").await);
    relay.restore();
    cluster.wait_until_ready().await;
    eventually("the refund", async || other.final_row(&customer).await["refunded_at"].is_string()).await;
    assert_eq!(column(&other.list("/v1/grants?kind=refund").await, "credits"), [10]);
    assert_eq!(other.balance(&customer).await, 100);
    node.verify().await.success();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn under_load_through_outages_only_receipts_are_paid_for() {
    const GRANTED: u64 = 1_000_000;
    let mut cluster = Cluster::start().await;
    let customers = [cluster.nodes[0].customer(GRANTED).await, cluster.strict_customer(GRANTED).await];
    let load = Load::start(&cluster, &customers);
    let Cluster { relay, upstream, .. } = &cluster;
    for _ in 0..3 {
        upstream.wait_for_hits(upstream.hits() + 50).await;
        relay.cut_at_next_commit();
        relay.wait_until_cut().await;
        sleep(millis(300)).await;
        relay.restore();
    }
    upstream.wait_for_hits(upstream.hits() + 50).await;
    relay.stall();
    // Longer than a call waits for its charge.
    sleep(millis(6000)).await;
    relay.restore();
    cluster.wait_until_ready().await;
    upstream.wait_for_hits(upstream.hits() + 50).await;
    let answers = load.finish().await;
    // A node that stops first stores what it still has.
    for node in &mut cluster.nodes[1..] {
        assert!(node.stop().await.success());
    }

    let mut charges = net_charges(&cluster.nodes[0], &customers, GRANTED).await;
    let (served, refused): (Vec<_>, Vec<_>) = answers.iter().partition(|answer| answer.status == 200);
    assert!(!refused.is_empty());
    for answer in refused {
        answer.assert_problem(503, "store_unavailable");
    }
    for answer in served {
        assert_eq!(charges.remove(answer.transaction_id()), Some(10), "{answer:?}");
    }
    assert_eq!(charges, HashMap::new(), "charges without a receipt");
    cluster.nodes[0].verify().await.success();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_cut_longer_than_the_lease_harms_no_live_node() {
    outlast_the_lease(DatabaseRelay::cut).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_stall_longer_than_the_lease_harms_no_live_node() {
    outlast_the_lease(DatabaseRelay::stall).await;
}

async fn outlast_the_lease(begin_outage: fn(&DatabaseRelay)) {
    let cluster = Cluster::start().await;
    let (customer, gate) = (cluster.strict_customer(30).await, Gate::default());
    cluster.upstream.always(Reply::ok().behind(&gate));
    let calls =
        cluster.nodes.iter().zip(["a", "b", "c"]).map(|(node, key)| keyed(node, &customer, "/", key).fetch());
    let calls = tokio::spawn(join_all(calls.collect::<Vec<_>>()));
    cluster.upstream.wait_for_hits(3).await;
    // By now every node watches the others' leases.
    sleep(LEASE * 2 / 3).await;
    begin_outage(&cluster.relay);
    // A stall of this length ends before any statement times out, so no renewal fails.
    sleep(LEASE + millis(400)).await;
    cluster.relay.restore();
    cluster.wait_until_ready().await;
    sleep(LEASE * 2).await;

    gate.open();
    for answer in calls.await.unwrap() {
        assert_eq!((answer.status, answer.number("x-credits-charged")), (200, 10), "{answer:?}");
    }
    for node in &cluster.nodes {
        assert!(!node.process.stderr().contains("lease has lapsed"), "a live node was taken for dead");
    }
    assert_eq!((cluster.nodes[0].balance(&customer).await, cluster.upstream.hits()), (0, 3));
}
