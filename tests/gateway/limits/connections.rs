//! How many connections there may be, and how long each may be held.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::*;

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// HTTP/2's opening, with this flow-control window, and a GET. It never opens the window, nor answers a ping.
fn http2_get(path: &str, key: &str, window: u32) -> Vec<u8> {
    let settings = [&[0, 4][..], &window.to_be_bytes()].concat();
    let fields =
        [(":method", "GET"), (":scheme", "http"), (":authority", "a"), (":path", path), ("x-api-key", key)];
    let literal = |(name, value): (&str, &str)| {
        [&[0, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat()
    };
    let (end_stream, end_headers) = (1, 4);
    let headers = frame(1, end_stream | end_headers, 1, &fields.map(literal).concat());
    [PREFACE, &frame(4, 0, 0, &settings), &headers].concat()
}

fn contains(bytes: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(text)
}

#[tokio::test]
async fn a_connection_past_the_limit_gets_503_until_one_closes() {
    let upstream = Upstream::start().await;
    let gateway = Gateway::builder(&upstream.url).open_files(256).start().await;
    for address in [gateway.admin_listen, gateway.listen] {
        let door = Door { address, path: "/v1", key: "unknown".to_owned() };
        let mut seated = Vec::new();
        for _ in 0..192 {
            seated.push(door.raw().await);
            assert_eq!(seated.last_mut().unwrap().call("GET /v1", &[]).await.status, 401);
        }
        for client in both_versions() {
            let answer = door.get(&client, "").fetch().await;
            answer.assert_problem(503, "too_many_connections");
            assert_eq!(answer.number("retry-after"), 1);
        }
        assert_eq!(seated[0].call("GET /v1", &[]).await.status, 401);
        seated.pop();
        eventually("a seat", async || door.get(&gateway.client, "").fetch().await.status == 401).await;
        join_all(seated.into_iter().map(RawClient::hang_up)).await;
    }
}

on_each_store!(running_out_of_descriptors_costs_nobody_anything);

async fn running_out_of_descriptors_costs_nobody_anything(store: Store) {
    let (upstream, gate) = (Upstream::start().await, Gate::default());
    let builder = Gateway::builder(&upstream.url).store(store).open_files(96);
    let breaker =
        "upstreams.api.circuit_breaker = { minimum_number_of_calls = 1, failure_rate_threshold = 1 }";
    let mut gateway = builder.config(breaker).start().await;
    let customer = gateway.customer(10_000).await;
    upstream.always(Reply::ok().behind(&gate));

    // One connection to the gateway, and more to the upstream than it can open.
    let (client, url) = (http2_client(), format!("http://{}/", gateway.listen));
    let call = |_| tokio::spawn(client.get(&url).bearer_auth(&customer.key).fetch());
    let mut calls: FuturesUnordered<_> = (0..100).map(call).collect();
    let refused = calls.next().await.unwrap().unwrap();
    refused.assert_problem(503, "too_many_connections");
    assert_eq!(refused.receipt(), (503, 0, 10_000));
    let mut waiting = Vec::new();
    eventually("accepting to fail", async || {
        waiting.push(gateway.raw(&customer).await);
        sleep(millis(200)).await;
        gateway.process.stderr().contains("connections cannot be accepted")
    })
    .await;

    gate.open();
    let statuses: Vec<u16> = calls.map(|answer| answer.unwrap().status).collect().await;
    assert!(statuses.iter().all(|status| [200, 503].contains(status)), "{statuses:?}");
    let served = statuses.iter().filter(|&&status| status == 200).count() as u64;
    assert!(served > 0);
    let mut last = waiting.pop().unwrap();
    eventually("a call to be served", async || last.call("GET /", &[]).await.status == 200).await;
    assert_eq!(gateway.balance(&customer).await, 10_000 - 10 * (served + 1));
    assert_eq!(gateway.breaker_state().await, "closed", "the upstream was not at fault");
    assert!(gateway.stop().await.success());
    gateway.verify().await.success();
}

#[tokio::test]
async fn an_idle_connection_is_closed_but_a_waiting_one_is_not() {
    let (mut gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    gateway.reconfigure("server.idle_timeout = '2s'");
    gateway.restart().await;
    let gate = Gate::default();
    upstream.always(Reply::ok().behind(&gate));
    let url = format!("http://{}/", gateway.listen);
    let waiting =
        both_versions().map(|client| tokio::spawn(client.get(&url).bearer_auth(&customer.key).fetch()));
    upstream.wait_for_hits(2).await;

    let openings = doors(&gateway, &customer).into_iter().flat_map(|door| {
        let http1 =
            format!("GET {} HTTP/1.1\r\nHost: a\r\nX-API-Key: {}\r\n\r\n", door.path, door.key).into_bytes();
        let http2 = http2_get(door.path, &door.key, 65_535);
        [Vec::new(), http1, PREFACE[..10].to_vec(), http2].map(|opening| (door.address, opening))
    });
    join_all(openings.map(async |(address, opening)| {
        let started = std::time::Instant::now();
        let mut caller = RawClient::connect(address, "").await;
        caller.send(opening).await;
        assert!(!contains(&caller.read_until_closed().await, "request_timeout"));
        assert!(started.elapsed() >= Duration::from_secs(2));
    }))
    .await;
    gate.open();
    for call in waiting {
        assert_eq!(call.await.unwrap().status, 200);
    }
}

#[tokio::test]
async fn a_preface_may_come_a_byte_at_a_time() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    for (door, word) in doors(&gateway, &customer).into_iter().zip(["balance", "ok\n"]) {
        let (mut caller, opening) = (door.raw().await, http2_get(door.path, &door.key, 65_535));
        for byte in &opening[..6] {
            caller.send([*byte]).await;
            sleep(millis(30)).await;
        }
        caller.send(&opening[6..]).await;
        let (mut reader, _writer) = caller.into_halves();
        let mut answer = Vec::new();
        while !contains(&answer, word) {
            let read = tokio::io::AsyncReadExt::read_buf(&mut reader, &mut answer);
            assert!(within_patience("an answer", read).await.unwrap() > 0, "{answer:?}");
        }
    }
}

#[tokio::test]
async fn an_http2_caller_that_keeps_its_window_shut_has_hung_up() {
    let config = "server.idle_timeout = '5m'\nupstreams.api.timeout.read = '2s'";
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    upstream.respond_with(|request| Reply::whole(200, &[], vec![b'x'; request.target[1..].parse().unwrap()]));
    let cases = [("/100000", 0), ("/100000", 1), ("/1000000", 0), ("/1000000", 1)];
    join_all(cases.map(async |(path, window)| {
        let mut caller = gateway.raw(&customer).await;
        caller.send(http2_get(path, &customer.key, window)).await;
        assert!(caller.read_until_closed().await.len() < 1000);
    }))
    .await;
    gateway.wait_for_in_flight(0).await;
    eventually("the charges", async || gateway.balance(&customer).await == 60).await;
}

#[tokio::test]
async fn a_stalled_http2_stream_lets_the_others_on_its_connection_finish() {
    let config = "routes = [{ path = '/{*rest}', price = 10, timeout = { read = '2s' } }]";
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    let builder = Client::builder().no_proxy().http2_prior_knowledge().http2_initial_stream_window_size(1000);
    let client = builder.build().unwrap();
    let call = || client.get(format!("http://{}/", gateway.listen)).bearer_auth(&customer.key);
    upstream.once(Reply::whole(200, &[], vec![b'x'; 100_000]));
    let _unread = Stream::open(call()).await;
    upstream.once((0..45).fold(Reply::events(), |reply, _| reply.event("more").pause(millis(100))).end());
    assert_eq!(call().fetch().await.text(), "data: more\n\n".repeat(45));
}

#[tokio::test]
async fn a_half_sent_request_does_not_hold_up_the_exit() {
    let (mut gateway, _upstream, customer) = setup(Store::Sqlite, "server.idle_timeout = '5m'").await;
    let http2 = http2_get("/", &customer.key, 65_535);
    let mut callers = Vec::new();
    for opening in [b"P", &b"GET / HTTP/1.1\r\nHost: a"[..], &http2[..10], &http2[..http2.len() - 1]] {
        let mut caller = gateway.raw(&customer).await;
        caller.send(opening).await;
        callers.push(caller);
    }
    // Connections are dealt out in order, so each worker has now seen its own.
    for _ in 0..2 {
        gateway.raw(&customer).await.call("GET /", &[]).await.json(200);
    }
    assert!(gateway.stop().await.success());
    assert_eq!(callers[1].read_until_closed().await, b"", "the head's own time limit ended it");
}
