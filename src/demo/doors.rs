//! A command that sometimes gets no answer, with the endpoints to ask about it and to take it back.

use std::collections::VecDeque;
use std::future::pending;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use axum::routing::{get, post};
use parking_lot::Mutex;
use serde_json::json;

use super::devices::{failure, json_line, with_device};

const REMEMBERED: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Scenario {
    AnswerLost,
    CommandLost,
    Answered,
}

/// Successive commands cycle through these scenarios.
const SCENARIOS: [Scenario; 3] = [Scenario::AnswerLost, Scenario::CommandLost, Scenario::Answered];

#[derive(Default)]
struct Doors {
    commands: usize,
    /// The key and the device of each command that took effect.
    unlocked: VecDeque<(String, String)>,
}

type Shared = State<Arc<Mutex<Doors>>>;

impl Doors {
    fn receive(&mut self, key: &str, device: &str) -> Scenario {
        let scenario = SCENARIOS[self.commands % SCENARIOS.len()];
        self.commands += 1;
        if scenario != Scenario::CommandLost {
            self.unlocked.push_front((key.to_owned(), device.to_owned()));
            self.unlocked.truncate(REMEMBERED);
        }
        scenario
    }
}

pub fn router() -> Router {
    Router::new()
        .route("/devices/{id}/unlock", post(unlock))
        .route("/unlocks/{key}", get(status).delete(undo))
        .with_state(Arc::default())
}

async fn unlock(State(doors): Shared, Path(id): Path<String>, headers: HeaderMap) -> Response {
    let Some(key) = headers.get("idempotency-key").and_then(|key| key.to_str().ok()) else {
        return failure(StatusCode::BAD_REQUEST, "no Idempotency-Key");
    };
    let answer = with_device(&id, |_| unlocked(&id));
    if answer.status().is_success() && doors.lock().receive(key, &id) != Scenario::Answered {
        return pending().await;
    }
    answer
}

async fn status(State(doors): Shared, Path(key): Path<String>) -> Response {
    match doors.lock().unlocked.iter().find(|(known, _)| *known == key) {
        Some((_, device)) => unlocked(device),
        None => failure(StatusCode::NOT_FOUND, "no such command"),
    }
}

async fn undo(State(doors): Shared, Path(key): Path<String>) -> StatusCode {
    doors.lock().unlocked.retain(|(known, _)| *known != key);
    StatusCode::NO_CONTENT
}

fn unlocked(device: &str) -> Response {
    json_line(&json!({"device": device, "door": "unlocked"}))
}
