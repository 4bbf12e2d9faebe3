//! Rate limits shared through Redis.

use std::sync::Arc;

use rustix::process::Signal;

use crate::support::*;

/// No call is earned back while a test runs, and only a test that says so has Redis time out.
fn config(url: &str, requests: u32) -> String {
    format!(
        r#"server = {{ redis = {url:?}, redis_timeout = "5m" }}
        plans.default.rate_limit = {{ requests = {requests}, per = "100h" }}"#
    )
}

async fn until_up(gateway: &Gateway, up: u64) {
    eventually("Redis's state", async || gateway.metric("paystile_redis_up", &[]).await == up).await;
}

async fn fallbacks(gateway: &Gateway) -> u64 {
    gateway.metric("paystile_redis_fallbacks_total", &[]).await
}

/// Sends `each` calls to every node at once.
async fn admitted(nodes: &[Gateway], customer: &Customer, each: usize) -> Vec<Answer> {
    let calls = nodes.iter().cycle().take(each * nodes.len()).map(|node| node.get(customer, "/"));
    let mut answers = join_all(calls).await;
    answers.retain(|answer| answer.status != 429);
    assert!(answers.iter().all(|answer| answer.status == 200), "{answers:?}");
    answers
}

#[tokio::test]
#[ignore = "needs Redis and PostgreSQL"]
async fn three_nodes_admit_the_limit_in_all_before_and_after_an_outage() {
    let mut redis = Redis::start(None).await;
    let config = config(&redis.url("redis", "127.0.0.1"), 100);
    let (first, upstream, _) = setup(Store::Postgres, &config).await;
    let another = || Gateway::builder(&upstream.url).config(&config).start_on(Arc::clone(&first.database));
    let (second, third) = (another().await, another().await);
    let nodes = [first, second, third];

    let customer = nodes[0].customer(100_000).await;
    let answers = admitted(&nodes, &customer, 60).await;
    let mut remaining: Vec<_> = answers.iter().map(|answer| answer.number("x-ratelimit-remaining")).collect();
    remaining.sort_unstable();
    assert_eq!((remaining, upstream.hits()), ((0..100).collect(), 100));

    redis.kill().await;
    // Each node has a limit of its own now, less what it has admitted.
    assert_eq!(admitted(&nodes, &customer, 101).await.len(), 200);
    for node in &nodes {
        assert_eq!(fallbacks(node).await, 101);
    }

    redis.restore().await;
    join_all(nodes.iter().map(|node| until_up(node, 1))).await;
    assert_eq!(admitted(&nodes, &nodes[0].customer(100_000).await, 60).await.len(), 100);
    assert!(nodes.iter().all(|node| !node.process.stderr().contains(Redis::PASSWORD)));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_headers_are_those_of_one_node_and_the_key_expires() {
    let redis = Redis::start(None).await;
    // A seventh of the period is no whole number of microseconds.
    let (gateway, _upstream, customer) =
        setup(Store::Sqlite, &config(&redis.url("redis", "127.0.0.1"), 7)).await;
    for used in 1..=7 {
        let answer = gateway.get(&customer, "/").await;
        assert_eq!(
            (answer.number("x-ratelimit-limit"), answer.number("x-ratelimit-remaining")),
            (7, 7 - used)
        );
        assert!((51_428 * used - 300..=51_429 * used).contains(&answer.number("x-ratelimit-reset")));
        assert_eq!(redis.cli(&["SCRIPT", "FLUSH"]).await, "OK");
    }
    let answer = gateway.get(&customer, "/").await;
    gateway.assert_turned_away(&answer, 429, "rate_limited").await;
    assert!((51_128..=51_429).contains(&answer.number("retry-after")), "{answer:?}");

    let key = redis.cli(&["KEYS", "paystile:rate:cus_*"]).await;
    assert!((359_700..=360_000).contains(&redis.cli(&["TTL", &key]).await.parse::<i64>().unwrap()));

    // What a clock that was set back by decades leaves behind.
    redis.cli(&["SET", &key, "8000000000000000 0"]).await;
    assert!(gateway.get(&customer, "/").await.number("retry-after") <= 51_429);
    assert!((359_700..=360_000).contains(&redis.cli(&["TTL", &key]).await.parse::<i64>().unwrap()));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_stalled_redis_is_waited_for_only_once() {
    let mut redis = Redis::start(None).await;
    let config = config(&redis.url("redis", "127.0.0.1"), 50).replace("5m", "2s");
    let (gateway, _upstream, _) = setup(Store::Sqlite, &config).await;
    let customer = gateway.customer(100_000).await;
    until_up(&gateway, 1).await;

    redis.process.signal(Signal::STOP);
    // A timeout for each would take longer than any test waits.
    within_patience("calls without Redis", async {
        for call in 0..60 {
            assert_eq!(gateway.get(&customer, "/").await.status, if call < 50 { 200 } else { 429 });
        }
    })
    .await;
    assert_eq!((fallbacks(&gateway).await, gateway.metric("paystile_redis_up", &[]).await), (60, 0));

    redis.process.signal(Signal::CONT);
    eventually("Redis to decide again", async || gateway.get(&customer, "/").await.status == 200).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_node_starts_without_redis_and_uses_it_only_while_it_can_write() {
    let mut redis = Redis::start(None).await;
    redis.kill().await;
    let (mut gateway, _upstream, customer) =
        setup(Store::Sqlite, &config(&redis.url("redis", "127.0.0.1"), 1)).await;
    assert_eq!(gateway.get(&customer, "/").await.status, 200);
    assert_eq!(gateway.get(&customer, "/").await.status, 429);

    redis.restore().await;
    until_up(&gateway, 1).await;
    assert_eq!((gateway.get(&customer, "/").await.status, fallbacks(&gateway).await), (200, 2));

    redis.cli(&["CONFIG", "SET", "maxmemory", "1"]).await;
    until_up(&gateway, 0).await;
    assert!(gateway.stop().await.success());
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn tls_needs_the_right_issuer_name_and_password() {
    let (certificate, other) = (Certificate::issued(), Certificate::issued());
    let redis = Redis::start(Some(&certificate)).await;
    let url = redis.url("rediss", "localhost");
    for (url, trusted, logged, unshared) in [
        (url.clone(), &certificate, "shared through Redis", 0),
        (url.clone(), &other, "invalid peer certificate", 1),
        (redis.url("rediss", "127.0.0.1"), &certificate, "not valid for name", 1),
        (url.replace('@', "-not@"), &certificate, "WRONGPASS", 1),
    ] {
        let upstream = Upstream::start().await;
        let ca_file = format!("server.redis_ca_file = {:?}", trusted.file("ca"));
        let mut gateway =
            Gateway::builder(&upstream.url).config(&config(&url, 1)).config(&ca_file).start().await;
        assert_eq!(gateway.get(&gateway.customer(100).await, "/").await.status, 200);
        assert_eq!(fallbacks(&gateway).await, unshared);
        gateway.process.watch(logged, |process| process.stderr().contains(logged).then_some(())).await;
        assert!(!gateway.process.stderr().contains(Redis::PASSWORD));
    }
}

#[tokio::test]
async fn a_bad_url_is_refused_without_its_password() {
    let directory = tempfile::TempDir::new().unwrap();
    for (server, cause) in [
        ("redis = 'http://:hunter2@localhost'", "redis://"),
        ("redis = 'redis://:hunter2/x@localhost'", "percent-encoded"),
        ("redis = 'redis://:hunter2@localhost', redis_ca_file = 'ca.pem'", "rediss://"),
        ("redis = 'rediss://:hunter2@localhost', redis_ca_file = 'ca.pem'", "cannot read"),
        ("database = 'postgres://u:hunter2@localhost?sslmode=allow'", "verify-full"),
    ] {
        std::fs::write(directory.path().join("paystile.toml"), format!("server = {{ {server} }}")).unwrap();
        let output = run(paystile(directory.path()).arg("check")).await;
        output.assert_failure(&["server.", cause]);
        assert!(!output.stderr.contains("hunter2"), "{output:?}");
    }
}
