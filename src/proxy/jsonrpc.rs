//! Paystile's own refusals as JSON-RPC errors, which MCP clients show to their users.

use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Incoming};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Reply;
use crate::inspection::Inspected;
use crate::routing::JSONRPC_ID;

const LONGEST_ID: usize = 256;

/// A refused caller may have no API key, so little is read for it, and not for long.
const LONGEST_REFUSED_BODY: usize = 16 << 10;
const WAIT_FOR_REFUSED_BODY: Duration = Duration::from_millis(500);

/// The id of a request whose body was inspected.
pub fn id(request: &Inspected, body: &[u8]) -> Option<Value> {
    let span = request.span(&JSONRPC_ID).filter(|span| span.len() <= LONGEST_ID)?;
    serde_json::from_slice(body.get(span)?).ok()
}

/// The id of a request that was refused before its body was read.
pub async fn id_of_refused(body: Incoming) -> Option<Value> {
    #[derive(Deserialize)]
    struct Message {
        id: Value,
    }
    if body.size_hint().lower() > LONGEST_REFUSED_BODY as u64 {
        return None;
    }
    let whole =
        tokio::time::timeout(WAIT_FOR_REFUSED_BODY, Limited::new(body, LONGEST_REFUSED_BODY).collect());
    let whole = whole.await.ok()?.ok()?.to_bytes();
    // serde would also read a batch as a struct, by position.
    let is_object = whole.trim_ascii_start().starts_with(b"{");
    serde_json::from_slice::<Message>(&whole).ok().filter(|_| is_object).map(|message| message.id)
}

/// Leaves any response but a refusal as it is. An error that answers a request by its id has the status 200, since
/// clients read the body of no other.
pub fn convert(response: &mut Response<Reply>, id: Option<Value>) {
    let Reply::Refusal(problem) = response.body() else { return };
    let mut problem: serde_json::Map<String, Value> = serde_json::from_slice(problem).unwrap_or_default();
    let message = problem.remove("message");
    problem.remove("error");
    let id = id.filter(|id| id.is_string() || id.is_number());
    // JSON-RPC reserves only negative codes.
    let error = json!({"code": response.status().as_u16(), "message": message, "data": problem});
    *response.body_mut() =
        Reply::Whole(Bytes::from(json!({"jsonrpc": "2.0", "id": id, "error": error}).to_string()));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if id.is_some() {
        *response.status_mut() = StatusCode::OK;
    }
}
