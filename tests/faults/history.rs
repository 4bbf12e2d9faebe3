//! What callers, the operator and the upstreams saw in one round.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::catalog::Route;
use crate::upstream::Work;
use crate::wording::Wording;

#[derive(Default)]
pub struct History {
    pub began: Timestamp,
    pub customers: Vec<Customer>,
    /// Calls are numbered across rounds, so that a straggler is never taken for a call of this one.
    pub first_call: u64,
    pub calls: Vec<Call>,
    /// By reference, as are the next two. A payment is a grant whose reference is its session.
    pub grants: HashMap<String, GrantRequest>,
    pub repayments: HashMap<String, GrantRequest>,
    pub bulk_refunds: HashMap<String, BulkRefund>,
    /// By the id of the row, as are the next.
    pub refunds: HashMap<String, Request>,
    pub resolutions: HashMap<String, Request>,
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

#[derive(Debug, Default)]
pub struct Customer {
    pub id: String,
    /// It never runs out of credits.
    pub is_rich: bool,
    pub credit_limit: i64,
    /// Each was rotated to the next.
    pub keys: Vec<Key>,
    /// The cap that those keys share, as it was set and raised. Empty if they have none.
    pub caps: Vec<(i64, Request)>,
    /// Its making, and then each change.
    pub edits: Vec<Edit>,
    pub erasure: Option<Request>,
    /// The operator changes one thing of a customer at a time.
    pub is_being_changed: bool,
}

#[derive(Debug)]
pub struct Key {
    pub id: String,
    pub secret: String,
    pub revocation: Option<Request>,
}

#[derive(Debug)]
pub struct Edit {
    /// Each edit has its own.
    pub name: String,
    pub plan: &'static str,
    /// The customer's own price.
    pub contract: Option<i64>,
    /// Of that plan.
    pub allowance: i64,
    pub request: Request,
}

/// What a customer wants done. The calls that repeat a command share one.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub number: u64,
    pub customer: usize,
    pub route: &'static Route,
    pub wording: Wording,
    pub sends_key: bool,
    /// It uses the customer's first API key, which may be revoked, and not its newest.
    pub has_old_key: bool,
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
    /// A stream whose last event is an error.
    ErrorEvent,
}

#[derive(Debug)]
pub struct Call {
    pub job: Job,
    pub script: Script,
    pub process: u64,
    /// Its position among the customer's.
    pub key: usize,
    pub sent: Instant,
    pub seen: Seen,
    /// The attempts that reached the upstream.
    pub attempts: u32,
    /// Of the last attempt. A socket's `units` are those sent so far.
    pub work: Option<Work>,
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
    pub ends_in_error: bool,
    /// The `code` of an error of the gateway's own.
    pub code: Option<String>,
    /// The `balance` and the `price` in a 402.
    pub balance: Option<i64>,
    pub price: Option<i64>,
    /// The call that, by the upstream's answer, had the effect.
    pub done_by: Option<u64>,
    /// In a socket's messages.
    pub units: i64,
}

impl Seen {
    pub fn status(&self) -> Option<u16> {
        self.status.map(|(status, _)| status)
    }

    pub fn has_code(&self, code: &str) -> bool {
        self.code.as_deref() == Some(code)
    }

    pub fn is_success(&self) -> bool {
        self.complete && self.status() == Some(200) && !self.ends_in_error
    }
}

#[derive(Clone, Debug)]
pub struct Receipt {
    pub id: String,
    /// A stream's receipt has none.
    pub charged: Option<i64>,
    pub remaining: i64,
    pub owed: i64,
    pub replayed: bool,
}

/// A request of the operator's or of Stripe's, with all of its repeats.
#[derive(Debug)]
pub struct Request {
    pub sent: Instant,
    /// When it was first known to have been carried out.
    pub done: Option<Instant>,
    /// How many answers said that they had carried it out.
    pub created: u32,
}

impl Request {
    pub fn sent_now() -> Self {
        Self { sent: Instant::now(), done: None, created: 0 }
    }

    pub fn acknowledge(&mut self, created: bool) {
        self.done.get_or_insert_with(Instant::now);
        self.created += u32::from(created);
    }
}

#[derive(Debug)]
pub struct GrantRequest {
    pub customer: usize,
    pub credits: i64,
    pub amount: Option<i64>,
    pub expires: Option<Instant>,
    pub request: Request,
    /// Stripe's refund of the whole payment.
    pub reversal: Option<Request>,
}

impl GrantRequest {
    pub fn sent_now(customer: usize, credits: i64, amount: Option<i64>) -> Self {
        Self { customer, credits, amount, expires: None, request: Request::sent_now(), reversal: None }
    }
}

#[derive(Debug)]
pub struct BulkRefund {
    pub filter: Filter,
    pub request: Request,
}

#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Filter {
    pub from: Timestamp,
    pub to: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub customer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'static str>,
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
