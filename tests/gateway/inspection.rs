//! The limits on request bodies that are read before the call.

use crate::support::*;

const CONFIG: &str = r#"
    server = { max_inspected_body = "1MiB", inspection_memory = "4MiB" }
    routes = [
      { path = "/chat", price = 1, when = [{ json = "/model", equals = "a" }] },
      { path = "/brief", price = 1, when = [{ json = "/model", equals = "a" }], timeout = { call = "200ms" } },
      { path = "/upload", price = 1, when = [{ header = "X-Tier" }] },
    ]
    plans.slow = { rate_limit = { requests = 1, per = "1h" } }
"#;

const MIB: usize = 1 << 20;

fn body(length: usize) -> String {
    format!(r#"{{"text":"{}","model":"a"}}"#, "x".repeat(length - 23))
}

#[tokio::test]
async fn a_body_is_read_up_to_the_limit_whether_or_not_it_declares_its_length() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, CONFIG).await;
    let post = |path, length| gateway.request(&customer, Method::POST, path).body(body(length));
    assert_eq!(post("/chat", MIB).fetch().await.status, 200);
    assert!(upstream.last_request().body == body(MIB).as_bytes());
    assert_eq!(post("/upload", 3 * MIB).header("X-Tier", "a").fetch().await.status, 200);

    let mut caller = gateway.raw(&customer).await;
    let answer = caller.call("POST /chat", &[&format!("Content-Length: {}", MIB + 1)]).await;
    answer.assert_problem(413, "too_large");
    for (length, status) in [(100, 200), (MIB, 200), (MIB + 1, 413)] {
        let mut caller = gateway.raw(&customer).await;
        caller.send_head("POST /chat", &["Transfer-Encoding: chunked"]).await;
        caller.send_chunk(body(length)).await;
        if status == 200 {
            caller.send_chunk("").await;
        }
        assert_eq!(caller.read_answer().await.status, status);
    }
    assert!(upstream.last_request().body == body(MIB).as_bytes());
}

#[tokio::test]
async fn the_key_and_the_rate_limit_are_checked_before_the_body_is_read() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, CONFIG).await;
    let mut stranger = RawClient::connect(gateway.listen, "no-key").await;
    stranger.call("POST /chat", &["Content-Length: 100"]).await.assert_problem(401, "invalid_key");
    let customer = gateway.customer_from(json!({"name": "Slow", "credits": 9, "plan": "slow"})).await;
    assert_eq!(gateway.post(&customer, "/chat", json!({"model": "a"})).await.status, 200);
    gateway
        .raw(&customer)
        .await
        .call("POST /chat", &["Content-Length: 100"])
        .await
        .assert_problem(429, "rate_limited");
}

#[tokio::test]
async fn one_customer_cannot_take_all_the_memory() {
    let (gateway, _upstream, greedy) = setup(Store::Sqlite, CONFIG).await;
    let head = ["Expect: 100-continue", &format!("Content-Length: {MIB}")];
    let mut callers = Vec::new();
    for index in 0..8 {
        let mut caller = gateway.raw(&greedy).await;
        caller.send_head("POST /chat", &head).await;
        if index == 0 {
            assert_eq!(caller.read_head().await.status, 100);
        }
        callers.push(caller);
    }
    let refused = gateway.raw(&greedy).await.call("POST /brief", &head).await;
    refused.assert_problem(503, "inspection_busy");

    let other = gateway.customer(100).await;
    assert_eq!(gateway.request(&other, Method::POST, "/chat").body(body(MIB)).fetch().await.status, 200);
    assert_eq!(gateway.post(&greedy, "/chat", json!({"model": "a"})).await.status, 200);

    let finish = async |(index, mut caller): (usize, RawClient)| {
        if index > 0 {
            assert_eq!(caller.read_head().await.status, 100);
        }
        caller.send(body(MIB)).await;
        caller.read_answer().await.status
    };
    assert_eq!(join_all(callers.into_iter().enumerate().map(finish)).await, [200; 8]);
}

#[tokio::test]
async fn bodies_that_wait_on_one_http2_connection_do_not_stop_each_other() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, CONFIG).await;
    let client = reqwest::Client::builder().no_proxy().http2_prior_knowledge().build().unwrap();
    let post = || {
        client
            .post(format!("http://{}/chat", gateway.listen))
            .bearer_auth(&customer.key)
            .body(body(MIB))
            .fetch()
    };
    assert_eq!(post().await.status, 200);
    assert!(join_all((0..10).map(|_| post())).await.iter().all(|answer| answer.status == 200));
}

#[tokio::test]
async fn bodies_that_do_not_come_lose_their_room_to_those_that_wait() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, CONFIG).await;
    let mut idle = Vec::new();
    for _ in 0..3 {
        let mut caller = gateway.raw(&gateway.customer(0).await).await;
        caller.send_head("POST /chat", &["Expect: 100-continue", &format!("Content-Length: {MIB}")]).await;
        assert_eq!(caller.read_head().await.status, 100);
        idle.push(caller);
    }
    assert_eq!(gateway.request(&customer, Method::POST, "/chat").body(body(MIB)).fetch().await.status, 200);
    let answers = idle.iter_mut().map(|caller| Box::pin(caller.read_answer()));
    futures_util::future::select_all(answers).await.0.assert_problem(503, "inspection_busy");
}
