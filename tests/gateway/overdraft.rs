//! Calls that race for the last credits, and plans that are not enforced.

use tokio::task::JoinHandle;

use crate::support::*;

on_each_store!(
    prevent_serves_exactly_what_the_balance_covers,
    a_call_at_the_edge_runs_if_the_call_before_it_fails,
    a_grant_lets_a_waiting_call_run,
    a_wait_past_the_call_timeout_gets_429,
    a_stream_holds_until_it_ends,
    no_free_ending_keeps_its_hold,
    a_caller_who_leaves_while_waiting_is_not_served,
    a_keyed_call_holds_and_its_replay_does_not,
    prevent_holds_against_a_keys_cap,
    an_unenforced_plan_shows_prices_and_takes_nothing,
);

const PREVENT: &str = r#"
    plans.default.overdraft = "prevent"
    routes = [
        { path = "/", upstream = "api", price = 10 },
        { path = "/free", upstream = "api", price = 0 },
        { path = "/short", upstream = "api", price = 10, timeout = { call = "200ms" } },
    ]"#;

/// A customer with 10 credits, and a call that holds them until `reply` has been played.
async fn at_the_edge(store: Store, reply: Reply) -> (Gateway, Upstream, Customer, JoinHandle<Answer>) {
    let (gateway, upstream, _) = setup(store, PREVENT).await;
    let customer = gateway.customer(10).await;
    upstream.once(reply);
    let holder = tokio::spawn(gateway.get(&customer, "/"));
    upstream.wait_for_hits(1).await;
    (gateway, upstream, customer, holder)
}

/// Starts a call, and sees that it outlasts the whole wait of a later one.
async fn waiting_call(gateway: &Gateway, customer: &Customer) -> JoinHandle<Answer> {
    let call = tokio::spawn(gateway.get(customer, "/"));
    gateway.get(customer, "/short").await.assert_problem(429, "credits_in_flight");
    assert!(!call.is_finished());
    call
}

fn count(answers: &[Answer], status: u16) -> usize {
    answers.iter().filter(|answer| answer.status == status).count()
}

async fn prevent_serves_exactly_what_the_balance_covers(store: Store) {
    let (gateway, upstream, customer) = setup(store, PREVENT).await;
    let gate = Gate::default();
    upstream.always(Reply::ok().behind(&gate));
    let calls = tokio::spawn(join_all((0..50).map(|_| gateway.get(&customer, "/"))));
    upstream.wait_for_hits(10).await;
    // Holds show in neither the balance nor the log.
    assert_eq!((gateway.balance(&customer).await, gateway.rows(&customer).await.len()), (100, 0));
    gate.open();

    let answers = calls.await.unwrap();
    assert_eq!((count(&answers, 200), count(&answers, 402), upstream.hits()), (10, 40, 10));
    for refused in answers.iter().filter(|answer| answer.status == 402) {
        assert_eq!(refused.assert_problem(402, "insufficient_credits")["balance"], 0);
    }
    assert_eq!(column(&gateway.rows(&customer).await, "forgiven"), [0; 50]);
    assert_eq!(gateway.balance(&customer).await, 0);
    gateway.verify().await.success();
}

async fn a_call_at_the_edge_runs_if_the_call_before_it_fails(store: Store) {
    let gate = Gate::default();
    let (gateway, upstream, customer, holder) = at_the_edge(store, Reply::status(500).behind(&gate)).await;
    let waiter = waiting_call(&gateway, &customer).await;
    assert_eq!(upstream.hits(), 1);
    gate.open();
    assert_eq!(holder.await.unwrap().receipt(), (500, 0, 10));
    assert_eq!(waiter.await.unwrap().receipt(), (200, 10, 0));
}

async fn a_grant_lets_a_waiting_call_run(store: Store) {
    let gate = Gate::default();
    let (gateway, _upstream, customer, holder) = at_the_edge(store, Reply::ok().behind(&gate)).await;
    let waiter = waiting_call(&gateway, &customer).await;
    gateway.grant(&customer, 10).await;
    assert_eq!(waiter.await.unwrap().receipt(), (200, 10, 10));
    gate.open();
    assert_eq!(holder.await.unwrap().receipt(), (200, 10, 0));
}

async fn a_wait_past_the_call_timeout_gets_429(store: Store) {
    let (gateway, upstream, customer, _holder) = at_the_edge(store, Reply::silence()).await;
    let answer = gateway.get(&customer, "/short").await;
    gateway.assert_turned_away(&answer, 429, "credits_in_flight").await;
    assert_eq!((answer.receipt(), upstream.hits()), ((429, 0, 10), 1));
    // Neither a free route nor another customer waits.
    assert_eq!(gateway.get(&customer, "/free").await.receipt(), (200, 0, 10));
    assert_eq!(gateway.get(&gateway.customer(10).await, "/").await.receipt(), (200, 10, 0));
}

async fn a_stream_holds_until_it_ends(store: Store) {
    let (gateway, upstream, _) = setup(store, PREVENT).await;
    let (customer, gate) = (gateway.customer(10).await, Gate::default());
    upstream.once(Reply::events().event("one").wait(&gate).end());
    let stream = gateway.stream(&customer, "/").await;
    let waiter = waiting_call(&gateway, &customer).await;
    gate.open();
    stream.finish().await.unwrap();
    waiter.await.unwrap().assert_problem(402, "insufficient_credits");
    assert_eq!((gateway.balance(&customer).await, upstream.hits()), (0, 1));
}

async fn no_free_ending_keeps_its_hold(store: Store) {
    let (upstream, dead) = (Upstream::start().await, DeadPort::refusing());
    let config =
        PREVENT.replace("routes = [", r#"routes = [{ path = "/dead", upstream = "dead", price = 10 },"#);
    let builder = Gateway::builder(&upstream.url).store(store).config(&config);
    let mut gateway = builder.config(&format!("upstreams.dead.url = {:?}", dead.url)).start().await;
    let customer = gateway.customer(10).await;

    upstream.always(Reply::silence());
    gateway.get(&customer, "/short").await.assert_problem(504, "upstream_timeout");
    gateway.get(&customer, "/dead").await.assert_problem(502, "upstream_unreachable");
    let gate = Gate::default();
    upstream.respond_with({
        let broken = Reply::events().event("one").wait(&gate).close();
        move |request| if request.target == "/?broken" { broken.clone() } else { Reply::silence() }
    });
    let stream = gateway.stream(&customer, "/?broken").await;
    gate.open();
    assert!(stream.finish().await.is_err());

    let (mut uploader, begun) = (gateway.raw(&customer).await, upstream.counts().begun);
    uploader.send_head("POST /", &["Transfer-Encoding: chunked"]).await;
    uploader.send_chunk("part").await;
    eventually("the upload to begin", async || upstream.counts().begun > begun).await;
    drop(uploader);

    let mut caller = gateway.raw(&customer).await;
    caller.send_head("GET /?cut", &[]).await;
    eventually("the last call to arrive", async || upstream.last_request().target == "/?cut").await;
    gateway.restart().await;

    upstream.always(Reply::ok());
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 0));
    assert_eq!(gateway.rows(&customer).await.iter().filter(|row| row["charged"] != 0).count(), 1);
    gateway.verify().await.success();
}

async fn a_caller_who_leaves_while_waiting_is_not_served(store: Store) {
    let gate = Gate::default();
    let (gateway, upstream, customer, holder) = at_the_edge(store, Reply::status(500).behind(&gate)).await;
    let mut leaver = gateway.raw(&customer).await;
    leaver.send_head("GET /", &[]).await;
    gateway.get(&customer, "/short").await.assert_problem(429, "credits_in_flight");
    leaver.hang_up().await;
    gate.open();
    holder.await.unwrap();
    eventually("three rows", async || gateway.rows(&customer).await.len() == 3).await;
    assert_eq!((gateway.get(&customer, "/").await.receipt(), upstream.hits()), ((200, 10, 0), 2));
}

async fn a_keyed_call_holds_and_its_replay_does_not(store: Store) {
    let (gateway, upstream, _) = setup(store, PREVENT).await;
    let (customer, gate) = (gateway.customer(20).await, Gate::default());
    let post =
        |path, key| gateway.request(&customer, Method::POST, path).header("idempotency-key", key).fetch();
    assert_eq!(post("/", "first").await.receipt(), (200, 10, 10));

    upstream.once(Reply::status(500).behind(&gate));
    let holder = tokio::spawn(post("/", "second"));
    upstream.wait_for_hits(2).await;
    assert_eq!(post("/", "first").await.receipt(), (200, 0, 10));
    post("/short", "third").await.assert_problem(429, "credits_in_flight");
    gate.open();
    assert_eq!(holder.await.unwrap().receipt(), (500, 0, 10));
    // The call that got 429 was never sent, so its key is free.
    assert_eq!(post("/", "third").await.receipt(), (200, 10, 0));
}

async fn prevent_holds_against_a_keys_cap(store: Store) {
    let (gateway, upstream, customer) = setup(store, PREVENT).await;
    let (capped, gate) = (gateway.limited_key(&customer, json!({"cap": 35})).await, Gate::default());
    upstream.always(Reply::ok().behind(&gate));
    let calls = tokio::spawn(join_all((0..10).map(|_| gateway.get(&capped, "/"))));
    upstream.wait_for_hits(3).await;
    upstream.always(Reply::ok());
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 90));
    gate.open();
    let answers = calls.await.unwrap();
    assert_eq!((count(&answers, 200), upstream.hits(), gateway.balance(&customer).await), (3, 4, 60));
    for refused in answers.iter().filter(|answer| answer.status != 200) {
        refused.assert_problem(402, "key_cap_reached");
    }
}

async fn an_unenforced_plan_shows_prices_and_takes_nothing(store: Store) {
    let config = r#"plans.trial = { enforce = false, overdraft = "prevent" }"#;
    let (gateway, upstream, _) = setup(store, config).await;
    let customer = gateway.customer_from(json!({"name": "Acme", "plan": "trial", "credits": 5})).await;
    let capped = gateway.limited_key(&customer, json!({"cap": 1})).await;
    for caller in [&customer, &capped] {
        let answer = gateway.get(caller, "/").await;
        assert_eq!(answer.receipt(), (200, 0, 5));
        let row =
            json!({"outcome": "served", "reason": "not_enforced", "price": 10, "charged": 0, "forgiven": 0});
        assert_fields(&gateway.row(&answer).await, row);
    }
    upstream.once(Reply::status(500));
    assert_eq!(gateway.row(&gateway.get(&customer, "/").await).await["reason"], "server_error");

    gateway.admin_patch(&customer.path(""), json!({"plan": "default"})).await.json(200);
    gateway.get(&customer, "/").await.assert_problem(402, "insufficient_credits");
    gateway.verify().await.success();
}
