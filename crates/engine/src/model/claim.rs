//! A claim's states and the moves between them. No I/O and no clock.

use std::time::Duration;

use compact_str::CompactString;
use http::HeaderValue;
use paystile_ledger::{Cost, Credits, Effect, IdempotencyKey, Moment};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Code, CustomerId, KeyId, Labels, LoggedRequest, Problem, StoredResponse, UsageId, UsageRow};

const KEPT_FOR: Duration = Duration::from_hours(24);

paystile_ledger::named_enum! {
    ClaimState {
        Free = "free",
        Running = "running",
        Finished = "finished",
        Unknown = "unknown",
        /// An undo may be on its way, so the call can no longer be charged or run again.
        Undoing = "undoing",
    }
}

#[derive(Clone)]
pub(crate) struct Claim {
    pub name: String,
    pub customer: CustomerId,
    pub fingerprint: Vec<u8>,
    /// Whether it matters if the call happened. Only such a call can be unknown.
    pub has_effect: bool,
    /// If so, an unknown call stands at its fallback price.
    pub is_metered: bool,
    /// How often the key's call was undone.
    pub undos: u32,
    pub state: ClaimState,
    /// The row of the call that finished or is unknown. While running, that of an earlier, unknown try.
    pub call: Option<UsageId>,
    /// The call being made: all that a crash leaves of it.
    pub running: Option<RunningCall>,
    pub unknown_since: Moment,
    /// When to ask or undo next. An unknown call without one waits for the operator.
    pub due_at: Option<Moment>,
    /// Checks or undos in a row that got no usable answer.
    pub failures: u32,
    pub expires_at: Option<Moment>,
    /// Written with the claim, and never read back with it.
    pub response: Option<Vec<u8>>,
    /// How many bytes of responses the customer had stored before this one.
    pub response_start: Option<u64>,
}

/// A request that has an idempotency key.
pub struct Idempotent {
    pub key: IdempotencyKey,
    /// A hash of the method, path, query and body.
    pub fingerprint: [u8; 32],
    /// The upstream drops duplicates, so a call whose outcome is unknown may run again.
    pub may_run_again: bool,
    /// Whether it matters if the call happened. For a plain read it does not.
    pub has_effect: bool,
}

/// What a call that holds a claim carries to its settlement.
#[derive(Clone)]
pub(crate) struct HeldClaim {
    pub name: String,
    pub response: Option<StoredResponse>,
}

pub(crate) struct ClaimRequest {
    pub name: String,
    pub call: RunningCall,
    pub idempotent: Idempotent,
    pub is_metered: bool,
}

/// What a call learns when it asks for its idempotency key.
pub(crate) enum ClaimResult {
    /// With the key to send to the upstream.
    Run(HeaderValue),
    /// With the call that ran first.
    Replay(UsageId),
}

impl Claim {
    pub fn name(customer: CustomerId, key: &str) -> String {
        format!("{:x}:{key}", customer.0)
    }

    pub fn free(name: String, customer: CustomerId) -> Self {
        Self {
            name,
            customer,
            fingerprint: Vec::new(),
            has_effect: true,
            is_metered: false,
            undos: 0,
            state: ClaimState::Free,
            call: None,
            running: None,
            unknown_since: Moment::default(),
            due_at: None,
            failures: 0,
            expires_at: None,
            response: None,
            response_start: None,
        }
    }

    /// The upstream's key. No two customers, and no two different requests, ever share one.
    pub fn upstream_key(&self) -> String {
        let digest = Sha256::new().chain_update(self.undos.to_be_bytes()).chain_update(&self.fingerprint);
        hex::encode(&digest.chain_update(&self.name).finalize()[..16])
    }

    /// Whether the claim can be deleted, because its key is free and it has no undo to remember.
    pub fn is_blank(&self) -> bool {
        self.state == ClaimState::Free && self.undos == 0
    }

    pub fn is_held_by(&self, call: UsageId) -> bool {
        self.running.as_ref().is_some_and(|running| running.id == call)
    }

    pub fn take(&mut self, request: &ClaimRequest, now: Moment) -> Result<ClaimResult, Problem> {
        let is_free = self.state == ClaimState::Free || self.expires_at.is_some_and(|expiry| expiry <= now);
        if is_free {
            self.call = None;
        } else if !self.is_held_by(request.call.id) {
            if self.fingerprint != request.idempotent.fingerprint {
                let detail =
                    "This Idempotency-Key was used for another request. Use a new key for a new request.";
                return Err(Problem::new(Code::IdempotencyKeyReused, detail));
            }
            match (self.state, self.call) {
                (ClaimState::Finished, Some(first)) => return Ok(ClaimResult::Replay(first)),
                (ClaimState::Running, _) => return Err(in_progress()),
                (ClaimState::Unknown, _) if request.idempotent.may_run_again => {}
                (_, call) => return Err(outcome_unknown(call)),
            }
        }
        self.fingerprint = request.idempotent.fingerprint.to_vec();
        self.has_effect = request.idempotent.has_effect;
        self.is_metered = request.is_metered;
        self.running = Some(request.call.clone());
        self.enter(ClaimState::Running, now);
        HeaderValue::try_from(self.upstream_key())
            .map(ClaimResult::Run)
            .map_err(|_| Problem::store_unavailable())
    }

    /// Ends the running call. Returns the earlier unknown call that it replaces, if any.
    pub fn end_run(&mut self, effect: Effect, response: Option<Vec<u8>>, now: Moment) -> Option<UsageId> {
        let ended = self.running.take().map(|row| row.id);
        match effect {
            // This try did nothing, which says nothing of the earlier one.
            Effect::None if self.call.is_some() => self.enter(ClaimState::Unknown, now),
            Effect::None => self.enter(ClaimState::Free, now),
            Effect::Happened => {
                self.enter(ClaimState::Finished, now);
                self.response = response;
            }
            Effect::Unknown => {
                self.enter(ClaimState::Unknown, now);
                self.unknown_since = now;
            }
        }
        if effect == Effect::None { None } else { std::mem::replace(&mut self.call, ended) }
    }

    pub fn enter(&mut self, state: ClaimState, now: Moment) {
        self.state = state;
        self.failures = 0;
        self.response = None;
        self.due_at = matches!(state, ClaimState::Unknown | ClaimState::Undoing).then_some(now);
        self.expires_at =
            matches!(state, ClaimState::Free | ClaimState::Finished).then(|| now.plus(KEPT_FOR));
    }
}

/// What a claim stores of the call that holds it, as JSON: enough to write the call's row after a crash.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RunningCall {
    pub id: UsageId,
    pub customer_id: CustomerId,
    key_id: Option<KeyId>,
    plan: CompactString,
    #[serde(flatten)]
    request: LoggedRequest,
    idempotency_key: Option<String>,
    price: Credits,
    #[serde(default)]
    own_cost: Credits,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    labels: Option<Labels>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    trace_id: Option<String>,
}

impl RunningCall {
    /// `cost` is what the call costs if it is confirmed after a crash.
    pub fn of(row: &UsageRow, cost: &Cost) -> Self {
        let UsageRow {
            id,
            customer_id,
            key_id,
            plan,
            route,
            method,
            path,
            query,
            client_ip,
            idempotency_key,
            labels,
            trace_id,
            ..
        } = row.clone();
        let request = LoggedRequest { route, method, path, query, client_ip };
        Self {
            id,
            customer_id,
            key_id,
            plan,
            request,
            idempotency_key,
            price: cost.credits,
            own_cost: cost.own_cost,
            labels,
            trace_id,
        }
    }

    pub fn into_row(self) -> UsageRow {
        let row = UsageRow::new(self.id, self.customer_id, self.key_id, self.plan, self.request);
        UsageRow {
            idempotency_key: self.idempotency_key,
            price: self.price,
            own_cost: self.own_cost,
            labels: self.labels,
            trace_id: self.trace_id,
            ..row
        }
    }
}

pub(crate) fn in_progress() -> Problem {
    Problem::new(
        Code::CallInProgress,
        "A call with this Idempotency-Key is still running. Send it again shortly.",
    )
    .retry_after(Duration::from_secs(1))
}

pub(crate) fn outcome_unknown(call: Option<UsageId>) -> Problem {
    let detail = "It is not yet known whether the call with this Idempotency-Key took effect. \
        Send it again later with the same key.";
    Problem::new(Code::OutcomeUnknown, detail)
        .with("transaction_id", call.map(|id| id.to_string()))
        .not_to_be_retried()
}
