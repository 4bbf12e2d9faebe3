//! What the books do for a call: find its key, claim its idempotency key, hold its price and store its charge.

use std::sync::Arc;

use paystile_ledger::{
    Account, Admission, CapId, Changes, Command, Credits, Effect, Hold, Holds, Moment, Outcome, Quote,
    Standing, can_pay, check_and_hold, decide,
};
use tokio::time::Instant;

use super::Backend;
use super::cache::MOST_WAITING;
use super::committer::{MAX_WAIT, Reply, Request};
use super::settlement::Settlement;
use crate::books::{Books, CachedKey};
use crate::model::{
    ClaimRequest, ClaimResult, Code, CustomerId, ERASED_PLAN, HeldClaim, KeyHash, Problem, RowWrite, Rules,
    UsageRow,
};

/// What the books know of a call in flight.
pub(crate) struct CallState {
    pub key: Arc<CachedKey>,
    pub row: UsageRow,
    pub write: RowWrite,
    pub quote: Quote,
    pub claim: Option<HeldClaim>,
    pub effect: Effect,
    /// For a socket whose hold is only for its next instalment, and ends with that.
    pub holds_by_instalment: bool,
    pub(super) holding: Holding,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holding {
    Nothing,
    InMemory(Hold),
    /// It has a row in `holds`, or may have.
    InDatabase,
}

impl CallState {
    pub fn new(key: Arc<CachedKey>, row: UsageRow, quote: Quote) -> Self {
        Self {
            key,
            row,
            write: RowWrite::Insert,
            quote,
            claim: None,
            effect: Effect::None,
            holds_by_instalment: false,
            holding: Holding::Nothing,
        }
    }

    /// Call it only after the charge, or the credits would look free too early. A hold in the database is deleted
    /// with the charge.
    pub fn release_hold(&mut self) {
        let account = &self.key.account;
        match std::mem::replace(&mut self.holding, Holding::Nothing) {
            Holding::Nothing => return,
            Holding::InMemory(hold) => account.state.lock().activity().holds.release(hold),
            Holding::InDatabase => {}
        }
        account.wake_waiting_calls();
    }
}

impl Books {
    /// On shared books, a cached key is used only if `is_trusted` accepts it. Otherwise the database is asked.
    pub async fn find_key(
        &self,
        hash: KeyHash,
        is_trusted: impl Fn(&Arc<CachedKey>) -> bool,
    ) -> Result<Option<Arc<CachedKey>>, Problem> {
        let cached = self.cache.key(&hash);
        if cached.as_ref().is_some_and(|key| !key.account.has_room_for_a_call()) {
            let detail = format!("{MOST_WAITING} of your calls are waiting already. Send fewer at once.");
            return Err(Problem::new(Code::RateLimited, detail));
        }
        match &self.backend {
            Backend::Shared(shared) if !cached.as_ref().is_some_and(is_trusted) => {
                let _waiting = cached.as_ref().map(|key| key.account.take_waiting_slot());
                Box::pin(shared.loader.refresh(hash, cached.is_some())).await?;
                Ok(self.cache.key(&hash))
            }
            _ => Ok(cached),
        }
    }

    pub fn has_cached_key(&self, hash: KeyHash) -> bool {
        self.cache.key(&hash).is_some()
    }

    /// The key of a call that is running, as it is now. `None` if it has been revoked.
    pub async fn key_again(&self, key: &CachedKey) -> Result<Option<Arc<CachedKey>>, Problem> {
        let hash = key.hash;
        if let Backend::Shared(shared) = &self.backend
            && !self.cache.key(&hash).is_some_and(|cached| cached.is_fresh(Instant::now().into()))
        {
            shared.loader.refresh(hash, true).await?;
        }
        Ok(self.cache.key(&hash))
    }

    /// Whether a running call can be charged `credits` more. Only a fresh account can say no.
    pub async fn can_pay(&self, call: &CallState, credits: Credits) -> bool {
        let check = || {
            let state = call.key.account.state.lock();
            can_pay(
                &state.account,
                self.rules.load().terms(&state.plan.name),
                credits,
                call.quote.cap,
                self.now(),
            )
        };
        match &self.backend {
            Backend::Shared(shared) if !check() => {
                shared.loader.refresh(call.key.hash, true).await.is_ok() && check()
            }
            _ => check(),
        }
    }

    /// Refuses a call whose charge could not be stored, rather than have it served for free.
    pub fn require_storage(&self, customer: CustomerId) -> Result<(), Problem> {
        let is_locked_out = !self.cache_is_complete() && self.committer.is_locked_out(customer);
        let can_store = self.can_store() && !self.committer.is_blocked(customer) && !is_locked_out;
        if can_store { Ok(()) } else { Err(Problem::store_unavailable()) }
    }

    /// Saves the call under its idempotency key, or finds that it was made already.
    pub async fn claim(&self, call: &mut CallState, request: ClaimRequest) -> Result<ClaimResult, Problem> {
        // Set first: if the answer is lost, settling the call must still free the key.
        call.claim = Some(HeldClaim { name: request.name.clone(), response: None });
        let result = match self.committer.ask(Request::Claim(request), Instant::now() + MAX_WAIT).await {
            Some(Ok(Reply::Claim(result))) => Ok(result),
            Some(Err(refusal)) if refusal.code() != Code::StoreUnavailable => Err(refusal),
            _ => return Err(Problem::store_unavailable()),
        };
        call.claim.take_if(|_| !matches!(result, Ok(ClaimResult::Run(_))));
        result
    }

    /// Checks the balance and the key's cap, and holds the call's price if it must.
    pub async fn try_hold(&self, call: &mut CallState) -> Result<Admission, Problem> {
        match &self.backend {
            Backend::Local(_) => Ok(self.hold_in_memory(call, true)?.unwrap_or(Admission::Run(None))),
            Backend::Shared(shared) => shared.try_hold(self, call).await,
        }
    }

    /// `None` if the call needs a hold and `may_hold` is false. That is judged under the account's lock too, since
    /// the customer's plan can change at any time.
    pub(super) fn hold_in_memory(
        &self,
        call: &mut CallState,
        may_hold: bool,
    ) -> Result<Option<Admission>, Problem> {
        let (rules, now) = (self.rules.load(), self.now());
        let state = &mut *call.key.account.state.lock();
        let terms = rules.terms(&state.plan.name);
        let needs_hold = call.quote.needs_hold(terms);
        if needs_hold && !may_hold {
            return Ok(None);
        }
        // Most accounts never hold anything, and take no memory for it.
        let holds = match &mut state.activity {
            None if !needs_hold => &mut Holds::default(),
            activity => &mut activity.get_or_insert_default().holds,
        };
        let admission = check_and_hold(&state.account, terms, call.quote, holds, now)?;
        if let Admission::Run(Some(hold)) = admission {
            call.holding = Holding::InMemory(hold);
        }
        Ok(Some(admission))
    }

    /// Stores the call's row and its charge, and returns where its customer then stands. This is the only way that a call in flight is
    /// charged. After an error the call is free, and its row follows when the database is back.
    pub async fn settle(&self, call: &mut CallState, now: Instant) -> Result<Standing, Problem> {
        let outcome = call.row.outcome;
        // A refusal made because the store is down does not wait for the store.
        let is_refusal_during_outage =
            outcome == Outcome::Refused && self.require_storage(call.row.customer_id).is_err();
        let deadline = if is_refusal_during_outage { now } else { now + MAX_WAIT };
        // A claim ends in the transaction that charges its call, which the journal cannot do.
        let ends_claim = call.claim.is_some() && outcome != Outcome::Streaming;
        let standing = match &self.backend {
            Backend::Local(local) if !is_refusal_during_outage && !ends_claim => {
                local.settle(self, call, deadline).await.map(Ok)
            }
            _ => Box::pin(self.settle_in_transaction(call, deadline)).await,
        };
        standing.unwrap_or_else(|| {
            if !is_refusal_during_outage {
                tracing::error!(
                    row = call.row.to_json(),
                    "a call's row could not be stored in time; the call is free"
                );
            }
            Err(Problem::store_unavailable())
        })
    }

    async fn settle_in_transaction(
        &self,
        call: &mut CallState,
        deadline: Instant,
    ) -> Option<Result<Standing, Problem>> {
        match self.committer.ask(Request::Settle(Settlement::of(call)), deadline).await? {
            Ok(Reply::Settled(settled)) => {
                (call.row.outcome, call.row.charged, call.row.forgiven) =
                    (settled.outcome, settled.charged, settled.forgiven);
                Some(Ok(settled.standing))
            }
            other => other.err().map(Err),
        }
    }

    /// Stores the call as free in the background, and refunds it if its charge turns out to be stored already.
    pub fn abandon(&self, call: &CallState) {
        self.committer.give_up_on(Settlement::of(call));
    }
}

/// Has the ledger settle `row` against `account`, and writes the result on both.
pub(super) fn charge(
    account: &mut Account,
    (rules, plan): (&Rules, &str),
    (row, write): (&mut UsageRow, RowWrite),
    cap: Option<CapId>,
    now: Moment,
) -> Changes {
    if plan == ERASED_PLAN {
        row.erase();
    }
    let (booked, outcome) =
        (write.booked(), if write.is_instalment() { Outcome::Served } else { row.outcome });
    let command = Command::Settle { price: row.price.saturating_sub(booked.price), outcome, cap };
    let changes = decide(account, rules.terms(plan), command, now).unwrap_or_default();
    account.apply(&changes.movements);
    row.charged = booked.charged.saturating_add(changes.charged);
    row.forgiven = booked.forgiven.saturating_add(changes.forgiven);
    if changes.waived {
        row.reason = Some("not_enforced".into());
    }
    changes
}
