//! The headers and trailers that say how a gRPC call went.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};
use paystile_ledger::GrpcStatus;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

pub const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
const GRPC_MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
const MEDIA_TYPE: &[u8] = b"application/grpc";
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

/// gRPC-Web has other media types, and is plain HTTP.
pub fn is_grpc(headers: &HeaderMap) -> bool {
    let media_type =
        headers.get(CONTENT_TYPE).and_then(|value| value.as_bytes().split_at_checked(MEDIA_TYPE.len()));
    matches!(media_type, Some((start, [] | [b'+' | b';', ..])) if start.eq_ignore_ascii_case(MEDIA_TYPE))
}

pub fn grpc_status_in(headers: &HeaderMap) -> Option<GrpcStatus> {
    headers.get(GRPC_STATUS).map(|status| GrpcStatus::parse(status.as_bytes()))
}

pub fn write_grpc_error(headers: &mut HeaderMap, status: GrpcStatus, message: &str) {
    headers.insert(GRPC_STATUS, status.0.into());
    if let Ok(message) = HeaderValue::try_from(utf8_percent_encode(message, ESCAPED).to_string()) {
        headers.insert(GRPC_MESSAGE, message);
    }
}
