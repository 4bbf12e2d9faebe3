//! Generated responses must read as hyper's client reads them, wherever they are split.

use std::future::poll_fn;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::response::Parts;
use http::{HeaderMap, Method, Request, StatusCode, Version};
use http_body_util::{BodyExt, Empty};
use hyper::body::Body;
use hyper::ext::ReasonPhrase;
use hyper_util::rt::TokioIo;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use tokio::time::timeout;

use super::head::LARGEST;
use super::script::Script;
use crate::upstream::arriving::Arriving;

/// `None` is a failure.
#[derive(Debug, Default, PartialEq)]
struct Reading {
    head: Option<(StatusCode, Version, Option<ReasonPhrase>, HeaderMap)>,
    declared: Option<u64>,
    body: Option<(Bytes, Option<HeaderMap>)>,
}

impl Reading {
    async fn of(mut head: Parts, body: impl Body) -> Self {
        let declared = body.size_hint().exact();
        let body = body.collect().await.ok().map(|body| {
            let trailers = body.trailers().cloned();
            (body.to_bytes(), trailers)
        });
        Self {
            head: Some((head.status, head.version, head.extensions.remove(), head.headers)),
            declared,
            body,
        }
    }
}

/// The reading, and whether the connection may be used again. `None` if it waits for more.
fn ours(method: &Method, script: &Script) -> Option<(Reading, bool)> {
    let reading = async {
        let mut connection = script.ask(Request::builder().method(method), b"");
        let head = loop {
            match poll_fn(|context| connection.poll_head(context)).await {
                Ok(Some(head)) => break head,
                Ok(None) => {}
                Err(_) => return (Reading::default(), false),
            }
        };
        let mut body = Arriving::Http1(connection);
        let reading = Reading::of(head, &mut body).await;
        (
            reading,
            body.into_http1().is_some_and(|mut connection| connection.is_reusable() && connection.is_quiet()),
        )
    };
    reading.now_or_never()
}

fn hypers(method: &Method, script: &Script) -> Option<(Reading, bool)> {
    let reading = async {
        let mut builder = hyper::client::conn::http1::Builder::new();
        let builder = builder.max_header_size(LARGEST).max_buf_size(LARGEST);
        let (mut sender, driver) = builder.handshake(TokioIo::new(script.clone())).await.unwrap();
        tokio::spawn(driver);
        let request = Request::builder().method(method).body(Empty::<Bytes>::new()).unwrap();
        let Ok(response) = sender.send_request(request).await else { return (Reading::default(), false) };
        let (head, body) = response.into_parts();
        let reading = Reading::of(head, body).await;
        (reading, sender.ready().await.is_ok() && !sender.is_closed())
    };
    // The clock is paused, so this ends as soon as both tasks wait.
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async { timeout(Duration::from_secs(1), reading).await.ok() })
}

fn chunked_body() -> impl Strategy<Value = String> {
    let chunk = ("0{0,2}", "[a0\r\n]{1,18}", "[ \t]?(;a(=\"b;\")?)?", any::<bool>()).prop_map(
        |(zeros, data, extension, is_upper)| {
            let size = if is_upper { format!("{:X}", data.len()) } else { format!("{:x}", data.len()) };
            format!("{zeros}{size}{extension}\r\n{data}\r\n")
        },
    );
    (vec(chunk, 0..3), "00?(;last)?\r\n([Xy]-Sum: ?[a-c]{0,2}\r\n){0,2}\r\n")
        .prop_map(|(chunks, end)| chunks.concat() + &end)
}

/// The headers that frame a body, and the body.
fn framed_body() -> impl Strategy<Value = (String, String)> {
    let counted = ("[a0\r\n]{0,12}", 0..6).prop_map(|(body, form)| {
        let length = body.len();
        let value = match form {
            0 => format!("{length}, {length}"),
            1 => format!("0{length}\r\ncontent-length:{length} "),
            _ => length.to_string(),
        };
        (format!("Content-Length: {value}\r\n"), body)
    });
    let doubtful = "(Content-Length: (|2|3|2,3|2,|\\+2|-2|0x2|2 2|1844674407370955161[3-6])\r\n){0,2}\
        (Transfer-Encoding: (|chunked|gzip|gzip, chunked|chunked, gzip|chunked,)\r\n){0,2}";
    prop_oneof![
        counted,
        ("Transfer-Encoding: [cC]hunked\r\n", chunked_body()),
        (doubtful, prop_oneof![chunked_body(), "a{0,4}"]),
    ]
}

fn response() -> impl Strategy<Value = Vec<u8>> {
    let interim =
        "(HTTP/1\\.1 (100 Continue|102 |103 Hints\r\nLink: </a>\r\nContent-Length: 3)\r\n\r\n){0,2}";
    let status = "HTTP/1\\.[01] (200 OK|200 Fine|200|200 é|204 No Content|304 Same|404 Not Found|999 )\r?\n";
    let status = prop_oneof![status, "HTTP/1\\.1 200 OK\r\n"];
    let headers = "((Connection: (close|Keep-Alive|a, Close)|X-[aA]:[ \t]?[a-cé]{0,3} ?)\r\n){0,2}";
    let extra = prop_oneof![4 => "", 1 => "\r\n|x|HTTP/1\\.1 200 OK\r\n\r\n"];
    (interim, status, headers, framed_body(), extra).prop_map(
        |(interim, status, headers, (framing, body), extra)| {
            format!("{interim}{status}{headers}{framing}\r\n{body}{extra}").into_bytes()
        },
    )
}

fn damaged_response() -> impl Strategy<Value = Vec<u8>> {
    (response(), any::<Index>(), 0..4, select(&b"\r\n \t\0:;,+0fg\x7f\xff"[..])).prop_map(
        |(mut bytes, at, kind, byte)| {
            let at = at.index(bytes.len());
            match kind {
                0 => bytes.truncate(at.max(1)),
                1 => drop(bytes.remove(at)),
                2 => bytes.insert(at, byte),
                _ => bytes[at] = byte,
            }
            bytes
        },
    )
}

fn splits(bytes: &[u8]) -> impl Iterator<Item = Vec<&[u8]>> {
    let in_two = (1..bytes.len()).map(|at| vec![&bytes[..at], &bytes[at..]]);
    in_two.chain([vec![bytes], bytes.chunks(1).collect()])
}

fn method() -> impl Strategy<Value = Method> {
    select(vec![Method::GET, Method::GET, Method::GET, Method::POST, Method::HEAD])
}

proptest! {
    #![proptest_config(crate::seeded::cases(1024))]

    #[test]
    fn a_response_reads_as_hyper_reads_it(bytes in prop_oneof![response(), damaged_response()], method in method()) {
        let close = &b""[..];
        let (expected, _) = hypers(&method, &Script::new([&bytes[..], close])).unwrap();
        for pieces in splits(&bytes) {
            let script = Script::new(pieces.iter().copied().chain([close]));
            let (reading, is_reusable) = ours(&method, &script).unwrap();
            prop_assert_eq!(&reading, &expected, "{:?}", Vec::from_iter(pieces.iter().map(|piece| piece.escape_ascii().to_string())));
            prop_assert!(!is_reusable);
        }
    }

    #[test]
    fn a_connection_is_reused_when_hyper_reuses_it(bytes in prop_oneof![response(), damaged_response()], method in method()) {
        let reuses = |read: Option<(Reading, bool)>| read.is_some_and(|(_, is_reusable)| is_reusable);
        let expected = reuses(hypers(&method, &Script::new([&bytes[..]])));
        // Unlike hyper, we close after a response that has both.
        let text = String::from_utf8_lossy(&bytes);
        let may_have_both = text.contains("Content-Length:") && text.contains("Transfer-Encoding:");
        for pieces in splits(&bytes) {
            let is_reusable = reuses(ours(&method, &Script::new(pieces)));
            prop_assert!(is_reusable == expected || expected && may_have_both, "{} for {:?}", is_reusable, text);
        }
    }
}
