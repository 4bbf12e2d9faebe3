//! The circuit breaker. Unless a test says otherwise, one that has opened outlasts the test.

use std::time::Instant;

use crate::support::*;

const TEN_FIVE_HALF: &str = r#"
    [upstreams.api.circuit_breaker]
    sliding_window_size = 10
    minimum_number_of_calls = 5
    failure_rate_threshold = 50
    permitted_number_of_calls_in_half_open_state = 3
    wait_duration_in_open_state = "10m""#;

const SOON_HALF_OPEN: &str = r#"
    [upstreams.api.circuit_breaker]
    wait_duration_in_open_state = "100ms"
    automatic_transition_from_open_to_half_open_enabled = true"#;

struct Scene {
    gateway: Gateway,
    upstream: Upstream,
    customer: Customer,
}

impl Scene {
    async fn start(config: &str) -> Self {
        let upstream = Upstream::start().await;
        let gateway = Gateway::builder(&upstream.url).config(TEN_FIVE_HALF).config(config).start().await;
        Self { customer: gateway.customer(1000).await, gateway, upstream }
    }

    /// One call for each status, which must reach the upstream and come back with it.
    async fn answer(&self, statuses: &[u16]) {
        for &status in statuses {
            self.upstream.always(Reply::status(status));
            let answer = self.call().await;
            assert_eq!((answer.status, answer.text()), (status, Reply::BODY));
        }
    }

    fn call(&self) -> impl Future<Output = Answer> + use<> {
        self.gateway.get(&self.customer, "/")
    }

    async fn breaker(&self) -> (String, Option<f64>) {
        let breaker = &self.gateway.upstream_status().await["breaker"];
        (text(&breaker["state"]), breaker["failure_rate"].as_f64())
    }

    async fn transitions_to(&self, state: &str) -> u64 {
        let labels = [("upstream", "api"), ("state", state)];
        self.gateway.metric("paystile_breaker_transitions_total", &labels).await
    }
}

#[tokio::test]
async fn it_goes_from_closed_through_open_and_half_open_to_closed() {
    let scene = Scene::start("upstreams.api.circuit_breaker.wait_duration_in_open_state = '1s'").await;
    scene.answer(&[500; 4]).await;
    assert_eq!(scene.breaker().await, ("closed".into(), None));
    let before_opening = Instant::now();
    scene.answer(&[500]).await;
    assert_eq!(scene.gateway.breaker_state().await, "open");

    scene.upstream.always(Reply::ok());
    eventually("a call to be let through", async || {
        let answer = scene.call().await;
        if answer.status != 200 {
            answer.assert_problem(503, "circuit_open");
        }
        answer.status == 200
    })
    .await;
    assert!(before_opening.elapsed() >= millis(1000));
    assert_eq!(scene.upstream.hits(), 6);
    for _ in 0..2 {
        assert_eq!(scene.gateway.breaker_state().await, "half_open");
        scene.answer(&[200]).await;
    }
    assert_eq!(scene.breaker().await, ("closed".into(), None));
    assert_eq!(scene.gateway.balance(&scene.customer).await, 970);
    for state in ["open", "half_open", "closed"] {
        assert_eq!(scene.transitions_to(state).await, 1, "{state}");
    }
}

#[tokio::test]
async fn an_open_breaker_sends_nothing_upstream_and_charges_nothing() {
    let scene =
        Scene::start("routes = [{ path = '/', price = 10 }, { path = '/open', public = true }]").await;
    let Scene { gateway, upstream, customer } = &scene;
    scene.answer(&[200, 200, 200, 500, 500]).await;
    assert_eq!(scene.breaker().await, ("closed".into(), Some(40.0)));
    scene.answer(&[500]).await;
    assert_eq!(scene.breaker().await, ("open".into(), Some(50.0)));

    let connections = upstream.counts().connections;
    for answer in join_all((0..20).map(|_| gateway.request(customer, Method::POST, "/").fetch())).await {
        gateway.assert_turned_away(&answer, 503, "circuit_open").await;
        assert!((300..=600).contains(&answer.number("retry-after")), "{answer:?}");
        assert_eq!(answer.header("x-should-retry"), None, "a write that was never sent is safe to repeat");
    }
    gateway.anonymous(Method::GET, "/open").fetch().await.assert_problem(503, "circuit_open");
    assert_eq!((upstream.counts().begun, upstream.counts().connections), (6, connections));
    assert_eq!(gateway.balance(customer).await, 970);

    assert_eq!(gateway.metric("paystile_errors_total", &[("code", "circuit_open")]).await, 21);
    for (state, value) in [("closed", 0), ("open", 1), ("half_open", 0), ("forced_open", 0)] {
        let labels = [("upstream", "api"), ("state", state)];
        assert_eq!(gateway.metric("paystile_breaker_state", &labels).await, value, "{state}");
    }
}

#[tokio::test]
async fn half_open_lets_only_its_probes_through() {
    let scene = Scene::start(SOON_HALF_OPEN).await;
    scene.answer(&[500; 5]).await;
    scene.gateway.wait_for_breaker("half_open").await;

    let gate = Gate::default();
    scene.upstream.always(Reply::ok().behind(&gate));
    let probes = tokio::spawn(join_all((0..3).map(|_| scene.call())));
    scene.upstream.wait_for_hits(8).await;
    scene.gateway.assert_turned_away(&scene.call().await, 503, "circuit_open").await;
    gate.open();
    assert!(probes.await.unwrap().iter().all(|answer| answer.status == 200));
    assert_eq!((scene.gateway.breaker_state().await, scene.upstream.hits()), ("closed".into(), 8));
}

#[tokio::test]
async fn probes_are_judged_by_their_rate() {
    let scene = Scene::start(SOON_HALF_OPEN).await;
    scene.answer(&[500; 5]).await;
    for (probes, openings, closings) in [([500, 500, 200], 2, 0), ([500, 200, 200], 2, 1)] {
        scene.gateway.wait_for_breaker("half_open").await;
        scene.answer(&probes).await;
        assert_eq!(
            (scene.transitions_to("open").await, scene.transitions_to("closed").await),
            (openings, closings)
        );
    }
}

#[tokio::test]
async fn a_rejection_is_a_success_unless_it_is_listed() {
    let scene = Scene::start("").await;
    scene.answer(&[400, 401, 404, 409, 422, 429]).await;
    assert_eq!(scene.breaker().await, ("closed".into(), Some(0.0)));

    let scene = Scene::start("upstreams.api.circuit_breaker.failure_statuses = ['429', '503']").await;
    scene.answer(&[500, 404, 429, 503, 429]).await;
    assert_eq!(scene.breaker().await, ("open".into(), Some(60.0)));
}

#[tokio::test]
async fn timeouts_and_broken_or_refused_connections_are_failures() {
    let scene = Scene::start("upstreams.api.timeout.call = '200ms'").await;
    for reply in [Reply::silence(), Reply::reset(), Reply::reset(), Reply::reset(), Reply::silence()] {
        scene.upstream.always(reply);
        scene.call().await;
    }
    assert_eq!(scene.breaker().await, ("open".into(), Some(100.0)));

    let port = DeadPort::refusing();
    let scene = Scene::start(&format!("upstreams.api.url = '{}'", port.url)).await;
    for _ in 0..5 {
        scene.call().await.assert_problem(502, "upstream_unreachable");
    }
    scene.call().await.assert_problem(503, "circuit_open");
}

#[tokio::test]
async fn a_call_is_one_result_however_many_attempts_it_took() {
    let scene = Scene::start("upstreams.api.retry = { max_attempts = 3, wait_duration = '1ms' }").await;
    for _ in 0..3 {
        scene.upstream.once(Reply::status(503));
        scene.upstream.once(Reply::status(503));
        scene.answer(&[200]).await;
    }
    scene.answer(&[503]).await;
    assert_eq!((scene.breaker().await, scene.upstream.hits()), (("closed".into(), None), 12));
    scene.answer(&[503]).await;
    assert_eq!(scene.breaker().await, ("closed".into(), Some(40.0)));
}

#[tokio::test]
async fn a_stream_is_judged_when_it_starts() {
    let scene = Scene::start("upstreams.api.circuit_breaker.minimum_number_of_calls = 1").await;
    let gate = Gate::default();
    scene.upstream.always(Reply::events().event("one").wait(&gate).close());
    let stream = scene.gateway.stream(&scene.customer, "/").await;
    assert_eq!(scene.breaker().await, ("closed".into(), Some(0.0)));
    gate.open();
    stream.finish().await.expect_err("a broken stream ended cleanly");
    assert_eq!(scene.breaker().await, ("closed".into(), Some(0.0)));
}

#[tokio::test]
async fn a_failure_counts_though_its_caller_left() {
    let scene = Scene::start("upstreams.api.circuit_breaker.minimum_number_of_calls = 1").await;
    let gate = Gate::default();
    scene.upstream.always(Reply::status(500).behind(&gate));
    let mut caller = scene.gateway.raw(&scene.customer).await;
    caller.send_head("GET /", &[]).await;
    scene.upstream.wait_for_hits(1).await;
    caller.hang_up().await;
    gate.open();
    scene.gateway.wait_for_breaker("open").await;
}

#[tokio::test]
async fn slow_successes_open_it() {
    let scene = Scene::start("upstreams.api.circuit_breaker.slow_call_duration_threshold = '20ms'").await;
    scene.upstream.always(Reply::default().pause(millis(50)).bytes("HTTP/1.1 204 Mock\r\n\r\n"));
    for _ in 0..5 {
        assert_eq!(scene.call().await.status, 204);
    }
    assert_eq!(scene.breaker().await, ("open".into(), Some(0.0)));
}

#[tokio::test]
async fn a_slow_upload_is_not_a_slow_call() {
    let config = r#"upstreams.api.circuit_breaker = { minimum_number_of_calls = 1, slow_call_duration_threshold = "3s" }"#;
    let scene = Scene::start(config).await;
    let mut caller = scene.gateway.raw(&scene.customer).await;
    caller.send_head("POST /", &["Transfer-Encoding: chunked"]).await;
    caller.send_chunk("part").await;
    sleep(millis(3500)).await;
    caller.send_chunk("").await;
    assert_eq!(caller.read_answer().await.status, 200);
    assert_eq!(scene.gateway.breaker_state().await, "closed", "one caller shut the others out");
}

#[tokio::test]
async fn a_time_window_forgets_old_calls() {
    let config =
        r#"upstreams.api.circuit_breaker = { sliding_window_type = "time", sliding_window_size = 1 }"#;
    let scene = Scene::start(config).await;
    scene.answer(&[500; 4]).await;
    sleep(millis(2000)).await;
    scene.answer(&[500; 4]).await;
    assert_eq!(scene.breaker().await, ("closed".into(), None));
}

#[tokio::test]
async fn openings_are_counted_from_zero_so_that_an_alert_sees_the_first() {
    let metrics = Scene::start("").await.gateway.admin_get("/metrics").await;
    let sample = r#"paystile_breaker_transitions_total{state="open",upstream="api"} 0"#;
    assert!(metrics.text().lines().any(|line| line == sample), "{}", metrics.text());
}
