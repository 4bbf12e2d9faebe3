//! An upstream that keeps its own count of effects. POST is a command, GET a status check and DELETE an undo.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::support::*;

#[derive(Default)]
struct State {
    /// The key of each effect that stands.
    effects: Vec<String>,
    drops_duplicates: bool,
    /// `None` is a command that is lost.
    next_commands: VecDeque<Option<Reply>>,
    /// By method: played in place of the true answer, with no effect.
    overrides: HashMap<&'static str, Reply>,
    seen: Vec<(Instant, Request)>,
}

pub struct Device(Arc<Mutex<State>>);

impl Device {
    pub const STATUS: &str = r#"{"state":"done"}"#;

    pub fn behind(upstream: &Upstream) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        upstream.respond_with(move |request| shared.lock().answer(request));
        Self(state)
    }

    pub fn confirmation() -> Reply {
        Reply::whole(200, &[], Self::STATUS)
    }

    pub fn drop_duplicates(&self) {
        self.0.lock().drops_duplicates = true;
    }

    /// The command takes effect, whatever `reply` says.
    pub fn answer_next_command(&self, reply: Reply) {
        self.0.lock().next_commands.push_back(Some(reply));
    }

    pub fn drop_next_command(&self) {
        self.0.lock().next_commands.push_back(None);
    }

    pub fn override_with(&self, method: &'static str, reply: Reply) {
        self.0.lock().overrides.insert(method, reply);
    }

    pub fn recover(&self) {
        self.0.lock().overrides.clear();
    }

    pub fn effects(&self) -> usize {
        self.0.lock().effects.len()
    }

    pub fn seen(&self, method: &str) -> Vec<(Instant, Request)> {
        self.0.lock().seen.iter().filter(|(_, request)| request.method == method).cloned().collect()
    }

    /// The key that each command came with.
    pub fn keys(&self) -> Vec<String> {
        self.seen("POST").iter().map(|(_, request)| key_of(request)).collect()
    }

    pub async fn wait_for(&self, method: &str, count: usize) {
        eventually(&format!("{count} of {method}"), async || self.seen(method).len() >= count).await;
    }
}

fn key_of(command: &Request) -> String {
    command.header("idempotency-key").unwrap_or_default().to_owned()
}

impl State {
    fn answer(&mut self, request: &Request) -> Reply {
        self.seen.push((Instant::now(), request.clone()));
        if let Some(reply) = self.overrides.get(request.method.as_str()) {
            return reply.clone();
        }
        let position = self.effects.iter().position(|key| request.target.ends_with(&format!("/{key}")));
        match (request.method.as_str(), position) {
            ("POST", _) => self.command(key_of(request)),
            ("GET", Some(_)) => Device::confirmation(),
            ("DELETE", Some(position)) => {
                self.effects.remove(position);
                Reply::ok()
            }
            _ => Reply::status(404),
        }
    }

    fn command(&mut self, key: String) -> Reply {
        let Some(reply) = self.next_commands.pop_front().unwrap_or(Some(Reply::ok())) else {
            return Reply::reset();
        };
        if !(self.drops_duplicates && self.effects.contains(&key)) {
            self.effects.push(key);
        }
        reply
    }
}
