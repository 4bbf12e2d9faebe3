//! The ledger against a model that keeps one coin for every credit, and finds midnight by searching for it.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

#[path = "model/purse.rs"]
mod purse;
#[path = "model/steps.rs"]
mod steps;
#[path = "model/till.rs"]
mod till;

use paystile_ledger::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use purse::{Purse, Sale, credits, period_end};
use steps::{CAPS, Step, start, step, terms};
use till::Till;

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
    till: Till,
    sales: Vec<(Purchase, Sale)>,
}

impl Pair {
    fn new(terms: Terms, now: Moment) -> Self {
        let caps = CAPS
            .map(|(id, left)| Cap::lifted(id).limited_to(credits(left), None, now, &terms.calendar))
            .to_vec();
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
            till: Till::default(),
            sales: Vec::new(),
        }
    }

    fn after(&self, millis: Option<i64>) -> Option<Moment> {
        millis.map(|millis| Moment(self.now.0 + millis))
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
            Step::Grant { kind, amount, lifetime, money } => {
                self.grant(kind, amount, self.after(lifetime), money)
            }
            Step::SetLimit(limit) => {
                self.run(Command::SetCreditLimit(credits(limit)), |purse| {
                    purse.limit = limit;
                    Ok(())
                });
            }
            Step::Repay(amount) => {
                let (kind, reference) = (RepaymentKind::Payment, String::new());
                let repayment = Repayment { kind, credits: credits(amount), amount: None, reference };
                self.run(Command::Repay(repayment), |purse| purse.repay(amount));
            }
            Step::Upgrade(terms) => {
                let now = self.now;
                let granted = terms.allowance.as_ref().map_or(0, |own| self.purse.allowed(own.every, now));
                self.terms = terms.clone();
                self.run(Command::TopUp { granted: credits(granted) }, |purse| {
                    purse.top_up(&terms, now);
                    Ok(())
                });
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
            Step::Refund { which, part, lifetime } if !self.rows.is_empty() => {
                self.refund(which.index(self.rows.len()), part, self.after(lifetime));
            }
            Step::Reverse { which, percent } if !self.sales.is_empty() => {
                self.reverse(which.index(self.sales.len()), percent);
            }
            Step::End { .. } | Step::Refund { .. } | Step::Reverse { .. } => {}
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
        assert!(
            forgiven.is_zero() || self.account.standing().available().is_zero(),
            "it could have paid more"
        );
        hold.into_iter().for_each(|hold| self.holds.release(hold));
        self.rows.push((paid, false));
        self.forgiven += forgiven.get();
    }

    fn refund(&mut self, row: usize, part: Option<u64>, expires_at: Option<Moment>) {
        let ((paid, already_refunded), now) = (self.rows[row], self.now);
        let refund = Refund {
            reference: row.to_string(),
            charged: credits(paid),
            credits: part.map(credits),
            already_refunded,
            as_far_as_it_fits: false,
            reason: None,
            expires_at,
        };
        let money = self.till.clone();
        let changes = self.run(Command::Refund(refund), |purse| match part.unwrap_or(paid) {
            _ if already_refunded => Err(Refusal::AlreadyRefunded),
            _ if paid == 0 => Err(Refusal::NothingToRefund),
            _ if expires_at.is_some_and(|expiry| expiry <= now) => Err(Refusal::AlreadyExpired),
            0 => Err(Refusal::EmptyGrant),
            amount if amount > paid => Err(Refusal::RefundTooLarge(credits(paid))),
            amount => {
                purse.refund(amount, expires_at, now);
                Ok(())
            }
        });
        assert_eq!(self.till.sold_and_earned(), money.sold_and_earned(), "a refund changes no money");
        self.rows[row].1 |= changes.is_some();
    }

    fn grant(&mut self, kind: GrantKind, count: u64, expires_at: Option<Moment>, money: Option<u64>) {
        let (now, amount) = (self.now, money.map(|money| Money::new(money).unwrap()));
        let grant = NewGrant { expires_at, amount, ..NewGrant::new(kind, credits(count)) };
        let changes = self.run(Command::Grant(grant), |purse| purse.grant(kind, count, expires_at, now));
        if changes.is_some() && kind == GrantKind::Payment {
            let grants = vec![self.account.grants_made()];
            let purchase = Purchase {
                credits: credits(count),
                amount,
                expires_at,
                grants: grants.clone(),
                ..Purchase::default()
            };
            let sale =
                Sale { credits: count, is_paid: money.is_some(), expiry: expires_at, grants, taken_back: 0 };
            self.sales.push((purchase, sale));
        }
    }

    fn reverse(&mut self, which: usize, percent: u64) {
        let ((mut purchase, mut sale), now) = (self.sales[which].clone(), self.now);
        let (share, target) = (Share { reversed: percent, paid: 100 }, sale.credits * percent / 100);
        let decided = reverse(&self.account, &self.terms, &mut purchase, share, now);
        let returned_before = self.till.returned_less_resold();
        self.compare(decided, |purse| {
            purse.reverse(&mut sale, target, now);
            Ok(())
        });
        assert_eq!(
            (purchase.taken_back.get(), purchase.already_spent.get(), &purchase.grants),
            (sale.taken_back, target - sale.taken_back, &sale.grants)
        );
        assert_eq!(
            self.till.returned_less_resold() - returned_before,
            purchase.returned.signed() - self.sales[which].0.returned.signed()
        );
        // Each of the payment's grants rounds once.
        let exact = purchase.amount.unwrap_or_default().get() * sale.taken_back / sale.credits;
        assert!(purchase.returned.get().abs_diff(exact) <= sale.grants.len() as u64, "{purchase:?}");
        self.sales[which] = (purchase, sale);
    }

    /// Gives the command to the ledger and its meaning to the model. A refusal changes neither.
    fn run(
        &mut self,
        command: Command,
        meaning: impl FnOnce(&mut Purse) -> Result<(), Refusal>,
    ) -> Option<Changes> {
        self.compare(decide(&self.account, &self.terms, command, self.now), meaning)
    }

    fn compare(
        &mut self,
        decided: Result<Changes, Refusal>,
        meaning: impl FnOnce(&mut Purse) -> Result<(), Refusal>,
    ) -> Option<Changes> {
        let mut purse = self.purse.clone();
        purse.catch_up(&self.terms, self.now);
        let highest = self.purse.balance().max(purse.balance());
        let expected = meaning(&mut purse);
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
            self.till.add(movement);
            match *movement {
                Movement::Granted { ref grant, at, .. } => {
                    assert_eq!(at, self.now);
                    self.books += grant.credits.signed();
                }
                Movement::Spent { credits, .. } | Movement::TakenBack { credits, .. } => {
                    self.books -= credits.signed()
                }
                Movement::Expired { number, credits, at } => {
                    self.books -= credits.signed();
                    lost.extend((0..credits.get()).map(|_| (number, at)));
                }
                _ => {}
            }
        }
        lost
    }

    fn assert_same(&self) {
        let open = self.account.open_grants().iter();
        let coins = open.flat_map(|open| (0..open.remaining.get()).map(|_| (open.number, open.expires_at)));
        assert_eq!(coins.collect::<Vec<_>>(), self.purse.coins());
        assert_eq!(self.books, self.account.balance().signed());
        let Standing { credit_limit, owed, .. } = self.account.standing();
        assert_eq!((credit_limit.get(), owed.get()), (self.purse.limit, self.purse.owed));
        self.till.assert_agrees(&self.account, &self.purse.spent);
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
                Step::Grant { kind, amount, money, .. } => pair.grant(kind, amount, None, money),
                Step::Refund { which, part, .. } => pair.take(Step::Refund { which, part, lifetime: None }),
                Step::SetLimit(limit) => pair.take(Step::SetLimit(limit.max(pair.purse.limit))),
                Step::Begin(quote) => pair.begin(Quote { metered_hold: None, ..quote }),
                Step::Expire(_) | Step::ChangePlan(_) | Step::Upgrade(_) | Step::Reverse { .. } => {}
                other => pair.take(other),
            }
        }
        pair.end_every_call();
        prop_assert_eq!(pair.forgiven, 0);
    }

    #[test]
    fn reversals_with_no_calls_between_them_end_alike_in_any_order(
        count in 1..300_u64, money in 0..5000_u64, spent in prop_oneof![Just(0), 0..300_u64],
        on_the_way in proptest::collection::vec(0..=100_u64, 1..8), last in 0..=100_u64,
    ) {
        let end_of = |percents: &[u64]| {
            let mut pair = Pair::new(Terms::DEFAULT, Moment(0));
            pair.grant(GrantKind::Payment, count, None, Some(money));
            let quote = Quote { price: credits(spent), min_balance: Credits::ZERO, metered_hold: None, cap: None };
            pair.end(Flight { quote, hold: None }, Outcome::Served, 0);
            percents.iter().chain([&last]).for_each(|&percent| pair.reverse(0, percent));
            let unearned: u64 = pair.account.open_grants().iter().map(|grant| grant.unearned().get()).sum();
            (pair.account.balance(), unearned, pair.sales[0].0.returned, pair.sales[0].0.already_spent)
        };
        prop_assert_eq!(end_of(&on_the_way), end_of(&[]));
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
    let grant = |credits| Command::Grant(NewGrant::new(GrantKind::Manual, credits));
    let (mut account, plain) = (Account::default(), Terms::DEFAULT);
    account.apply(&decide(&account, &plain, grant(Credits::MAX), Moment(0)).unwrap().movements);
    assert_eq!(decide(&account, &plain, grant(Credits::ONE), Moment(0)), Err(Refusal::BalanceFull));
    let generous = Terms { allowance: Some(steps::allowance(5, Period::Day, "UTC")), ..plain };
    let changes = decide(&account, &generous, Command::CatchUp, Moment(0)).unwrap();
    assert_eq!((changes.balance, changes.events), (Credits::MAX, Vec::new()));
}
