//! A flaky service, for watching a circuit breaker open and close.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::get;
use serde_json::json;

use super::devices::{failure, json_line, with_device};

/// Each run of this many calls starts with an outage.
const CYCLE: u64 = 10;

/// Just enough to open the demo's breaker.
const FAILURES_PER_CYCLE: u64 = 3;

pub fn router() -> Router {
    Router::new().route("/devices/{id}/firmware", get(firmware)).with_state(Arc::default())
}

async fn firmware(State(calls): State<Arc<AtomicU64>>, Path(id): Path<String>) -> Response {
    with_device(&id, |_| {
        if calls.fetch_add(1, Ordering::Relaxed) % CYCLE < FAILURES_PER_CYCLE {
            failure(StatusCode::INTERNAL_SERVER_ERROR, "the firmware service is down")
        } else {
            json_line(&json!({"device": id, "firmware": "2.4.1"}))
        }
    })
}
