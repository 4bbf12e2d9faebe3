//! The ledger against a model that keeps one coin for every credit, and finds midnight by searching for it.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

#[path = "model/purse.rs"]
mod purse;
#[path = "model/steps.rs"]
mod steps;

use paystile_ledger::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use purse::{Purse, credits, period_end};
use steps::{CAPS, Step, start, step, terms};

struct Flight {
    quote: Quote,
    hold: Option<Hold>,
}

/// The ledger and the model, taken through the same steps.
struct Pair {
    account: Account,
    holds: Holds,
    purse: Purse,
    terms: Terms,
    now: Moment,
    flights: Vec<Flight>,
    /// What each ended call was charged, and whether that was refunded.
    rows: Vec<(u64, bool)>,
    /// Granted − spent − expired, from the movements alone.
    books: i64,
    forgiven: u64,
}

impl Pair {
    fn new(terms: Terms, now: Moment) -> Self {
        let caps = CAPS.map(|(id, left)| Cap::lifted(id).limited_to(credits(left), None, now)).to_vec();
        Self {
            account: Account::new(Vec::new(), 0, Renewals::default(), caps),
            holds: Holds::default(),
            purse: Purse::new(&CAPS),
            terms,
            now,
            flights: Vec::new(),
            rows: Vec::new(),
            books: 0,
            forgiven: 0,
        }
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Pass(millis) => self.now.0 += millis,
            Step::GoToRenewal(offset) => {
                if let Some(allowance) = &self.terms.allowance {
                    self.now = Moment(period_end(allowance, self.now).0 + offset);
                }
            }
            Step::ChangePlan(terms) => self.terms = terms,
            Step::Read => drop(self.run(Command::CatchUp, |_| Ok(()))),
            Step::Grant { kind, amount, lifetime } => {
                let (now, expires_at) = (self.now, lifetime.map(|millis| Moment(self.now.0 + millis)));
                let grant =
                    NewGrant { kind, credits: credits(amount), reason: None, reference: None, expires_at };
                self.run(Command::Grant(grant), |purse| purse.grant(kind, amount, expires_at, now));
            }
            Step::Expire(number) => {
                let now = self.now;
                self.run(Command::Expire { number }, |purse| {
                    purse.expire(number, now);
                    Ok(())
                });
            }
            Step::Begin(quote) => self.begin(quote),
            Step::End { which, outcome, cost } if !self.flights.is_empty() => {
                let flight = self.flights.remove(which.index(self.flights.len()));
                self.end(flight, outcome, cost);
            }
            Step::Refund(which) if !self.rows.is_empty() => self.refund(which.index(self.rows.len())),
            Step::End { .. } | Step::Refund(_) => {}
        }
    }

    fn begin(&mut self, quote: Quote) {
        let mut purse = self.purse.clone();
        purse.catch_up(&self.terms, self.now);
        let held: Vec<Hold> = self.flights.iter().filter_map(|flight| flight.hold).collect();
        let admission = check_and_hold(&self.account, &self.terms, quote, &mut self.holds, self.now);
        assert_eq!(admission, purse.admit(&self.terms, quote, &held));
        if let Ok(Admission::Run(hold)) = admission {
            self.flights.push(Flight { quote, hold });
        }
    }

    fn end(&mut self, Flight { quote, hold }: Flight, outcome: Outcome, cost: u64) {
        let price = quote.metered_hold.map_or(quote.price.get(), |hold| cost.min(hold.get()));
        let (served, enforced, mut paid) = (outcome == Outcome::Served, self.terms.enforce, 0);
        let due = if served && enforced { price } else { 0 };
        let changes = self.run(Command::Settle { price: credits(price), outcome, cap: quote.cap }, |purse| {
            paid = purse.pay(due, quote.cap);
            Ok(())
        });
        let Changes { charged, forgiven, waived, .. } = changes.unwrap();
        assert_eq!((charged.get(), forgiven.get(), waived), (paid, due - paid, served && !enforced));
        assert!(forgiven.is_zero() || self.account.balance().is_zero(), "the balance could have paid more");
        hold.into_iter().for_each(|hold| self.holds.release(hold));
        self.rows.push((paid, false));
        self.forgiven += forgiven.get();
    }

    fn refund(&mut self, row: usize) {
        let ((paid, already_refunded), now) = (self.rows[row], self.now);
        let refund =
            Command::Refund { call: row.to_string(), charged: credits(paid), already_refunded, reason: None };
        let changes = self.run(refund, |purse| match (paid, already_refunded) {
            (_, true) => Err(Refusal::AlreadyRefunded),
            (0, _) => Err(Refusal::NothingToRefund),
            _ => purse.grant(GrantKind::Refund, paid, None, now),
        });
        self.rows[row].1 |= changes.is_some();
    }

    /// Gives the command to the ledger and its meaning to the model. A refusal changes neither.
    fn run(
        &mut self,
        command: Command,
        meaning: impl FnOnce(&mut Purse) -> Result<(), Refusal>,
    ) -> Option<Changes> {
        let mut purse = self.purse.clone();
        purse.catch_up(&self.terms, self.now);
        let highest = self.purse.balance().max(purse.balance());
        let expected = meaning(&mut purse);
        let decided = decide(&self.account, &self.terms, command, self.now);
        assert_eq!(decided.as_ref().err(), expected.as_ref().err());
        let changes = decided.ok()?;

        assert_eq!(changes.events, purse.take_events(highest, &self.terms));
        assert_eq!(changes.balance.get(), purse.balance());
        assert_eq!(self.book(&changes.movements), std::mem::take(&mut purse.lost));
        self.account.apply(&changes.movements);
        self.purse = purse;
        self.assert_same();
        Some(changes)
    }

    /// Returns the grant and the time of each credit that expired.
    fn book(&mut self, movements: &[Movement]) -> Vec<(u32, Moment)> {
        let mut lost = Vec::new();
        for movement in movements {
            match *movement {
                Movement::Granted { ref grant, at, .. } => {
                    assert_eq!(at, self.now);
                    self.books += grant.credits.signed();
                }
                Movement::Spent { credits, .. } => self.books -= credits.signed(),
                Movement::Expired { number, credits, at } => {
                    self.books -= credits.signed();
                    lost.extend((0..credits.get()).map(|_| (number, at)));
                }
                Movement::Renewed { .. } | Movement::CountedToCap { .. } | Movement::CapRenewed { .. } => {}
            }
        }
        lost
    }

    fn assert_same(&self) {
        let open = self.account.open_grants().iter();
        let coins = open.flat_map(|open| (0..open.remaining.get()).map(|_| (open.number, open.expires_at)));
        assert_eq!(coins.collect::<Vec<_>>(), self.purse.coins());
        assert_eq!(self.books, self.account.balance().signed());
        assert!(!self.account.is_behind(&self.terms, self.now));
        for (cap, _) in CAPS {
            assert_eq!(
                self.account.cap_left(Some(cap), self.now).map(Credits::get),
                self.purse.cap_left(Some(cap))
            );
        }
    }

    fn end_every_call(&mut self) {
        while let Some(flight) = self.flights.pop() {
            self.end(flight, Outcome::Served, 0);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_ledger_agrees_with_the_model(
        terms in terms(), now in start(), steps in proptest::collection::vec(step(), 1..100),
    ) {
        let mut pair = Pair::new(terms, now);
        steps.into_iter().for_each(|step| pair.take(step));
        pair.end_every_call();
        prop_assert_eq!(pair.holds, Holds::default());
    }

    #[test]
    fn prevent_forgives_nothing_at_fixed_prices_while_no_credit_expires(
        now in start(), steps in proptest::collection::vec(step(), 1..100),
    ) {
        let mut pair = Pair::new(Terms { overdraft: Overdraft::Prevent, ..Terms::DEFAULT }, now);
        for step in steps {
            match step {
                Step::Grant { kind, amount, .. } => pair.take(Step::Grant { kind, amount, lifetime: None }),
                Step::Begin(quote) => pair.begin(Quote { metered_hold: None, ..quote }),
                Step::Expire(_) | Step::ChangePlan(_) => {}
                other => pair.take(other),
            }
        }
        pair.end_every_call();
        prop_assert_eq!(pair.forgiven, 0);
    }
}

#[test]
fn a_period_ends_at_local_midnight() {
    for (zone, every, now, end) in [
        ("Asia/Tokyo", Period::Day, "2030-01-10T14:59:59.999Z", "2030-01-10T15:00:00Z"),
        ("Asia/Tokyo", Period::Day, "2030-01-10T15:00:00Z", "2030-01-11T15:00:00Z"),
        // A day of 23 hours, one of 25, and one that starts at 01:00.
        ("America/New_York", Period::Day, "2024-03-10T05:00:00Z", "2024-03-11T04:00:00Z"),
        ("America/New_York", Period::Day, "2024-11-03T04:00:00Z", "2024-11-04T05:00:00Z"),
        ("America/Santiago", Period::Day, "2024-09-07T12:00:00Z", "2024-09-08T04:00:00Z"),
        ("UTC", Period::Month, "2024-01-31T23:59:59.999Z", "2024-02-01T00:00:00Z"),
        ("UTC", Period::Month, "2024-02-29T12:00:00Z", "2024-03-01T00:00:00Z"),
        ("Asia/Seoul", Period::Month, "2024-12-31T15:00:00Z", "2025-01-31T15:00:00Z"),
    ] {
        let (allowance, now) = (steps::allowance(1, every, zone), now.parse().unwrap());
        let end: Moment = end.parse().unwrap();
        assert_eq!((allowance.next_renewal(now), period_end(&allowance, now)), (end, end), "{zone} at {now}");
    }
}

#[test]
fn a_balance_never_passes_the_largest_credit() {
    let grant = |credits| {
        let kind = GrantKind::Manual;
        Command::Grant(NewGrant { kind, credits, reason: None, reference: None, expires_at: None })
    };
    let (mut account, plain) = (Account::default(), Terms::DEFAULT);
    account.apply(&decide(&account, &plain, grant(Credits::MAX), Moment(0)).unwrap().movements);
    assert_eq!(decide(&account, &plain, grant(Credits::ONE), Moment(0)), Err(Refusal::BalanceFull));
    let generous = Terms { allowance: Some(steps::allowance(5, Period::Day, "UTC")), ..plain };
    let changes = decide(&account, &generous, Command::CatchUp, Moment(0)).unwrap();
    assert_eq!((changes.balance, changes.events), (Credits::MAX, Vec::new()));
}
