//! What is read from a request's head and taken out of it, and the start of a gRPC request's body.

use http::header::{CONNECTION, COOKIE, SEC_WEBSOCKET_PROTOCOL, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue, Request};

use super::pieces;
use crate::grpc_request::{FirstMessage, deadline};
use crate::upstream::Protocol;
use crate::{cookies, header_list, hop_by_hop, keys};

pub fn check(data: &[u8]) {
    let mut first = FirstMessage::default();
    pieces(data).for_each(|piece| first.see(piece));
    let whole = data.get(1..5).map(|length| 5 + u32::from_be_bytes(length.try_into().unwrap()) as usize);
    assert_eq!(first.is_whole(), whole.is_some_and(|whole| data.len() >= whole));
    assert_eq!(first.is_followed(), whole.is_some_and(|whole| data.len() > whole));

    let Ok(value) = HeaderValue::from_bytes(data) else { return };
    let only = |name| HeaderMap::from_iter([(name, value.clone())]);
    deadline(&only(HeaderName::from_static("grpc-timeout")), tokio::time::Instant::now());

    let mut hops = only(CONNECTION);
    let is_named = header_list::items(&hops, CONNECTION).any(|name| name.eq_ignore_ascii_case(b"cookie"));
    hops.insert(COOKIE, value.clone());
    hop_by_hop::remove(&mut hops, |_| false);
    assert_eq!(hops.len(), usize::from(!is_named));

    check_cookies(only(COOKIE), only(SET_COOKIE));
    check_keys(data, only(SEC_WEBSOCKET_PROTOCOL));
}

/// An upstream neither sees nor sets a cookie that the portal would read.
fn check_cookies(mut sent: HeaderMap, mut set: HeaderMap) {
    cookies::hide_from_upstream(&mut sent);
    cookies::refuse_from_upstream(&mut set);
    let pair = set.get(SET_COOKIE).and_then(|cookie| cookie.as_bytes().split(|&byte| byte == b';').next());
    sent.extend(pair.map(|pair| (COOKIE, HeaderValue::from_bytes(pair).unwrap())));
    assert_eq!(cookies::get(&sent, "paystile_portal"), None);
}

/// No API key is left for the upstream, and every other parameter is.
fn check_keys(query: &[u8], headers: HeaderMap) {
    let Ok(request) = Request::get([b"/a?", query].concat()).body(()) else { return };
    let (mut head, ()) = request.into_parts();
    let parameters = |uri: &http::Uri| {
        Vec::from_iter(form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned())
    };
    let mut others = parameters(&head.uri);
    others.retain(|(name, _)| name != "key");
    head.headers = headers;
    keys::take(&mut head, &["key".into()], Protocol::WebSocket);
    assert_eq!((head.uri.path(), parameters(&head.uri)), ("/a", others));
    let mut offered = header_list::items(&head.headers, SEC_WEBSOCKET_PROTOCOL);
    assert!(!offered.any(|name| name.starts_with(b"paystile.")));
}
