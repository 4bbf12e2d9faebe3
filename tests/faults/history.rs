//! What callers, the operator and the upstreams saw in one round.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use crate::catalog::Route;

#[derive(Default)]
pub struct History {
    pub customers: Vec<Customer>,
    /// Calls are numbered across rounds, so that a straggler is never taken for a call of this one.
    pub first_call: u64,
    pub calls: Vec<Call>,
    /// By reference.
    pub grants: HashMap<String, GrantRequest>,
    /// By the id of the row.
    pub refunds: HashMap<String, Request>,
    /// By the id of the grant.
    pub deletions: HashMap<String, Request>,
    /// By job.
    pub effects: HashMap<u64, Effects>,
    pub undone_keys: HashSet<String>,
    /// Rows that a status check or the operator said had happened.
    pub confirmed: HashSet<String>,
    /// Processes that were killed.
    pub killed: HashSet<u64>,
    /// Rows that a process logged because it could not store them.
    pub logged: HashSet<String>,
}

impl History {
    pub fn next_call(&self) -> u64 {
        self.first_call + self.calls.len() as u64
    }

    pub fn call(&mut self, number: u64) -> Option<&mut Call> {
        self.calls.get_mut(number.checked_sub(self.first_call)? as usize)
    }

    pub fn standing_effects(&self, job: u64) -> &[Effect] {
        self.effects.get(&job).map_or(&[], |effects| &effects.standing)
    }
}

pub struct Customer {
    pub id: String,
    pub key: String,
}

/// What a customer wants done. The calls that repeat a command share one.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub number: u64,
    pub customer: usize,
    pub route: &'static Route,
    pub sends_key: bool,
}

/// What the upstream is to do with a call's first attempt, and when the caller is to leave.
#[derive(Clone, Copy, Debug, Default)]
pub struct Script {
    pub delay: Duration,
    pub streamed: bool,
    pub reply: Reply,
    /// Whether a command whose answer is lost is carried out.
    pub acts_unseen: bool,
    pub hang_up_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Reply {
    #[default]
    Ok,
    Status(u16),
    Hang,
    Reset,
    BrokenBody,
}

#[derive(Debug)]
pub struct Call {
    pub job: Job,
    pub script: Script,
    pub process: u64,
    pub sent: Instant,
    pub seen: Seen,
    /// The attempts that reached the upstream.
    pub attempts: u32,
    pub given: Given,
}

/// How much of a billable answer the upstream sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Given {
    Nothing,
    Start,
    All,
}

/// What the caller got.
#[derive(Clone, Debug, Default)]
pub struct Seen {
    /// With the time that it came.
    pub status: Option<(u16, Instant)>,
    pub receipt: Option<Receipt>,
    pub complete: bool,
    pub hung_up: bool,
    /// The `code` of an error of the gateway's own.
    pub code: Option<String>,
    /// The `balance` in a 402.
    pub balance: Option<i64>,
    /// The call that, by the upstream's answer, had the effect.
    pub done_by: Option<u64>,
}

impl Seen {
    pub fn status(&self) -> Option<u16> {
        self.status.map(|(status, _)| status)
    }

    pub fn has_code(&self, code: &str) -> bool {
        self.code.as_deref() == Some(code)
    }
}

#[derive(Clone, Debug)]
pub struct Receipt {
    pub id: String,
    /// A stream's receipt has none.
    pub charged: Option<i64>,
    pub remaining: i64,
    pub replayed: bool,
}

/// A request of the operator's, with all of its repeats.
#[derive(Debug)]
pub struct Request {
    pub sent: Instant,
    /// When it was first known to have been carried out.
    pub done: Option<Instant>,
    /// How many answers were 201.
    pub created: u32,
}

impl Request {
    pub fn sent_now() -> Self {
        Self { sent: Instant::now(), done: None, created: 0 }
    }

    pub fn acknowledge(&mut self, status: u16) {
        self.done.get_or_insert_with(Instant::now);
        self.created += u32::from(status == 201);
    }
}

#[derive(Debug)]
pub struct GrantRequest {
    pub customer: usize,
    pub credits: i64,
    pub expires: Option<Instant>,
    pub request: Request,
}

#[derive(Debug, Default)]
pub struct Effects {
    /// Those not undone.
    pub standing: Vec<Effect>,
    pub most_at_once: usize,
}

#[derive(Debug)]
pub struct Effect {
    pub key: String,
    pub call: u64,
}
