//! What every stage carries of a call, and the one place where a call is priced and charged.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use http::HeaderValue;
use paystile_ledger::{ChargeOn, Cost, Effect, Ending, Measurement, Moment, Outcome, Price, Work};

use super::caller::Caller;
use super::receipt::Receipt;
use crate::books::{Books, CallState, WaitingSlot};
use crate::model::{Code, LoggedRequest, Problem, RateDecision, RowWrite, UsageRow};

/// A row keeps this many bytes of its path and query. A refusal is free, so its row must be small.
const LONGEST_TEXT: usize = 2048;

/// One customer's refusals and replays past this many a day are only counted.
const UNSERVED_ROWS_A_DAY: u32 = 10_000;

pub(super) struct Call {
    pub books: Arc<Books>,
    pub caller: Caller,
    pub state: CallState,
    pub price: Price,
    pub transaction_id: HeaderValue,
    started: Instant,
    /// Its final row is still to be written.
    is_open: bool,
    /// The upstream may have done work for it.
    pub may_have_run: bool,
    /// Some attempt may have arrived and got no definite answer.
    pub in_doubt: bool,
    /// The HTTP status that stands for its `grpc-status`, once that is known.
    pub grpc_status: Option<u16>,
    pub rate: Option<RateDecision>,
    /// It counts toward its plan's `max_in_flight`.
    pub in_flight: bool,
    /// Counts the call as waiting until it is admitted.
    pub waiting_slot: Option<WaitingSlot>,
}

impl Call {
    pub fn new(
        books: &Arc<Books>,
        caller: Caller,
        mut request: LoggedRequest,
        price: Price,
        started: Instant,
    ) -> Box<Self> {
        for text in [&mut request.method, &mut request.path] {
            text.truncate(text.floor_char_boundary(LONGEST_TEXT));
        }
        request.query.iter_mut().for_each(|query| query.truncate(query.floor_char_boundary(LONGEST_TEXT)));
        let (id, key) = (books.ids.usage(books.now(), fastrand::u32(..)), Arc::clone(&caller.0));
        let row = UsageRow::new(id, caller.customer_id(), caller.key_id(), key.plan.name.clone(), request);
        Box::new(Self {
            books: Arc::clone(books),
            waiting_slot: Some(key.account.take_waiting_slot()),
            state: CallState::new(key, row, price.quote(caller.0.conditions().cap)),
            caller,
            price,
            transaction_id: id.header_value(),
            started,
            is_open: true,
            may_have_run: false,
            in_doubt: false,
            grpc_status: None,
            rate: None,
            in_flight: false,
        })
    }

    pub fn reroute(&mut self, route: &str, mut query: Option<String>, price: Price) {
        query.iter_mut().for_each(|query| query.truncate(query.floor_char_boundary(LONGEST_TEXT)));
        self.state.row.query = query;
        (self.state.row.route, self.state.quote) = (route.into(), price.quote(self.state.quote.cap));
        self.price = price;
    }

    /// Stores the row and the charge, and writes the receipt into `head`.
    pub async fn settle_with_headers(
        &mut self,
        head: &mut http::response::Parts,
        ending: Ending,
        measured: Option<Measurement>,
    ) -> Result<Receipt, Problem> {
        let receipt = self.settle(self.grpc_status.unwrap_or(head.status.as_u16()), ending, measured).await?;
        self.rate.iter().for_each(|rate| rate.write_to(&mut head.headers));
        receipt.write_to(&self.transaction_id, &mut head.headers);
        Ok(receipt)
    }

    /// A stream is settled twice: as `streaming`, and then at its end. After an error the call is free.
    pub async fn settle(
        &mut self,
        status: u16,
        ending: Ending,
        measured: Option<Measurement>,
    ) -> Result<Receipt, Problem> {
        let duration = self.conclude(status, ending, measured);
        let outcome = self.state.row.outcome;
        if self.count_free_call_and_skip_row(self.books.rules.load().free_rows_per_day) {
            self.state.write = RowWrite::CountOnly;
        }
        if self.state.row.idempotency_key.is_some() && self.is_free() && outcome != Outcome::Streaming {
            let kept = self.state.claim.as_ref().and_then(|claim| claim.response.as_ref());
            self.books
                .quotas
                .of(self.caller.customer_id())
                .count_free_call(kept.map_or(0, |response| response.body.len()));
        }
        let stored = self.books.settle(&mut self.state, (self.started + duration).into()).await;
        let standing = stored
            .map_err(|problem| if self.may_have_written() { problem.not_to_be_retried() } else { problem })?;
        self.is_open = outcome == Outcome::Streaming;
        if !self.is_open {
            self.state.release_hold();
        }
        // A replay's receipt names the first call, which has a row.
        let has_row = self.state.write != RowWrite::CountOnly || outcome == Outcome::Replayed;
        self.state.write = RowWrite::amending(&self.state.row);
        let (UsageRow { outcome, charged, .. }, pending) =
            (&self.state.row, self.is_open.then(|| self.price.known()));
        Ok(Receipt { outcome: *outcome, charged: *charged, standing, duration, pending, has_row })
    }

    /// Charges a socket what `cost` has grown by. After an error it has ended, and keeps what it was charged.
    pub async fn settle_instalment(&mut self, cost: Cost, ending: Ending) -> Result<Receipt, Problem> {
        let (row, duration) = (&mut self.state.row, self.started.elapsed());
        self.state.write = RowWrite::continuing(row);
        row.conclude(UsageRow::SOCKET, ending.verdict(&ChargeOn::default()));
        row.note_price(cost.reason);
        (row.price, row.own_cost, row.units) = (cost.credits.max(row.price), cost.own_cost, cost.units);
        row.duration_ms = u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
        self.is_open = false;
        let standing = self.books.settle(&mut self.state, (self.started + duration).into()).await?;
        let UsageRow { outcome, charged, .. } = self.state.row;
        (self.is_open, self.state.write) =
            (outcome == Outcome::Streaming, RowWrite::continuing(&self.state.row));
        if self.state.holds_by_instalment {
            self.state.release_hold();
        }
        Ok(Receipt { outcome, charged, standing, duration, pending: None, has_row: true })
    }

    /// Has the ledger judge and price the call, and writes the result on its row. Returns its duration.
    fn conclude(&mut self, status: u16, ending: Ending, measured: Option<Measurement>) -> Duration {
        // The upstream had begun to answer, so a stream that then breaks may have taken effect.
        self.in_doubt |= self.state.write != RowWrite::Insert && !ending.is_answer();
        self.state.effect = ending.effect(self.in_doubt);
        let (row, verdict, duration) =
            (&mut self.state.row, ending.verdict(&self.price.charge_on), self.started.elapsed());
        let work = match &measured {
            // The figures of a failed answer must not price a call that is confirmed later.
            Some(measured) if verdict.outcome == Outcome::Served => Work::Measured(measured, duration),
            _ if self.may_have_run => Work::Unmeasured,
            _ => Work::None,
        };
        // A socket's price comes with its instalments.
        let cost = if status == UsageRow::SOCKET { Cost::default() } else { self.price.cost(work) };
        row.conclude(status, verdict);
        row.note_price(cost.reason);
        (row.price, row.own_cost, row.units) = (cost.credits, cost.own_cost, cost.units);
        row.duration_ms = u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
        self.is_open = false;
        duration
    }

    /// Whether sending the request again could repeat an effect.
    fn may_have_written(&self) -> bool {
        self.state.row.attempts > 0
            && !matches!(self.state.row.method.as_str(), "GET" | "HEAD" | "OPTIONS" | "TRACE")
    }

    /// Whether it has ended, or is sure to end, with no price to pay.
    fn is_free(&self) -> bool {
        match self.state.row.outcome {
            Outcome::Served => self.state.row.price.is_zero(),
            Outcome::Streaming => self.state.quote.is_free(),
            _ => true,
        }
    }

    /// Counts a free call toward its customer's rows for the day, and says whether it goes without one.
    fn count_free_call_and_skip_row(&self, free_rows_per_day: u32) -> bool {
        let is_stream_end = self.state.write != RowWrite::Insert;
        if !self.is_free() || is_stream_end && self.state.quote.is_free() {
            return false;
        }
        let (account, day) = (&self.state.key.account, self.state.row.time.utc_day());
        let mut state = account.state.lock();
        let today = state.activity().free_calls.on(day);
        let (count, most) = match self.state.row.outcome {
            Outcome::Refused | Outcome::Replayed => (&mut today.refusals_and_replays, UNSERVED_ROWS_A_DAY),
            _ => (&mut today.others, free_rows_per_day),
        };
        *count = count.saturating_add(1);
        let needs_its_row = is_stream_end || self.state.claim.is_some() && self.state.effect != Effect::None;
        if *count <= most || !needs_its_row {
            return *count > most;
        }
        today.kept_past_the_limit = today.kept_past_the_limit.saturating_add(1);
        if today.kept_past_the_limit >= free_rows_per_day {
            account.refused_until.store(day.next().utc_start().0, Ordering::Relaxed);
        }
        false
    }

    /// Some free calls cannot go without a row, so the only bound on those rows is to refuse their customer.
    pub(super) fn require_under_daily_free_row_limit(&self) -> Result<(), Problem> {
        let wait =
            Moment(self.state.key.account.refused_until.load(Ordering::Relaxed)).since(self.state.row.time);
        if wait.is_zero() {
            return Ok(());
        }
        let detail =
            "You have made too many free calls today. Try again tomorrow, or ask the API's operator.";
        Err(Problem::new(Code::RateLimited, detail).retry_after(wait))
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.in_flight {
            self.state.key.account.state.lock().activity().in_flight -= 1;
        }
        if self.is_open {
            let status = if self.state.write == RowWrite::Insert { 500 } else { self.state.row.status };
            self.conclude(status, Ending::Interrupted, None);
            self.books.abandon(&self.state);
        }
        self.state.release_hold();
    }
}
