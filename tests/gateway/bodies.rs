//! Framing and size of request and response bodies.

use crate::support::*;

#[tokio::test]
async fn bodies_pass_unchanged_in_both_directions() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    upstream.echo();
    let mut random = fastrand::Rng::with_seed(1);
    for length in [0, 1, 70_000, 5 << 20] {
        let mut body = vec![0; length];
        random.fill(&mut body);
        let answer = gateway.request(&customer, Method::PUT, "/").body(body.clone()).fetch().await;
        assert!(answer.status == 200 && answer.body == body, "{length} bytes: {answer:?}");
    }
    assert_eq!(gateway.balance(&customer).await, 60);
}

#[tokio::test]
async fn a_chunked_upload_is_forwarded_as_it_comes() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    upstream.echo();
    for (begun, request) in [(1, "POST /"), (2, "GET /")] {
        let mut caller = gateway.raw(&customer).await;
        caller.send_head(request, &["Transfer-Encoding: chunked"]).await;
        caller.send_chunk("first,").await;
        eventually("the upload to begin", async || upstream.counts().begun == begun).await;
        caller.send_chunk("second").await;
        caller.send_chunk("").await;
        assert_eq!(caller.read_answer().await.text(), "first,second", "{request}");
    }
}

#[tokio::test]
async fn expect_100_is_answered_without_waiting_for_the_body() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    upstream.echo();
    let headers = ["Content-Length: 5", "Expect: 100-continue"];
    let mut caller = gateway.raw(&customer).await;
    caller.send_head("POST /", &headers).await;
    assert_eq!(caller.read_head().await.status, 100);
    caller.send("hello").await;
    assert_eq!(caller.read_answer().await.text(), "hello");

    let broke = gateway.customer(0).await;
    gateway.raw(&broke).await.call("POST /", &headers).await.assert_problem(402, "insufficient_credits");
}

#[tokio::test]
async fn a_request_with_two_framings_cannot_smuggle_another() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    let mut caller = gateway.raw(&customer).await;
    let key = &customer.key;
    let head = |path| format!("POST {path} HTTP/1.1\r\nHost: gateway.test\r\nX-API-Key: {key}\r\n");
    let body = format!("0\r\n\r\n{}\r\n", head("/second"));
    let framing = format!("Content-Length: {}\r\nTransfer-Encoding: chunked\r\n\r\n", body.len());
    caller.send(head("/first") + &framing + &body).await;

    let answer = caller.read_answer().await;
    assert_eq!(caller.read_until_closed().await, b"");
    if answer.status == 200 {
        let request = upstream.last_request();
        assert_eq!((upstream.hits(), request.target.as_str(), request.body.len()), (1, "/first", 0));
    } else {
        assert_eq!((answer.status, upstream.hits()), (400, 0));
    }
}

#[tokio::test]
async fn responses_without_a_body_keep_their_framing_and_are_charged() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    // On one connection, so that a stray byte would spoil the next response.
    let mut caller = gateway.raw(&customer).await;
    for (request, reply, receipt, length) in [
        ("HEAD /", Reply::head(200, &["Content-Length: 5000000"]), (200, 10, 90), Some("5000000")),
        ("HEAD /", Reply::events(), (200, 10, 80), None),
        ("DELETE /", Reply::head(204, &[]), (204, 10, 70), None),
        ("GET /", Reply::head(304, &["ETag: \"a\""]), (304, 10, 60), None),
    ] {
        upstream.once(reply);
        caller.send_head(request, &[]).await;
        let answer = caller.read_head().await;
        assert_eq!((answer.receipt(), answer.header("content-length")), (receipt, length));
    }
    assert_eq!(caller.call("GET /", &[]).await.text(), Reply::BODY);
}

#[tokio::test]
async fn a_body_that_ends_with_its_connection_is_whole() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    upstream.always(
        Reply::default().bytes("HTTP/1.0 200 OK\r\n\r\nold ").pause(millis(100)).bytes("style").close(),
    );
    assert_eq!(gateway.get(&customer, "/").await.text(), "old style");
    assert_eq!(gateway.balance(&customer).await, 90);
}

#[tokio::test]
async fn a_body_over_the_limit_gets_413_and_is_free() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, r#"server.max_request_body = "1KiB""#).await;
    let declared = gateway.raw(&customer).await.call("POST /", &["Content-Length: 1025"]).await;
    assert_eq!(upstream.counts().begun, 0);

    let mut caller = gateway.raw(&customer).await;
    caller.send_head("POST /", &["Transfer-Encoding: chunked"]).await;
    caller.send_chunk([b'x'; 1000]).await;
    caller.send_chunk([b'x'; 25]).await;
    for answer in [declared, caller.read_answer().await] {
        answer.assert_problem(413, "too_large");
        assert_eq!(answer.receipt(), (413, 0, 100));
        assert_eq!(gateway.row(&answer).await["outcome"], "refused");
    }
    assert_eq!(upstream.hits(), 0);

    let at_the_limit = gateway.request(&customer, Method::POST, "/").body(vec![b'x'; 1024]).fetch().await;
    assert_eq!(at_the_limit.receipt(), (200, 10, 90));
}

#[tokio::test]
async fn a_response_with_two_framings_is_never_cut_to_the_declared_length() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    let start = Reply::head(200, &["Content-Length: 3", "Transfer-Encoding: chunked"]).chunk("first,");
    for start in [start.clone(), start.pause(millis(200))] {
        upstream.always(start.chunk("second").end());
        assert_eq!(gateway.get(&customer, "/").await.text(), "first,second");
    }
}

#[tokio::test]
async fn a_refusal_reaches_a_caller_who_sends_a_large_body_before_reading() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, "").await;
    let mut caller = gateway.raw(&gateway.customer(0).await).await;
    caller.send_head("POST /", &["Content-Length: 16777216"]).await;
    caller.send(vec![0; 16 << 20]).await;
    caller.read_answer().await.assert_problem(402, "insufficient_credits");
}

#[tokio::test]
async fn an_upstream_cannot_forge_a_receipt_in_trailers() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    let head = Reply::head(200, &["Transfer-Encoding: chunked", "Trailer: X-Credits-Charged, X-Sum"]);
    upstream.once(head.chunk("body").bytes("0\r\nX-Credits-Charged: 999\r\nX-Sum: 7\r\n\r\n"));
    let mut caller = gateway.raw(&customer).await;
    caller.send_head("GET /", &["TE: trailers", "Connection: close"]).await;
    let sent = String::from_utf8(caller.read_until_closed().await).unwrap().to_lowercase();
    assert!(sent.contains("x-sum: 7") && !sent.contains("x-credits-charged: 999"), "{sent}");
}

#[tokio::test]
async fn a_row_keeps_only_the_start_of_a_long_path() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let id = gateway
        .get(&customer, &format!("/{}", "a".repeat(9000)))
        .await
        .header("x-transaction-id")
        .unwrap()
        .to_owned();
    let row = gateway.get(&customer, &format!("/_paystile/v1/usage/{id}")).await.json(200);
    assert_eq!(row["path"].as_str().unwrap().len(), 2048);
}

#[tokio::test]
async fn a_second_host_header_is_refused() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    gateway
        .raw(&customer)
        .await
        .call("GET /", &["Host: other.example"])
        .await
        .assert_problem(400, "invalid_request");
}
