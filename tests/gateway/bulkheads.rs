//! Both kinds of bulkhead.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use crate::support::*;

const KINDS: [&str; 2] = ["kind = 'semaphore'", "kind = 'threads', threads = 2"];

#[tokio::test]
async fn of_a_hundred_calls_at_once_ten_run_and_ninety_are_refused_for_free() {
    for kind in KINDS {
        let config = format!("upstreams.api.bulkhead = {{ {kind}, max_concurrent_calls = 10 }}");
        let (gateway, upstream, customer) = setup(Store::Sqlite, &config).await;
        let gate = Gate::default();
        upstream.always(Reply::ok().behind(&gate));
        let mut calls: FuturesUnordered<_> =
            (0..100).map(|_| tokio::spawn(gateway.get(&customer, "/"))).collect();

        // The gate is shut, so these did not wait for a slot.
        for _ in 0..90 {
            gateway.assert_turned_away(&calls.next().await.unwrap().unwrap(), 503, "upstream_busy").await;
        }
        upstream.wait_for_hits(10).await;
        assert_eq!(gateway.upstream_status().await["in_flight"], 10);
        assert_eq!(gateway.metric("paystile_upstream_in_flight", &[("upstream", "api")]).await, 10);
        assert_eq!(gateway.metric("paystile_errors_total", &[("code", "upstream_busy")]).await, 90);
        assert_eq!(gateway.balance(&customer).await, 100);

        gate.open();
        while let Some(answer) = calls.next().await {
            assert_eq!(answer.unwrap().number("x-credits-charged"), 10);
        }
        assert_eq!((upstream.hits(), gateway.balance(&customer).await), (10, 0));
        assert_eq!(gateway.metric("paystile_upstream_in_flight", &[("upstream", "api")]).await, 0);
        gateway.verify().await.success();
    }
}

#[tokio::test]
async fn a_slot_is_held_until_the_body_ends() {
    for kind in KINDS {
        let config = format!("upstreams.api.bulkhead = {{ {kind}, max_concurrent_calls = 1 }}");
        let (gateway, upstream, customer) = setup(Store::Sqlite, &config).await;
        let gate = Gate::default();
        upstream.once(Reply::events().event("one").wait(&gate).end());
        let mut stream = gateway.stream(&customer, "/").await;
        stream.read_until("one").await;
        gateway.get(&customer, "/").await.assert_problem(503, "upstream_busy");

        gate.open();
        stream.finish().await.unwrap();
        for remaining in [80, 70, 60] {
            assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, remaining), "{kind}");
        }
    }
}

#[tokio::test]
async fn a_call_waits_for_a_slot_up_to_max_wait_duration() {
    let config = "upstreams.api.bulkhead = { max_concurrent_calls = 1, max_wait_duration = '300ms' }";
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    upstream.always(Reply::events().event("one").stall());
    let _holder = gateway.stream(&customer, "/").await;
    let answer = gateway.get(&customer, "/").await;
    gateway.assert_turned_away(&answer, 503, "upstream_busy").await;
    assert!(answer.number("x-duration-ms") >= 300, "{answer:?}");
    gateway.wait_for_queue(0).await;
}

#[tokio::test]
async fn waiting_calls_run_as_slots_come_free_and_a_full_queue_refuses() {
    for (settings, is_full) in
        [("max_wait_duration = '5m'", false), ("kind = 'threads', queue_capacity = 2", true)]
    {
        let config = format!("upstreams.api.bulkhead = {{ max_concurrent_calls = 1, {settings} }}");
        let (gateway, upstream, customer) = setup(Store::Sqlite, &config).await;
        let gate = Gate::default();
        upstream.always(Reply::ok().behind(&gate));
        let calls = tokio::spawn(join_all((0..3).map(|_| gateway.get(&customer, "/"))));
        gateway.wait_for_queue(2).await;
        upstream.wait_for_hits(1).await;
        if is_full {
            gateway.assert_turned_away(&gateway.get(&customer, "/").await, 503, "upstream_busy").await;
        }
        assert_eq!(upstream.hits(), 1);

        gate.open();
        assert!(calls.await.unwrap().iter().all(|answer| answer.status == 200));
        gateway.wait_for_queue(0).await;
        assert_eq!(gateway.balance(&customer).await, 70);
    }
}

#[tokio::test]
async fn a_waiting_call_whose_caller_left_is_not_sent() {
    let config = "upstreams.api.bulkhead = { max_concurrent_calls = 1, max_wait_duration = '5m' }";
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    upstream.once(Reply::events().event("one").stall());
    let holder = gateway.stream(&gateway.customer(100).await, "/").await;
    let mut caller = gateway.raw(&customer).await;
    caller.send_head("GET /", &[]).await;
    gateway.wait_for_queue(1).await;
    caller.hang_up().await;
    drop(holder);

    assert_fields(&gateway.final_row(&customer).await, json!({"outcome": "refused", "charged": 0}));
    assert_eq!((gateway.get(&customer, "/").await.receipt(), upstream.hits()), ((200, 10, 90), 2));
}

#[tokio::test]
async fn a_refusal_is_neither_retried_nor_held_against_the_upstream() {
    let config = r#"
        [upstreams.api]
        bulkhead.max_concurrent_calls = 1
        retry = { max_attempts = 3, wait_duration = "5m" }
        circuit_breaker.minimum_number_of_calls = 2"#;
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    upstream.always(Reply::events().event("one").stall());
    let _holder = gateway.stream(&customer, "/").await;
    for _ in 0..5 {
        gateway.get(&customer, "/").await.assert_problem(503, "upstream_busy");
    }
    assert_fields(
        &gateway.upstream_status().await["breaker"],
        json!({"state": "closed", "failure_rate": null}),
    );
}

#[tokio::test]
async fn a_full_or_shut_upstream_leaves_the_others_alone() {
    for kind in KINDS {
        let healthy = Upstream::start().await;
        let config = format!(
            r#"upstreams.api.bulkhead = {{ {kind}, max_concurrent_calls = 5 }}
            upstreams.healthy = {{ url = "{}", bulkhead = {{ max_concurrent_calls = 5 }} }}
            routes = [
                {{ path = "/hung", price = 10, upstream = "api" }},
                {{ path = "/healthy", price = 10, upstream = "healthy" }},
            ]"#,
            healthy.url
        );
        let (gateway, hung, customer) = setup(Store::Sqlite, &config).await;
        hung.always(Reply::silence());
        let waiting = tokio::spawn(join_all((0..5).map(|_| gateway.get(&customer, "/hung"))));
        hung.wait_for_hits(5).await;
        gateway.get(&customer, "/hung").await.assert_problem(503, "upstream_busy");
        assert_eq!(gateway.get(&customer, "/healthy").await.receipt(), (200, 10, 90));
        gateway.switch_breaker("forced_open").await.json(200);
        assert_eq!(gateway.get(&customer, "/healthy").await.receipt(), (200, 10, 80));
        assert!(!waiting.is_finished());
    }
}

#[tokio::test]
async fn dedicated_threads_carry_large_bodies_and_finish_their_calls_at_shutdown() {
    let (mut gateway, upstream, customer) =
        setup(Store::Sqlite, "upstreams.api.bulkhead.kind = 'threads'").await;
    upstream.echo();
    let body: Vec<u8> = (0..=250).cycle().take(2 << 20).collect();
    assert!(gateway.request(&customer, Method::POST, "/").body(body.clone()).fetch().await.body == body);

    let gate = Gate::default();
    upstream.always(Reply::ok().behind(&gate));
    let call = tokio::spawn(gateway.get(&customer, "/"));
    upstream.wait_for_hits(2).await;
    gateway.terminate();
    let is_ready = async || gateway.admin_get("/readyz").await.status == 200;
    eventually("the drain to begin", async || !is_ready().await).await;
    gate.open();
    assert_eq!(call.await.unwrap().receipt(), (200, 10, 80));
    assert!(gateway.process.exit().await.success());
}
