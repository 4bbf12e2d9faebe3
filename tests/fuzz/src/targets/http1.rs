//! The reader of an upstream's HTTP/1.1 response, against hyper's client.

use bytes::Bytes;
use futures_util::FutureExt;
use http::header::TRANSFER_ENCODING;
use http::{HeaderMap, Method, Request, StatusCode};
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::pieces;
use crate::http1::body::Decoder;
use crate::http1::head::{self, LARGEST};

#[derive(Debug, PartialEq)]
struct Response {
    status: StatusCode,
    headers: HeaderMap,
    body: Vec<u8>,
    trailers: Option<HeaderMap>,
}

pub fn check(data: &[u8]) {
    let response = ours([data].into_iter());
    assert_eq!(response, ours(pieces(data)));
    let expected = hypers(data);
    // hyper ignores a `Transfer-Encoding` that is not ASCII. The gateway goes on to refuse it.
    let mut codings = expected.iter().flat_map(|expected| expected.headers.get_all(TRANSFER_ENCODING));
    if codings.all(|coding| coding.as_bytes().is_ascii()) {
        assert_eq!(response, expected);
    }
}

fn ours<'a>(mut reads: impl Iterator<Item = &'a [u8]>) -> Option<Response> {
    let mut input = Bytes::new();
    let mut read = |input: &mut Bytes| reads.next().map(|more| *input = [input, more].concat().into());
    let head = loop {
        match head::parse(&mut input, &Method::GET).ok()? {
            Some(head) => break head,
            None => read(&mut input)?,
        }
    };
    let (status, headers, mut decoder) = (head.parts.status, head.parts.headers, Decoder::new(head.framing));
    let mut response = Response { status, headers, body: Vec::new(), trailers: None };
    while !decoder.has_ended() {
        match decoder.decode(&mut input).ok()?.map(|frame| frame.into_data()) {
            Some(Ok(data)) => response.body.extend(data),
            Some(Err(frame)) => response.trailers = frame.into_trailers().ok(),
            None if decoder.has_ended() || read(&mut input).is_some() => {}
            None => decoder.close().ok()?,
        }
    }
    Some(response)
}

fn hypers(data: &[u8]) -> Option<Response> {
    let (client, mut server) = tokio::io::duplex(data.len() + 1024);
    let serve = async {
        server.read_u8().await.unwrap();
        server.write_all(data).await.unwrap();
        server.shutdown().await.unwrap();
    };
    let mut builder = hyper::client::conn::http1::Builder::new();
    let handshake = builder.max_header_size(LARGEST).handshake(TokioIo::new(client));
    let (mut sender, driver) = handshake.now_or_never().unwrap().unwrap();
    let ask = async {
        let (head, body) = sender.send_request(Request::new(Empty::<Bytes>::new())).await.ok()?.into_parts();
        let body = body.collect().await.ok()?;
        let trailers = body.trailers().cloned();
        Some(Response { status: head.status, headers: head.headers, body: body.to_bytes().into(), trailers })
    };
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async {
        tokio::spawn(driver);
        tokio::join!(serve, ask).1
    })
}
