//! Paystile's own refusals as gRPC errors.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use paystile_engine::{grpc_status_in, write_grpc_error};
use paystile_ledger::GrpcStatus;

use super::Reply;

/// Leaves any response but a refusal as it is. Clients read a status only from a 200 with gRPC's media type.
pub fn convert(response: &mut Response<Reply>) {
    let Reply::Refusal(problem) = response.body() else { return };
    let problem: serde_json::Value = serde_json::from_slice(problem).unwrap_or_default();
    let status = grpc_status_in(response.headers()).unwrap_or_else(|| status_for(response.status().as_u16()));
    write_grpc_error(response.headers_mut(), status, problem["detail"].as_str().unwrap_or_default());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    *response.status_mut() = StatusCode::OK;
    *response.body_mut() = Reply::Whole(Bytes::new());
}

fn status_for(http: u16) -> GrpcStatus {
    GrpcStatus(match http {
        499 | 408 | 504 => 4,
        403 => 7,
        402 | 413 | 429 | 431 => 8,
        404 | 405 | 501 => 12,
        502 | 503 => 14,
        401 => 16,
        _ => 3,
    })
}
