//! Whether a request is plain HTTP, a WebSocket or gRPC, and whether its route can carry that.

use http::header::UPGRADE;
use http::request::Parts;
use http::{Method, Version};
use paystile_engine::{Code, GRPC_STATUS, Problem, is_grpc};
use paystile_ledger::GrpcStatus;

use super::forward::Context;
use super::idempotency::IDEMPOTENCY_KEY;
use crate::header_list;
use crate::upstream::Protocol;

pub fn of(head: &Parts) -> Protocol {
    if header_list::items(&head.headers, UPGRADE).any(|protocol| protocol.eq_ignore_ascii_case(b"websocket"))
    {
        Protocol::WebSocket
    } else if is_grpc(&head.headers) {
        Protocol::Grpc
    } else {
        Protocol::Http
    }
}

pub fn require_carried(
    Context { snapshot, route, protocol, .. }: Context<'_>,
    head: &Parts,
) -> Result<(), Problem> {
    let refuse = |detail| Problem::new(Code::InvalidRequest, detail);
    let unimplemented = |detail| refuse(detail).with_header(GRPC_STATUS, GrpcStatus::UNIMPLEMENTED.0.into());
    Err(match protocol {
        Protocol::Http => return Ok(()),
        Protocol::WebSocket if route.websocket.is_none() => {
            refuse("This route does not take a WebSocket. Use plain requests.")
        }
        Protocol::WebSocket if (&head.method, head.version) != (&Method::GET, Version::HTTP_11) => {
            refuse("Open a WebSocket with a GET on HTTP/1.1.")
        }
        Protocol::Grpc if head.version != Version::HTTP_2 => unimplemented("gRPC needs HTTP/2."),
        Protocol::Grpc if !snapshot.upstreams[route.upstream].config.http2 => {
            unimplemented("This route does not take gRPC. Use the API over plain HTTP.")
        }
        // Neither has an answer that could be stored and given again.
        _ if !route.public && head.headers.contains_key(IDEMPOTENCY_KEY) => {
            Problem::invalid("Idempotency-Key", "cannot be used with a WebSocket or gRPC")
        }
        _ if route.idempotency.key_required || route.idempotency.has_follow_up() => {
            unimplemented("This route makes each call take effect once, which it cannot do for gRPC.")
        }
        _ => return Ok(()),
    })
}
