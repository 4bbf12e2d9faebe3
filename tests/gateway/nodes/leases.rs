//! A node that dies or falls silent.

use rustix::process::Signal;

use super::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_node_killed_under_load_loses_no_receipt() {
    const GRANTED: u64 = 1_000_000;
    let mut cluster = Cluster::start().await;
    let customers = [cluster.nodes[0].customer(GRANTED).await, cluster.strict_customer(GRANTED).await];
    let load = Load::start(&cluster, &customers);
    cluster.upstream.wait_for_hits(200).await;
    cluster.nodes[2].kill().await;
    cluster.upstream.wait_for_hits(cluster.upstream.hits() + 200).await;
    let answers = load.finish().await;

    let mut charges = net_charges(&cluster.nodes[0], &customers, GRANTED).await;
    for answer in &answers {
        assert_eq!((answer.status, charges.remove(answer.transaction_id())), (200, Some(10)), "{answer:?}");
    }
    assert!(charges.len() <= 4, "more charges without a receipt than the node had callers: {charges:?}");
    cluster.nodes[0].verify().await.success();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_dead_nodes_holds_claims_and_streams_clear_when_its_lease_lapses() {
    let Cluster { nodes: [mut dead, survivor, _third], upstream, relay: _relay } = Cluster::start().await;
    let holder = dead.customer_from(json!({"name": "Strict", "plan": "strict", "credits": 10})).await;
    let (claimer, streamer) = (dead.customer(100).await, dead.customer(100).await);
    upstream.once(Reply::events().event("a").stall());
    let _stream = dead.stream(&streamer, "/").await;
    for request in [dead.request(&holder, Method::GET, "/"), keyed(&dead, &claimer, "/", "k")] {
        upstream.once(Reply::silence());
        tokio::spawn(request.send());
    }
    upstream.wait_for_hits(3).await;
    keyed(&survivor, &claimer, "/", "k").fetch().await.assert_problem(409, "call_in_progress");
    dead.kill().await;

    assert_eq!(survivor.get(&holder, "/").await.receipt(), (200, 10, 0));
    assert_fields(&survivor.final_row(&streamer).await, json!({"outcome": "interrupted", "charged": 0}));
    let unknown = async || survivor.list("/v1/usage?outcome=unknown").await.len();
    eventually("the keyed call to be unknown", async || unknown().await == 1).await;
    keyed(&survivor, &claimer, "/", "k").fetch().await.assert_problem(409, "outcome_unknown");
    assert_eq!((upstream.hits(), survivor.balance(&claimer).await), (4, 100));
    survivor.verify().await.success();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_late_answer_of_a_paused_node_never_charges_twice() {
    let Cluster { nodes: [mut paused, other, _third], upstream, relay: _relay } = Cluster::start().await;
    let holder = other.customer_from(json!({"name": "Strict", "plan": "strict", "credits": 10})).await;
    let (claimer, streamer) = (other.customer(100).await, other.customer(100).await);
    let gate = Gate::default();
    upstream.once(Reply::events().event("a").wait(&gate).end());
    let stream = paused.stream(&streamer, "/").await;
    (0..2).for_each(|_| upstream.once(Reply::ok().behind(&gate)));
    let command = tokio::spawn(keyed(&paused, &claimer, "/commands", "k").fetch());
    let held = tokio::spawn(paused.get(&holder, "/"));
    upstream.wait_for_hits(3).await;
    paused.process.signal(Signal::STOP);

    // The others take it for dead: the status check charges its command, and its hold goes to another call.
    eventually("the command to be charged", async || other.balance(&claimer).await == 90).await;
    assert_eq!(other.get(&holder, "/").await.receipt(), (200, 10, 0));
    assert_eq!(other.final_row(&streamer).await["outcome"], "interrupted");
    gate.open();
    paused.process.signal(Signal::CONT);

    let command = command.await.unwrap();
    assert_eq!(command.receipt(), (200, 10, 90));
    assert_eq!(column(&other.rows(&claimer).await, "id"), [command.transaction_id()]);
    let held = held.await.unwrap();
    assert_fields(&other.row(&held).await, json!({"charged": 0, "forgiven": 10}));
    stream.finish().await.unwrap();
    assert_fields(&other.final_row(&streamer).await, json!({"outcome": "served", "charged": 10}));
    assert_eq!(other.balance(&streamer).await, 90);
    assert_eq!(paused.get(&claimer, "/").await.receipt(), (200, 10, 80));
    other.verify().await.success();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_stream_that_was_taken_for_dead_is_charged_even_if_its_commit_takes_two_tries() {
    let (mut gateway, upstream, customer) = setup(Store::Postgres, "").await;
    let gate = Gate::default();
    upstream.once(Reply::events().event("a").wait(&gate).end());
    let stream = gateway.stream(&customer, "/").await;
    // A sequence is not rolled back, so only the first try divides by zero.
    let close_and_fail_once = "UPDATE usage SET outcome = 'interrupted'; CREATE SEQUENCE tries MINVALUE 0;
        ALTER TABLE usage ADD CHECK (1 / nextval('tries') >= 0) NOT VALID";
    gateway.database.execute(close_and_fail_once).await;
    gate.open();

    stream.finish().await.unwrap();
    gateway.process.watch("the failed try", |it| it.stderr().find("division by zero")).await;
    assert_fields(&gateway.final_row(&customer).await, json!({"outcome": "served", "charged": 10}));
    gateway.verify().await.success();
}
