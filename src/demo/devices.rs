//! The sample IoT device API that the demo sells. It knows nothing of Paystile.

use std::time::Duration;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const READINGS_PER_STREAM: u32 = 5;
const READING_INTERVAL: Duration = Duration::from_millis(400);

#[derive(Serialize)]
pub struct Device {
    id: &'static str,
    location: &'static str,
    celsius: i32,
}

static DEVICES: [Device; 3] = [
    Device { id: "thermostat-1", location: "Lobby", celsius: 21 },
    Device { id: "freezer-2", location: "Cold store", celsius: -18 },
    Device { id: "boiler-3", location: "Plant room", celsius: 64 },
];

#[derive(Deserialize)]
struct Command {
    action: String,
}

#[derive(Deserialize)]
struct Batch {
    ids: Vec<String>,
}

pub fn router() -> Router {
    Router::new()
        .route("/devices", get(async || json_line(&json!({"devices": DEVICES}))))
        .route("/devices/{id}", get(read))
        .route("/readings", post(read_many))
        .route("/devices/{id}/commands", post(command))
        .route("/devices/{id}/telemetry", get(telemetry))
        .route("/devices/{id}/diagnostics", get(diagnostics))
}

async fn read(Path(id): Path<String>) -> Response {
    with_device(&id, |device| json_line(&json!(device)))
}

async fn read_many(Json(batch): Json<Batch>) -> Response {
    let devices = batch.ids.iter().map(|id| DEVICES.iter().find(|device| device.id == id));
    match devices.collect::<Option<Vec<_>>>() {
        Some(devices) => json_line(&json!({"devices": devices})),
        None => failure(StatusCode::NOT_FOUND, "no such device"),
    }
}

async fn command(Path(id): Path<String>, Json(command): Json<Command>) -> Response {
    with_device(&id, |device| {
        (StatusCode::ACCEPTED, json_line(&json!({"device": device.id, "accepted": command.action})))
    })
}

async fn telemetry(Path(id): Path<String>) -> Response {
    with_device(&id, |device| {
        Sse::new(stream::iter(1..=READINGS_PER_STREAM).then(move |sequence| async move {
            tokio::time::sleep(READING_INTERVAL).await;
            let celsius = device.celsius + fastrand::i32(-1..=1);
            Event::default().json_data(json!({"sequence": sequence, "celsius": celsius}))
        }))
    })
}

/// Always fails, to show that a server error is not charged.
async fn diagnostics(Path(id): Path<String>) -> Response {
    with_device(&id, |_| failure(StatusCode::INTERNAL_SERVER_ERROR, "the diagnostics service crashed"))
}

pub fn with_device<R: IntoResponse>(id: &str, answer: impl FnOnce(&'static Device) -> R) -> Response {
    match DEVICES.iter().find(|device| device.id == id) {
        Some(device) => answer(device).into_response(),
        None => failure(StatusCode::NOT_FOUND, "no such device"),
    }
}

pub fn failure(status: StatusCode, error: &str) -> Response {
    (status, json_line(&json!({"error": error}))).into_response()
}

/// Ends in a line break, so that the shell's prompt does not follow on the same line.
pub fn json_line(body: &Value) -> Response {
    ([(http::header::CONTENT_TYPE, "application/json")], format!("{body}\n")).into_response()
}
