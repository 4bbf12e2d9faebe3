//! The stage of a call that has become a WebSocket, which is charged in instalments while it is open.

use std::time::Duration;

use paystile_ledger::{Admission, Cost, Credits, Ending, Measurement, Outcome, Price, SocketRate, SocketUse};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::caller::Caller;
use super::receipt::Receipt;
use super::state::Call;
use crate::model::{Code, UsageRow};

/// How often a socket's key and balance are looked at.
const CHECK_EVERY: Duration = Duration::from_secs(2);
/// Bounds the writes of one socket. What comes meanwhile goes into the next instalment.
const BETWEEN_INSTALMENTS: Duration = Duration::from_millis(100);

/// A socket whose row is stored, and which has not been charged yet.
pub struct Socket {
    call: Box<Call>,
    rate: SocketRate,
    opened: Instant,
    periods: u32,
}

/// Why a socket has to be closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    CannotPay,
    MaxReached,
    /// Its key is revoked or expired or has lost the route, or its customer is suspended.
    KeyEnded,
    /// Its charges cannot be stored.
    Interrupted,
}

/// Takes what the upstream sends. Dropping it ends the socket's call.
pub struct SocketMeter {
    price: Price,
    used: watch::Sender<SocketUse>,
}

impl SocketMeter {
    pub fn count_message(&self, measured: &Measurement) {
        self.used.send_if_modified(|used| self.price.count_message(used, &measured.figures));
    }

    pub fn count_bytes(&self, bytes: usize) {
        if self.price.tariff.is_some() {
            self.used.send_if_modified(|used| self.price.count_bytes(used, bytes as u64));
        }
    }
}

impl Socket {
    pub(super) fn new(mut call: Box<Call>, rate: SocketRate) -> Self {
        call.state.holds_by_instalment = !call.price.depends_on_response();
        Self { call, rate, opened: Instant::now(), periods: 1 }
    }

    /// Charges the price and the first period. The task charges the rest, and gives the receipt if it was stored.
    pub async fn start(
        mut self,
        stop: oneshot::Sender<Stop>,
    ) -> (SocketMeter, impl Future<Output = Option<Receipt>>) {
        let (used, mut usage) = watch::channel(SocketUse::default());
        let meter = SocketMeter { price: self.call.price.clone(), used };
        let opening = self.charge(&mut usage, false).await;
        let task = async move {
            let stopped = match opening {
                Ok(()) => self.follow(&mut usage).await.err(),
                Err(why) => Some(why),
            };
            if let Some(why) = stopped {
                let _ = stop.send(why);
            }
            if stopped == Some(Stop::Interrupted) {
                return None;
            }
            while usage.changed().await.is_ok() {}
            let reason = stopped.map(|why| match why {
                Stop::MaxReached => "max_reached",
                Stop::KeyEnded => "key_ended",
                _ => "out_of_credits",
            });
            let cost = Cost { reason, ..self.cost(&mut usage) };
            self.call.settle_instalment(cost, Ending::Answered(UsageRow::SOCKET)).await.ok()
        };
        (meter, task)
    }

    /// Returns once the socket has closed, or has to.
    async fn follow(&mut self, usage: &mut watch::Receiver<SocketUse>) -> Result<(), Stop> {
        let mut check_at = self.opened + CHECK_EVERY;
        loop {
            let period_at =
                self.rate.next_period(self.periods).and_then(|start| self.opened.checked_add(start));
            tokio::select! {
                biased;
                changed = usage.changed() => if changed.is_err() { return Ok(()) },
                () = sleep_until(period_at.map_or(check_at, |at| at.min(check_at))) => {}
            }
            let now = Instant::now();
            if now >= check_at {
                check_at = now + CHECK_EVERY;
                self.check_key().await?;
            }
            let before = self.call.state.row.price;
            self.charge(usage, period_at.is_some_and(|at| at <= now)).await?;
            if self.call.state.row.price > before {
                sleep(BETWEEN_INSTALMENTS).await;
            }
        }
    }

    /// Charges what has been used, and then a period that begins, if the customer can go on.
    async fn charge(
        &mut self,
        usage: &mut watch::Receiver<SocketUse>,
        period_begins: bool,
    ) -> Result<(), Stop> {
        self.charge_growth(usage).await?;
        let next_period = if period_begins { self.rate.credits } else { Credits::ZERO };
        let Call { price, state, .. } = &*self.call;
        let needed = price.needed_to_go_on(state.row.price, next_period).ok_or(Stop::MaxReached)?;
        if !state.row.forgiven.is_zero() || !needed.is_zero() && !Box::pin(self.can_pay(needed)).await? {
            return Err(Stop::CannotPay);
        }
        if period_begins {
            self.periods = self.periods.saturating_add(1);
            self.charge_growth(usage).await?;
        }
        Ok(())
    }

    /// A period is admitted as a call is, so it leaves alone what other calls hold. A metered socket has its own hold.
    async fn can_pay(&mut self, credits: Credits) -> Result<bool, Stop> {
        let Call { state, books, .. } = &mut *self.call;
        if !state.holds_by_instalment {
            return Ok(books.can_pay(state, credits).await);
        }
        state.quote = Price::flat(credits).quote(state.quote.cap);
        match books.try_hold(state).await {
            Err(problem) if problem.code() == Code::StoreUnavailable => Err(Stop::Interrupted),
            admission => Ok(matches!(admission, Ok(Admission::Run(_)))),
        }
    }

    async fn charge_growth(&mut self, usage: &mut watch::Receiver<SocketUse>) -> Result<(), Stop> {
        let cost = self.cost(usage);
        if cost.credits <= self.call.state.row.price {
            return Ok(());
        }
        match Box::pin(self.call.settle_instalment(cost, Ending::Streaming)).await {
            Ok(receipt) if receipt.outcome == Outcome::Streaming => Ok(()),
            _ => Err(Stop::Interrupted),
        }
    }

    fn cost(&self, usage: &mut watch::Receiver<SocketUse>) -> Cost {
        self.call.price.socket_cost(
            &usage.borrow_and_update(),
            (self.rate, self.periods),
            self.opened.elapsed(),
        )
    }

    /// While the database does not answer, the key counts as it was.
    async fn check_key(&mut self) -> Result<(), Stop> {
        let Call { books, state, .. } = &mut *self.call;
        let Ok(key) = Box::pin(books.key_again(&state.key)).await else { return Ok(()) };
        let caller = key.map(Caller).ok_or(Stop::KeyEnded)?;
        if caller.has_expired(books) || caller.require_active().is_err() || !caller.may_call(&state.row.route)
        {
            return Err(Stop::KeyEnded);
        }
        state.quote.cap = caller.0.conditions().cap;
        Ok(())
    }
}
