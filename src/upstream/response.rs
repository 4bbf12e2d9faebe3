//! An upstream's response, with its body either read whole or still arriving.

use bytes::Bytes;
use http::response;
use hyper::body::{Frame, Incoming};
use paystile_resilience::BulkheadSlot;

use super::deadlines::Deadlines;
use super::pool::{Pool, UpstreamConnection};

pub struct UpstreamResponse {
    pub head: response::Parts,
    pub body: ResponseBody,
}

pub enum ResponseBody {
    Whole(Bytes),
    Stream(Box<OpenBody>),
}

/// A response whose headers have arrived and whose body is still coming.
pub struct OpenBody {
    /// What was read while waiting to see whether the body was short.
    pub start: Vec<Frame<Bytes>>,
    pub body: Incoming,
    pub connection: UpstreamConnection,
    pub pool: Pool,
    pub deadlines: Deadlines,
    /// The upload failed, so nothing follows `start`.
    pub upload_failed: bool,
    pub slot: BulkheadSlot,
}
