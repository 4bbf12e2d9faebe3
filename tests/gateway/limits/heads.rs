//! A request's path and headers.

use super::*;

const LARGEST_HEAD: usize = 64 << 10;

#[tokio::test]
async fn a_path_and_query_may_have_16_kib() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    for (door, client) in
        doors(&gateway, &customer).iter().flat_map(|door| both_versions().map(|c| (door, c)))
    {
        let query = |length: usize| format!("?{}", "q".repeat(length - door.path.len() - 1));
        assert_eq!(door.get(&client, &query(16 << 10)).fetch().await.status, 200);
        door.get(&client, &query((16 << 10) + 1)).fetch().await.assert_problem(414, "path_too_long");
    }
    assert_eq!(gateway.metric("paystile_errors_total", &[("code", "path_too_long")]).await, 4);
}

#[tokio::test]
async fn a_request_may_have_100_headers() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    for door in doors(&gateway, &customer) {
        // HTTP/1.1 has `Host` too.
        for (client, room) in both_versions().into_iter().zip([97, 98]) {
            let with =
                |count| (0..count).fold(door.get(&client, ""), |sent, n| sent.header(format!("x-{n}"), "1"));
            assert_eq!(with(room).fetch().await.status, 200);
            with(room + 1).fetch().await.assert_problem(431, "headers_too_large");
        }
        let cookies =
            (0..200).fold(door.get(&http2_client(), ""), |sent, n| sent.header("cookie", format!("c{n}=1")));
        assert_eq!(cookies.fetch().await.status, 200);
    }
}

#[tokio::test]
async fn a_head_may_have_64_kib() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    for door in doors(&gateway, &customer) {
        let start = format!("GET {} HTTP/1.1\r\nHost: a\r\nX-API-Key: {}\r\nX-Fill: ", door.path, door.key);
        let head = |length: usize| format!("{start}{}\r\n\r\n", "x".repeat(length - start.len() - 4));
        for above in [LARGEST_HEAD + 1, 4 << 20] {
            let mut caller = door.raw().await;
            caller.send(head(LARGEST_HEAD)).await;
            assert_eq!(caller.read_answer().await.status, 200);
            caller.send(head(above)).await;
            caller.read_answer().await.assert_problem(431, "headers_too_large");
            assert_eq!(caller.read_until_closed().await, b"");
        }

        let others = format!("{}x-api-key: {}\r\naccept: */*\r\nx-fill: \r\n", door.path, door.key).len();
        let filled =
            |length: usize| door.get(&http2_client(), "").header("x-fill", "x".repeat(length - others));
        assert_eq!(filled(LARGEST_HEAD).fetch().await.status, 200);
        filled(LARGEST_HEAD + 1).fetch().await.assert_problem(431, "headers_too_large");
    }
}

#[tokio::test]
async fn what_is_not_http_gets_a_problem_and_an_upstreams_refusal_is_untouched() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    upstream.always(Reply::whole(431, &[], "HTTP/1.1 400 in a body"));
    let mut caller = gateway.raw(&customer).await;
    assert_eq!(caller.call("GET /", &[]).await.text(), "HTTP/1.1 400 in a body");
    caller.call("GET /", &["no colon"]).await.assert_problem(400, "invalid_request");
    assert_eq!(upstream.hits(), 1);
}

#[tokio::test]
async fn a_head_gets_10_seconds_but_an_idle_connection_and_a_body_get_more() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "server.idle_timeout = '5m'").await;
    let mut uploading = gateway.raw(&customer).await;
    uploading.send_head("POST /", &["Content-Length: 2"]).await;
    uploading.send("a").await;
    let started = std::time::Instant::now();
    join_all(doors(&gateway, &customer).map(async |door| {
        let request = format!("GET {}", door.path);
        let (mut idle, mut first, mut later) = (door.raw().await, door.raw().await, door.raw().await);
        idle.send("GET ").await;
        sleep(millis(100)).await;
        idle.send(format!("{} HTTP/1.1\r\nHost: a\r\nX-API-Key: {}\r\n\r\n", door.path, door.key)).await;
        assert_eq!(idle.read_answer().await.status, 200);
        idle.send("\r\n").await;
        assert_eq!(later.call(&request, &[]).await.status, 200);

        first.send("GET / HTTP/1.1\r\nX-Slow: ").await;
        later.send("GET / HTTP/1.1\r\nX-Slow: ").await;
        let (mut reader, mut writer) = later.into_halves();
        let trickle = async {
            while tokio::io::AsyncWriteExt::write_all(&mut writer, b"x").await.is_ok() {
                sleep(millis(200)).await;
            }
        };
        let mut answer = String::new();
        tokio::select! {
            _ = within_patience("a 408", tokio::io::AsyncReadExt::read_to_string(&mut reader, &mut answer)) => {}
            () = trickle => {}
        }
        assert!(answer.starts_with("HTTP/1.1 408 "), "{answer}");
        first.read_answer().await.assert_problem(408, "request_timeout");
        assert!(started.elapsed() >= Duration::from_secs(10));
        assert_eq!(idle.call(&request, &[]).await.status, 200);
    }))
    .await;
    uploading.send("b").await;
    assert_eq!(uploading.read_answer().await.receipt(), (200, 10, 90));
}

#[tokio::test]
async fn an_upstreams_head_may_have_128_kib() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    let filler = "x".repeat(128 << 10);
    upstream.once(Reply::whole(200, &[&format!("X-Big: {}", &filler[1024..])], ""));
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 90));
    upstream.once(Reply::whole(200, &[&format!("X-Big: {filler}")], ""));
    gateway.get(&customer, "/").await.assert_problem(502, "upstream_broken");
}
