//! The corners of RFC 9110 and 9112: early answers, interim answers, empty bodies and transfer codings.

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::support::*;

fn over_http2(gateway: &Gateway, method: Method, path: &str) -> reqwest::RequestBuilder {
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE);
    builder
        .http2_prior_knowledge()
        .build()
        .unwrap()
        .request(method, format!("http://{}{path}", gateway.listen))
}

/// Answers 413 to a request line, and closes with the upload unread.
async fn refuse_uploads(listener: TcpListener) {
    loop {
        let mut socket = BufReader::new(listener.accept().await.unwrap().0);
        socket.read_line(&mut String::new()).await.unwrap();
        socket.write_all(b"HTTP/1.1 413 Too Large\r\nContent-Length: 7\r\n\r\ntoo big").await.unwrap();
    }
}

#[tokio::test]
async fn an_answer_that_has_arrived_beats_a_failed_upload() {
    const SIZE: usize = 8 << 20;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let gateway = Gateway::builder(&format!("http://{}", listener.local_addr().unwrap())).start().await;
    tokio::spawn(refuse_uploads(listener));
    let customer = gateway.customer(1000).await;
    for round in 0..60 {
        let mut caller = gateway.raw(&customer).await;
        caller.send_head("POST /", &[&format!("Content-Length: {SIZE}")]).await;
        let (answer, mut upload) = caller.into_halves();
        let uploading = tokio::spawn(async move { (upload.write_all(&vec![0; SIZE]).await, upload) });
        let status =
            within_patience("an answer", BufReader::new(answer).lines().next_line()).await.unwrap().unwrap();
        assert!(status.starts_with("HTTP/1.1 413"), "{status} in round {round}");
        uploading.abort();
    }
    gateway.wait_for_in_flight(0).await;
}

#[tokio::test]
async fn a_body_that_was_read_whole_arrives_whole_after_an_early_answer() {
    const SIZE: usize = 1_000_000;
    for kind in ["semaphore", "threads"] {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        // Small segments and a small window keep most of the body in the gateway.
        socket2::SockRef::from(&socket).set_tcp_mss(1460).unwrap();
        socket.set_recv_buffer_size(16 << 10).unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = socket.listen(1).unwrap();
        let builder = Gateway::builder(&format!("http://{}", listener.local_addr().unwrap()));
        let gateway = builder.config(&format!("upstreams.api.bulkhead.kind = '{kind}'")).start().await;
        let request = gateway.request(&gateway.customer(100).await, Method::POST, "/");
        let call = tokio::spawn(request.header("Idempotency-Key", "k").body(vec![0; SIZE]).fetch());
        let mut upstream = listener.accept().await.unwrap().0;
        upstream.read_u8().await.unwrap();
        upstream.write_all(b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n").await.unwrap();
        assert_eq!(call.await.unwrap().receipt(), (202, 10, 90));

        let mut received = Vec::new();
        within_patience("the rest of the request", upstream.read_to_end(&mut received)).await.unwrap();
        assert_eq!(received.iter().filter(|&&byte| byte == 0).count(), SIZE);
    }
}

#[tokio::test]
async fn an_upload_goes_on_while_the_caller_leaves_the_answer_unread() {
    const SIZE: usize = 8 << 20;
    for kind in ["semaphore", "threads"] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let builder = Gateway::builder(&format!("http://{}", listener.local_addr().unwrap()));
        let gateway = builder.config(&format!("upstreams.api.bulkhead.kind = '{kind}'")).start().await;
        let mut caller = gateway.raw(&gateway.customer(100).await).await;
        caller.send_head("POST /", &[&format!("Content-Length: {SIZE}")]).await;
        let (mut upload, mut answer) = listener.accept().await.unwrap().0.into_split();
        upload.read_u8().await.unwrap();
        answer.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        // More than every buffer on the way can hold.
        let (mut endless, mut sink) = (tokio::io::repeat(0).take(1 << 30), tokio::io::sink());
        let mut upload = upload.take(SIZE as u64);
        let uploading =
            async { tokio::join!(caller.send(vec![0; SIZE]), tokio::io::copy(&mut upload, &mut sink)) };
        tokio::select! {
            ((), received) = within_patience("the upload", uploading) => assert_eq!(received.unwrap(), SIZE as u64),
            ended = tokio::io::copy(&mut endless, &mut answer) => panic!("the answer ended: {ended:?}"),
        }
    }
}

#[tokio::test]
async fn a_refused_head_on_http2_has_no_body() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, "").await;
    let broke = gateway.customer(0).await;
    for (path, key, status) in
        [("/", "wrong", 401), ("/", &broke.key, 402), ("/_paystile/nothing", &broke.key, 404)]
    {
        let answer = over_http2(&gateway, Method::HEAD, path).bearer_auth(key).fetch().await;
        assert_eq!((answer.status, answer.text()), (status, ""));
        assert!(answer.number("content-length") > 0, "{answer:?}");
    }
}

#[tokio::test]
async fn an_empty_post_on_http2_has_a_length_upstream() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    for (method, length) in [(Method::POST, Some("0")), (Method::PUT, Some("0")), (Method::GET, None)] {
        over_http2(&gateway, method, "/").bearer_auth(&customer.key).fetch().await.json(200);
        let request = upstream.last_request();
        assert_eq!((request.header("content-length"), request.header("transfer-encoding")), (length, None));
    }
}

#[tokio::test]
async fn interim_answers_put_off_the_read_timeout_but_not_the_calls() {
    let routes = "routes = [
        { path = '/patient', price = 10, timeout.read = '2s' },
        { path = '/hasty', price = 10, timeout = { read = '2s', call = '2s' } },
    ]";
    let (gateway, upstream, customer) = setup(Store::Sqlite, routes).await;
    let working = (0..15).fold(Reply::default(), |reply, step| {
        reply.bytes(format!("HTTP/1.1 {} Working\r\n\r\n", 102 + step % 2)).pause(millis(250))
    });
    upstream.always(working.bytes("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"));
    let (patient, hasty) = tokio::join!(gateway.get(&customer, "/patient"), gateway.get(&customer, "/hasty"));
    assert_eq!((patient.receipt(), hasty.status), ((200, 10, 90), 504));
}

#[tokio::test]
async fn a_transfer_coding_besides_chunked_is_refused_in_both_directions() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    for headers in [
        &["Transfer-Encoding: gzip, chunked"][..],
        &["Transfer-Encoding: gzip", "Transfer-Encoding: chunked"],
    ] {
        let answer = gateway.raw(&customer).await.call("POST /", headers).await;
        answer.assert_problem(501, "unsupported_transfer_coding");
    }
    assert_eq!(upstream.counts().begun, 0);
    upstream.once(Reply::head(200, &["Transfer-Encoding: gzip, chunked"]).chunk("packed").end());
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (502, 0, 100));
}

#[tokio::test]
async fn only_http_1_0_may_leave_out_the_host() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    for (version, status) in [("1.1", 400), ("1.0", 200)] {
        let mut caller = gateway.raw(&customer).await;
        caller.send(format!("GET / HTTP/{version}\r\nX-API-Key: {}\r\n\r\n", customer.key)).await;
        assert_eq!(caller.read_answer().await.status, status);
    }
    assert_eq!(upstream.hits(), 1);
}
