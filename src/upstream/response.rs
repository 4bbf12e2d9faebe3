//! An upstream's response, with its body either read whole or still arriving.

use bytes::Bytes;
use http::response;
use hyper::body::Frame;
use paystile_resilience::BulkheadSlot;

use super::arriving::Arriving;
use super::deadlines::Deadlines;
use super::grpc::GrpcAnswer;
use super::http1::Stream;
use super::servers::Visit;

pub struct UpstreamResponse {
    pub head: response::Parts,
    pub body: ResponseBody,
    /// It is a gRPC answer to a gRPC request.
    pub is_grpc: bool,
}

pub enum ResponseBody {
    Whole(Bytes),
    Stream(Box<OpenBody>),
    Socket(Box<OpenSocket>),
}

/// A connection that has become a WebSocket.
pub struct OpenSocket {
    pub stream: Box<dyn Stream>,
    /// What the upstream sent with its 101.
    pub early: Bytes,
    pub(super) _held: (Visit, BulkheadSlot),
}

/// A response whose headers have arrived and whose body is still coming.
pub struct OpenBody {
    /// What was read while waiting to see whether the body was short.
    pub start: Vec<Frame<Bytes>>,
    pub body: Arriving,
    pub visit: Visit,
    pub grpc: Option<GrpcAnswer>,
    pub deadlines: Deadlines,
    /// The upload failed, so nothing follows `start`.
    pub upload_failed: bool,
    pub slot: BulkheadSlot,
}
