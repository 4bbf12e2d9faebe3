//! Requests that would fail in obscure ways if they were forwarded.

use http::header::{CONTENT_TYPE, HOST, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue};
use paystile_engine::{Code, Problem};

const GRPC: &[u8] = b"application/grpc";
const NO_GRPC: &str = "This gateway does not carry gRPC. Use the API over plain HTTP.";

pub fn refusal(headers: &HeaderMap) -> Option<Problem> {
    let refuse = |detail| Problem::new(Code::InvalidRequest, detail);
    let mut upgrades =
        headers.get_all(UPGRADE).iter().flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
    let media_type =
        headers.get(CONTENT_TYPE).and_then(|value| value.as_bytes().split_at_checked(GRPC.len()));
    let grpc_suffix = media_type.filter(|(start, _)| start.eq_ignore_ascii_case(GRPC)).map(|(_, rest)| rest);
    if headers.get_all(HOST).iter().nth(1).is_some() {
        Some(refuse("Send one Host header, not several."))
    } else if upgrades.any(|protocol| protocol.trim_ascii().eq_ignore_ascii_case(b"websocket")) {
        Some(refuse("This gateway does not carry WebSocket. Use plain requests or server-sent events."))
    } else if let Some([] | [b'+' | b';', ..]) = grpc_suffix {
        // 12 is gRPC's UNIMPLEMENTED.
        let problem = refuse(NO_GRPC).with_header(HeaderName::from_static("grpc-status"), 12.into());
        Some(problem.with_header(HeaderName::from_static("grpc-message"), HeaderValue::from_static(NO_GRPC)))
    } else {
        None
    }
}
