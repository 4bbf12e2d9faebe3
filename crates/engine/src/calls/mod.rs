//! The life of a call: authenticate, begin, admit, settle.

pub(crate) mod admit;
pub(crate) mod committer;
pub(crate) mod loader;
mod rejected;
mod settle;
pub(crate) mod settlement;
mod throttle;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use compact_str::CompactString;
use http::HeaderValue;
use paystile_ledger::{
    Account, CapId, Changes, ChargeOn, Command, Credits, Effect, Ending, Moment, Outcome, Quote, Terms,
    decide,
};

use self::admit::Holding;
use self::settlement::Settlement;
use crate::claims::{Held, StoredResponse};
use crate::directory::{KeyHash, MOST_PENDING, Pass, Pending};
use crate::engine::Core;
use crate::usage::Filing;
use crate::{Code, CustomerId, Engine, KeyId, Problem, UsageId, UsageRow};

/// A row keeps this many bytes of its path and query. A refusal is free, so its row must be small.
const LONGEST_TEXT: usize = 2048;

/// The holder of a valid key.
#[derive(Clone)]
pub struct Caller(pub(crate) Arc<Pass>);

impl Caller {
    pub fn customer_id(&self) -> CustomerId {
        self.0.member.id
    }

    pub fn key_id(&self) -> KeyId {
        self.0.key.id
    }

    pub fn plan(&self) -> &str {
        &self.0.plan
    }

    pub fn customer_header(&self) -> &HeaderValue {
        &self.0.customer_header
    }

    pub fn plan_header(&self) -> Option<&HeaderValue> {
        self.0.plan_header.as_ref()
    }

    pub fn external_id_header(&self) -> Option<&HeaderValue> {
        self.0.external_id_header.as_ref()
    }

    /// Whether the key's scope takes in this route.
    pub fn may_call(&self, route: &str) -> bool {
        self.0.key.routes.as_ref().is_none_or(|routes| routes.iter().any(|allowed| allowed == route))
    }

    pub fn require_active(&self) -> Result<(), Problem> {
        self.0.status.require_active()
    }
}

/// What a usage row keeps of the request.
pub struct CallDetails {
    pub route: CompactString,
    pub method: CompactString,
    pub path: CompactString,
    pub query: Option<String>,
    pub client_ip: CompactString,
    pub price: Credits,
    /// On a metered route, the most that the call can cost.
    pub metered_max: Option<Credits>,
    pub started: Instant,
}

/// A call that will have a row. Dropped before it is settled, it is stored as interrupted and free.
pub struct Call {
    core: Arc<Core>,
    /// Its final row is still to be written.
    open: bool,
    caller: Caller,
    pub(crate) row: UsageRow,
    pub(crate) claim: Option<Held>,
    /// Some attempt may have arrived and got no definite answer.
    in_doubt: bool,
    effect: Effect,
    pub(crate) quote: Quote,
    /// Until it is admitted.
    pending: Option<Pending>,
    holding: Holding,
    waited: bool,
    /// It is metered and gave no figure.
    at_fallback_price: bool,
    filing: Filing,
    pub(crate) transaction_id: HeaderValue,
    started: Instant,
    duration: Duration,
    allowed: Option<throttle::Allowed>,
    /// It counts toward its plan's `max_in_flight`.
    in_flight: bool,
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.in_flight {
            self.caller.0.member.state.lock().in_flight -= 1;
        }
        if self.open {
            let status = if self.filing == Filing::New { 500 } else { self.row.status };
            self.conclude(status, Ending::Interrupted, &ChargeOn::default());
            self.core.committer.give_up_on(Settlement::of(self));
        }
        self.release_hold();
    }
}

impl Call {
    fn conclude(&mut self, status: u16, ending: Ending, charge_on: &ChargeOn) {
        // A stream that fails has been sent, whatever else happened to it.
        self.in_doubt |= self.filing != Filing::New && !ending.is_answer();
        self.effect = ending.effect(self.in_doubt);
        self.row.conclude(status, ending.verdict(charge_on));
        if self.at_fallback_price {
            self.row.note_fallback_price();
        }
        self.duration = self.started.elapsed();
        self.row.duration_ms = u64::try_from(self.duration.as_millis()).unwrap_or(u64::MAX);
        self.open = false;
    }

    pub(crate) fn is_metered(&self) -> bool {
        self.quote.metered_max.is_some()
    }

    /// Whether it had to wait for other calls' holds.
    pub fn waited(&self) -> bool {
        self.waited
    }

    /// Sets a metered call's price. Without `units` it is the fallback.
    pub fn set_metered(&mut self, price: Credits, units: Option<BTreeMap<String, u64>>) {
        self.at_fallback_price = units.is_none();
        self.row.price = price;
        self.row.units = units;
    }

    pub fn id(&self) -> UsageId {
        self.row.id
    }

    pub fn transaction_id(&self) -> &HeaderValue {
        &self.transaction_id
    }

    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// From its arrival to its last settlement.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// Whether sending the request again could repeat an effect.
    pub fn may_have_written(&self) -> bool {
        self.row.attempts > 0 && !matches!(self.row.method.as_str(), "GET" | "HEAD" | "OPTIONS" | "TRACE")
    }

    pub fn set_attempts(&mut self, attempts: u32, in_doubt: bool) {
        self.row.attempts = attempts;
        self.in_doubt = in_doubt;
    }

    pub fn outcome(&self) -> Outcome {
        self.row.outcome
    }

    /// Whether it holds an idempotency key.
    pub fn is_keyed(&self) -> bool {
        self.claim.is_some()
    }

    /// What a repeat of this call will get.
    pub fn keep_response(&mut self, response: StoredResponse) {
        if let Some(held) = &mut self.claim {
            held.response = Some(response);
        }
    }
}

impl Engine {
    /// Finds the holder of `key`. A cached answer is used only if it is fresh, active and `suits` the request;
    /// the caller is still to be refused if the database's answer is no better.
    pub async fn authenticate(
        &self,
        key: &[u8],
        now: Instant,
        suits: impl Fn(&Caller) -> bool,
    ) -> Result<Caller, Problem> {
        let hash = KeyHash::of(key);
        let mut found = self.core.directory.pass(&hash).map(Caller);
        if found.as_ref().is_some_and(|caller| !caller.0.member.has_room_for_a_call()) {
            let detail = format!("{MOST_PENDING} of your calls are waiting already. Send fewer at once.");
            return Err(Problem::new(Code::RateLimited, detail));
        }
        let trusted =
            |caller: &Caller| caller.0.is_fresh(now) && caller.require_active().is_ok() && suits(caller);
        if self.core.store.is_shared() && !found.as_ref().is_some_and(trusted) {
            let _pending = found.as_ref().map(|caller| caller.0.member.count_pending());
            Box::pin(self.core.loader.refresh(hash, found.is_some())).await?;
            found = self.core.directory.pass(&hash).map(Caller);
        }
        found.filter(|caller| caller.0.key.expires_at.is_none_or(|expiry| self.now() < expiry)).ok_or_else(
            || {
                Problem::new(
                    Code::InvalidKey,
                    "This key is unknown, revoked or expired. Check it, or get a new one.",
                )
            },
        )
    }

    pub fn begin(&self, caller: Caller, details: CallDetails) -> Call {
        let id = self.core.ids.usage(self.now(), fastrand::u32(..));
        let row = UsageRow {
            id,
            time: id.time(),
            customer_id: caller.customer_id(),
            key_id: caller.key_id(),
            plan: caller.0.plan.clone(),
            route: details.route,
            method: clipped(details.method),
            path: clipped(details.path),
            query: details.query.map(|query| clipped(query.into()).into()),
            client_ip: details.client_ip,
            idempotency_key: None,
            status: 0,
            outcome: Outcome::Refused,
            reason: None,
            units: None,
            price: details.price,
            charged: Credits::ZERO,
            forgiven: Credits::ZERO,
            refunded_at: None,
            duration_ms: 0,
            attempts: 0,
        };
        Call {
            core: Arc::clone(&self.core),
            open: true,
            quote: Quote { price: details.price, metered_max: details.metered_max, cap: caller.0.key.cap },
            pending: Some(caller.0.member.count_pending()),
            holding: Holding::Nothing,
            waited: false,
            at_fallback_price: false,
            caller,
            row,
            filing: Filing::New,
            transaction_id: id.header_value(),
            started: details.started,
            duration: Duration::ZERO,
            allowed: None,
            in_flight: false,
            claim: None,
            in_doubt: false,
            effect: Effect::None,
        }
    }
}

fn clipped(text: CompactString) -> CompactString {
    if text.len() <= LONGEST_TEXT { text } else { text[..text.floor_char_boundary(LONGEST_TEXT)].into() }
}

/// Has the ledger settle `row` against `account`, and writes the result on both.
pub(crate) fn charge(
    account: &mut Account,
    terms: &Terms,
    row: &mut UsageRow,
    cap: Option<CapId>,
    now: Moment,
) -> Changes {
    let command = Command::Settle { price: row.price, outcome: row.outcome, cap };
    let changes = decide(account, terms, command, now).unwrap_or_default();
    account.apply(&changes.movements);
    row.charged = changes.charged;
    row.forgiven = changes.forgiven;
    if changes.waived {
        row.reason = Some("not_enforced".into());
    }
    changes
}
