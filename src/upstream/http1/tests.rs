use std::future::poll_fn;

use bytes::Bytes;
use futures_util::FutureExt;
use http::Request;
use http_body_util::BodyExt;
use hyper::body::Body;

use super::head::{LARGEST, MOST_HEADERS};
use super::script::Script;
use super::{Background, Connection, Fault};
use crate::upstream::arriving::Arriving;

const EMPTY: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

async fn read_head(connection: &mut Connection) -> Result<(), Fault> {
    while poll_fn(|context| connection.poll_head(context)).await?.is_none() {}
    Ok(())
}

/// `None` if it waits for more.
fn body_of(response: &str) -> Option<Result<Bytes, Fault>> {
    let mut connection = Script::new([response.as_bytes()]).ask(Request::get("/"), b"");
    let reading = async {
        read_head(&mut connection).await?;
        Ok(Arriving::Http1(connection).collect().await?.to_bytes())
    };
    reading.now_or_never()
}

#[test]
fn what_is_not_the_body_is_bounded() {
    let (malformed, long) = (Some(Err(Fault::Malformed)), "0".repeat(LARGEST));
    let with_headers = |count| format!("HTTP/1.1 204 \r\n{}\r\n", "A: b\r\n".repeat(count));
    assert_eq!(body_of(&with_headers(MOST_HEADERS)), Some(Ok(Bytes::new())));
    assert_eq!(body_of(&format!("HTTP/1.1 204 \r\nA: {}\r\n\r\n", &long[30..])), Some(Ok(Bytes::new())));
    for response in [
        with_headers(MOST_HEADERS + 1),
        format!("HTTP/1.1 204 \r\nA: {long}"),
        format!("HTTP/1.1 204 \r\nA: {}\r\n\r\n", &long[10..]),
        format!("HTTP/1.1 204 \r\n{}: b\r\n\r\n", &long[..70_000]),
        "\r\n".repeat(LARGEST),
        format!("{CHUNKED}{long}"),
        format!("{CHUNKED}10000000000000000\r\n"),
        format!("{CHUNKED}{}", format!("1;{}\r\na\r\n", &long[..1000]).repeat(17)),
        format!("{CHUNKED}0\r\nA: {long}"),
        format!("{CHUNKED}0\r\n{}\r\n", "A: b\r\n".repeat(MOST_HEADERS + 1)),
    ] {
        assert_eq!(body_of(&response), malformed, "{response:.80}");
    }
}

#[tokio::test]
async fn a_request_is_framed_by_its_body_and_not_by_its_headers() {
    let misleading = Request::put("/a?b").header("host", "x").header("content-length", 9);
    for (request, body, sent) in [
        (Request::get("/"), "", "GET / HTTP/1.1\r\nhost: api\r\n\r\n"),
        (Request::post("/"), "", "POST / HTTP/1.1\r\nhost: api\r\ncontent-length: 0\r\n\r\n"),
        (
            Request::get("/").header("content-length", 0),
            "",
            "GET / HTTP/1.1\r\nhost: api\r\ncontent-length: 0\r\n\r\n",
        ),
        (
            misleading.header("transfer-encoding", "chunked").header("a", "1").header("a", "2"),
            "abc",
            "PUT /a?b HTTP/1.1\r\nhost: api\r\na: 1\r\na: 2\r\ncontent-length: 3\r\n\r\nabc",
        ),
    ] {
        let script = Script::new([EMPTY]);
        let mut connection = script.ask(request, body.as_bytes());
        read_head(&mut connection).await.unwrap();
        assert_eq!(str::from_utf8(&script.0.lock().received), Ok(sent));
        assert!(connection.is_reusable());
    }
}

#[tokio::test]
async fn a_connection_in_doubt_is_not_reused() {
    let both = b"HTTP/1.1 304 \r\nContent-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n";
    for (request, room, response) in [
        (Request::post("/"), 60, EMPTY),
        (Request::post("/").header("connection", "close"), usize::MAX, EMPTY),
        (Request::post("/"), usize::MAX, &[EMPTY, EMPTY].concat()),
        (Request::post("/"), usize::MAX, b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n"),
        (Request::post("/"), usize::MAX, both),
        (Request::connect("/"), usize::MAX, EMPTY),
    ] {
        let script = Script::new([response]);
        script.0.lock().room = room;
        let mut connection = script.ask(request, &[0; 100]);
        read_head(&mut connection).await.unwrap();
        assert!(!connection.is_reusable(), "{}", response.escape_ascii());
    }
}

#[tokio::test]
async fn an_upgrade_keeps_what_came_with_its_head() {
    let mut connection = Script::new([&b"HTTP/1.1 101 \r\n\r\nhello"[..]]).ask(Request::get("/"), b"");
    read_head(&mut connection).await.unwrap();
    assert!(!connection.is_reusable());
    assert_eq!(connection.upgrade().await.unwrap().1, "hello");
}

#[tokio::test]
async fn a_background_body_ends_with_its_last_byte_and_gives_its_connection_back() {
    let script = Script::new([&b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n"[..], b"ab", b"cd"]);
    let mut connection = script.ask(Request::get("/"), b"");
    read_head(&mut connection).await.unwrap();
    let mut body = Arriving::Background(Box::new(Background::spawn(connection, None)));
    for (data, left) in [("ab", 2), ("cd", 0)] {
        assert_eq!(body.frame().await.unwrap().unwrap().into_data().unwrap(), data);
        assert_eq!((body.size_hint().exact(), body.is_end_stream()), (Some(left), left == 0));
    }
    assert!(body.into_http1().unwrap().is_reusable());
}
