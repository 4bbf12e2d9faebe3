//! A route's settings for idempotency keys, and for following up a call whose outcome is unknown.

use std::time::Duration;

use http::Method;

use super::PathTemplate;

#[derive(Debug, Clone, Default)]
pub struct Idempotency {
    pub key_required: bool,
    pub status_check: Option<StatusCheck>,
    pub undo: Option<Undo>,
}

#[derive(Debug, Clone)]
pub struct StatusCheck {
    pub path: PathTemplate,
    pub every: Duration,
    pub give_up_after: Duration,
}

#[derive(Debug, Clone)]
pub struct Undo {
    pub method: Method,
    pub path: PathTemplate,
}

impl Idempotency {
    /// Whether the route has a status check or an undo. Both identify the call by its idempotency key.
    pub fn has_follow_up(&self) -> bool {
        self.status_check.is_some() || self.undo.is_some()
    }
}
