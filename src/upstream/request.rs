//! The request that one server is sent.

use http::header::{CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Uri, Version};
use hyper::body::Body;

use super::upload::Outgoing;
use crate::config::UpstreamServer;

/// `None` if HTTP/2 cannot carry the `Host` of the config.
pub fn request_for(
    head: &Parts,
    body: Outgoing,
    server: &UpstreamServer,
    http2: bool,
) -> Option<Request<Outgoing>> {
    let (mut headers, length) = (head.headers.clone(), body.size_hint().exact());
    match length {
        None if http2 => drop(headers.remove(CONTENT_LENGTH)),
        None => {
            headers.remove(CONTENT_LENGTH);
            headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
        // Some servers answer 411 without it.
        Some(0) if matches!(head.method, Method::POST | Method::PUT | Method::PATCH) => {
            headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        Some(_) => {}
    }
    let mut request = Request::new(body);
    *request.method_mut() = head.method.clone();
    if http2 {
        let uri = Uri::builder().scheme(server.scheme()).authority(server.authority.as_bytes());
        *request.uri_mut() = uri.path_and_query(head.uri.path_and_query()?.clone()).build().ok()?;
        *request.version_mut() = Version::HTTP_2;
        headers.remove(HOST);
    } else {
        *request.uri_mut() = head.uri.clone();
        headers.insert(HOST, server.authority.clone());
    }
    *request.headers_mut() = headers;
    Some(request)
}
