//! Connections to the upstream: reuse, failure and TLS.

use crate::support::*;

/// Each worker has its own pool, so only with one is it certain that a connection is reused.
const ONE_WORKER: &str = "server.workers = 1";

#[tokio::test]
async fn connections_are_reused() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, ONE_WORKER).await;
    for _ in 0..10 {
        assert_eq!(gateway.get(&customer, "/").await.status, 200);
    }
    assert!(upstream.counts().connections < 10, "{:?}", upstream.counts());
}

#[tokio::test]
async fn a_refused_connection_is_a_free_502() {
    let port = DeadPort::refusing();
    let gateway = Gateway::builder(&port.url).start().await;
    let customer = gateway.customer(100).await;
    let answer = gateway.request(&customer, Method::POST, "/").body("x").fetch().await;
    answer.assert_problem(502, "upstream_unreachable");
    assert_eq!((answer.receipt(), answer.header("x-should-retry")), ((502, 0, 100), None));
    assert!(!answer.text().contains("127.0.0.1"), "the upstream's address is private: {answer:?}");
    assert_eq!(gateway.row(&answer).await["outcome"], "upstream_error");
}

#[tokio::test]
async fn an_answer_that_is_not_http_is_a_free_502() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    upstream.always(Reply::default().bytes("220 mail ready\r\n\r\n"));
    let answer = gateway.get(&customer, "/").await;
    answer.assert_problem(502, "upstream_broken");
    assert_eq!(answer.receipt(), (502, 0, 100));
}

#[tokio::test]
async fn a_get_that_finds_its_connection_closed_is_sent_again() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, ONE_WORKER).await;
    gateway.get(&customer, "/").await.json(200);
    upstream.once(Reply::default().close());
    let answer = gateway.get(&customer, "/").await;
    assert_eq!((answer.receipt(), upstream.hits()), ((200, 10, 80), 3));
    assert_eq!(gateway.row(&answer).await["attempts"], 1);
}

#[tokio::test]
async fn a_post_that_may_have_been_sent_is_never_sent_again() {
    let config = r#"
        server.workers = 1
        routes = [
            { name = "any", path = "/", price = 10 },
            { name = "hasty", path = "/hasty", price = 10, timeout = { call = "2s" } },
        ]"#;
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    for (path, reply, status, code) in [
        ("/", Reply::default().close(), 502, "upstream_broken"),
        ("/hasty", Reply::silence(), 504, "upstream_timeout"),
    ] {
        gateway.get(&customer, "/").await.json(200);
        let hits = upstream.hits();
        upstream.once(reply);
        let answer = gateway.request(&customer, Method::POST, path).body("unlock").fetch().await;
        answer.assert_problem(status, code);
        assert_eq!(answer.header("x-should-retry"), Some("false"));
        assert_eq!((answer.number("x-credits-charged"), upstream.hits()), (0, hits + 1));
    }
}

#[tokio::test]
async fn a_connection_closed_while_idle_is_not_used() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, ONE_WORKER).await;
    let idle = Gate::default();
    upstream.once(Reply::ok().wait(&idle).close());
    gateway.get(&customer, "/").await.json(200);
    idle.open();
    upstream.wait_until_disconnected().await;
    // A round trip through the worker, which sees the close no later than this request.
    gateway.anonymous(Method::GET, "/").fetch().await.assert_problem(401, "missing_key");
    let answer = gateway.request(&customer, Method::POST, "/").body("x").fetch().await;
    assert_eq!(answer.receipt(), (200, 10, 80));
}

async fn gateway_trusting(upstream: &Upstream, authority: &str) -> Gateway {
    let builder = Gateway::builder(&upstream.url).file("ca.pem", authority);
    builder.config(r#"upstreams.api.ca_file = "ca.pem""#).start().await
}

#[tokio::test]
async fn an_https_upstream_serves_calls_and_streams() {
    let (upstream, authority) = Upstream::start_tls("127.0.0.1").await;
    let gateway = gateway_trusting(&upstream, &authority).await;
    let customer = gateway.customer(100).await;
    upstream.echo();
    let body = "0123456789".repeat(10_000);
    let answer = gateway.request(&customer, Method::POST, "/").body(body.clone()).fetch().await;
    assert_eq!((answer.receipt(), answer.text()), ((200, 10, 90), body.as_str()));

    upstream.always(Reply::events().event("one").stall());
    gateway.stream(&customer, "/").await.read_until("one").await;
}

#[tokio::test]
async fn an_https_upstream_with_the_wrong_certificate_gets_no_request() {
    let (misnamed, authority) = Upstream::start_tls("other.example.com").await;
    let (untrusted, _) = Upstream::start_tls("127.0.0.1").await;
    for upstream in [misnamed, untrusted] {
        let gateway = gateway_trusting(&upstream, &authority).await;
        let customer = gateway.customer(100).await;
        let answer = gateway.get(&customer, "/").await;
        answer.assert_problem(502, "upstream_unreachable");
        assert_eq!((answer.receipt(), upstream.counts().begun), ((502, 0, 100), 0));
    }
}

#[tokio::test]
async fn an_answer_that_nobody_asked_for_reaches_nobody() {
    const STRAY: &str = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray";
    for kind in ["semaphore", "threads"] {
        let config = format!("{ONE_WORKER}\nupstreams.api.bulkhead.kind = '{kind}'");
        let (gateway, upstream, customer) = setup(Store::Sqlite, &config).await;
        upstream.once(Reply::ok().bytes(STRAY));
        for _ in 0..2 {
            assert_eq!(gateway.get(&customer, "/").await.text(), Reply::BODY);
        }
        assert_eq!(upstream.counts().connections, 2);
    }
}

#[tokio::test]
async fn an_idle_connection_that_is_sent_something_is_closed_without_a_call() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, ONE_WORKER).await;
    let idle = Gate::default();
    upstream.once(Reply::ok().wait(&idle).bytes("HTTP/1.1 408 Idle\r\n\r\n"));
    gateway.get(&customer, "/").await.json(200);
    idle.open();
    upstream.wait_until_disconnected().await;
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 80));
}
