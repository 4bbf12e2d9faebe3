//! The model. It shares the ledger's types and none of its logic.

use std::collections::HashMap;

use paystile_ledger::{
    Admission, Allowance, CapId, Credits, Event, GrantKind, HeldUp, Hold, Moment, OnUpgrade, Overdraft,
    Period, Quote, Refusal, Terms,
};

pub fn credits(count: u64) -> Credits {
    Credits::new(count).unwrap()
}

/// The first millisecond at which a local calendar shows another day or month.
pub fn period_end(allowance: &Allowance, now: Moment) -> Moment {
    let page = |millis| {
        let local = allowance.time_zone.to_datetime(Moment(millis).timestamp());
        (local.year(), local.month(), (allowance.every == Period::Day).then(|| local.day()))
    };
    let (mut inside, mut beyond) = (now.0, now.0 + 32 * 86_400_000);
    while beyond - inside > 1 {
        let middle = inside.midpoint(beyond);
        *(if page(middle) == page(now.0) { &mut inside } else { &mut beyond }) = middle;
    }
    Moment(beyond)
}

/// A credit's grant, and when it expires.
type Coin = (u32, Option<Moment>);

/// A payment whose credits may be taken back.
#[derive(Clone)]
pub struct Sale {
    pub credits: u64,
    pub is_paid: bool,
    pub expiry: Option<Moment>,
    pub grants: Vec<u32>,
    pub taken_back: u64,
}

#[derive(Clone, Default)]
pub struct Purse {
    coins: Vec<Coin>,
    grants: u32,
    /// Every allowance ever given, with its end and its credits.
    allowances: Vec<(Period, Moment, u64)>,
    pub limit: u64,
    pub owed: u64,
    /// How many coins of each grant have paid for calls.
    pub spent: HashMap<u32, u64>,
    caps: HashMap<CapId, u64>,
    events: Vec<Event>,
    /// The grant and the time of each coin that has expired.
    pub lost: Vec<(u32, Moment)>,
}

impl Purse {
    pub fn new(caps: &[(CapId, u64)]) -> Self {
        Self { caps: caps.iter().copied().collect(), ..Self::default() }
    }

    pub fn balance(&self) -> u64 {
        self.coins.len() as u64
    }

    pub fn available(&self) -> u64 {
        self.balance() + self.limit.saturating_sub(self.owed)
    }

    /// The next to be spent comes first.
    pub fn coins(&self) -> &[Coin] {
        &self.coins
    }

    pub fn cap_left(&self, cap: Option<CapId>) -> Option<u64> {
        cap.map(|cap| self.caps[&cap])
    }

    pub fn catch_up(&mut self, terms: &Terms, now: Moment) {
        let dead = self.coins.extract_if(.., |(_, expiry)| expiry.is_some_and(|expiry| expiry <= now));
        self.lost.extend(dead.map(|(grant, expiry)| (grant, expiry.unwrap())));
        if let Some(allowance) = &terms.allowance
            && self.allowed(allowance.every, now) == 0
        {
            let end = period_end(allowance, now);
            self.allowances.push((allowance.every, end, allowance.credits.get()));
            self.grant(GrantKind::Allowance, allowance.credits.get(), Some(end), now).unwrap();
        }
    }

    /// What allowances of this kind have given in the period that `now` is in.
    pub fn allowed(&self, period: Period, now: Moment) -> u64 {
        self.allowances
            .iter()
            .filter(|&&(every, end, _)| every == period && now < end)
            .map(|given| given.2)
            .sum()
    }

    pub fn top_up(&mut self, terms: &Terms, now: Moment) {
        let Some(allowance) = terms.allowance.as_ref().filter(|own| own.on_upgrade == OnUpgrade::TopUp)
        else {
            return;
        };
        let more = allowance.credits.get().saturating_sub(self.allowed(allowance.every, now));
        let end = self.allowances.iter().rfind(|given| given.0 == allowance.every).unwrap().1;
        if self.grant(GrantKind::Allowance, more, Some(end), now).is_ok() {
            self.allowances.push((allowance.every, end, more));
        }
    }

    pub fn repay(&mut self, amount: u64) -> Result<(), Refusal> {
        self.owed = self.owed.checked_sub(amount).ok_or(Refusal::RepaymentTooLarge(credits(self.owed)))?;
        if amount == 0 { Err(Refusal::EmptyGrant) } else { Ok(()) }
    }

    pub fn refund(&mut self, mut amount: u64, expiry: Option<Moment>, now: Moment) {
        while amount > 0 && self.repay(1).is_ok() {
            amount -= 1;
        }
        if amount > 0 {
            self.grant(GrantKind::Refund, amount, expiry, now).unwrap();
        }
    }

    /// Takes coins of the sale, or gives them back, until `target` of them are taken or none is left.
    pub fn reverse(&mut self, sale: &mut Sale, target: u64, now: Moment) {
        while sale.taken_back < target
            && let Some(place) = self.coins.iter().position(|(grant, _)| sale.grants.contains(grant))
        {
            self.coins.remove(place);
            sale.taken_back += 1;
        }
        let back = sale.taken_back.saturating_sub(target);
        sale.taken_back -= back;
        if self.grant(GrantKind::Payment, back, sale.expiry, now).is_ok() {
            sale.grants.push(self.grants);
        } else if back > 0 && sale.is_paid {
            self.grants += 1;
            self.lost.extend((0..back).map(|_| (self.grants, now)));
        }
    }

    pub fn grant(
        &mut self,
        kind: GrantKind,
        amount: u64,
        expiry: Option<Moment>,
        now: Moment,
    ) -> Result<(), Refusal> {
        if amount == 0 {
            return Err(Refusal::EmptyGrant);
        }
        if expiry.is_some_and(|expiry| expiry <= now) {
            return Err(Refusal::AlreadyExpired);
        }
        self.grants += 1;
        let outlives = |(_, other): &Coin| expiry.is_some_and(|ours| other.is_none_or(|other| other > ours));
        let place = self.coins.iter().position(outlives).unwrap_or(self.coins.len());
        self.coins.splice(place..place, (0..amount).map(|_| (self.grants, expiry)));
        let (number, balance) = (self.grants, credits(self.balance()));
        self.events.push(Event::Granted { number, kind, credits: credits(amount), balance });
        Ok(())
    }

    pub fn expire(&mut self, number: u32, now: Moment) {
        self.lost.extend(self.coins.extract_if(.., |(grant, _)| *grant == number).map(|_| (number, now)));
    }

    /// Pays coin by coin, and then on credit, for as long as it can, and returns how many.
    pub fn pay(&mut self, due: u64, cap: Option<CapId>) -> u64 {
        let (mut paid, owed_before) = (0, self.owed);
        while paid < due && self.available() > 0 {
            if self.coins.is_empty() {
                self.owed += 1;
            } else {
                *self.spent.entry(self.coins.remove(0).0).or_default() += 1;
            }
            if let Some(left) = cap.and_then(|cap| self.caps.get_mut(&cap)) {
                *left = left.saturating_sub(1);
            }
            paid += 1;
        }
        if self.owed > owed_before && self.owed + due > self.limit {
            self.events
                .push(Event::LimitReached { credit_limit: credits(self.limit), owed: credits(self.owed) });
        }
        paid
    }

    pub fn admit(&self, terms: &Terms, quote: Quote, held: &[Hold]) -> Result<Admission, Refusal> {
        if !terms.enforce {
            return Ok(Admission::Run(None));
        }
        let least = quote.price.get().max(quote.metered_hold.is_some().into());
        let (price, balance, cap_left) = (credits(least), self.available(), self.cap_left(quote.cap));
        match cap_left {
            Some(left) if left < least => return Err(Refusal::CapReached { price, left: credits(left) }),
            _ if balance < least.max(quote.min_balance.get()) => {
                let price = price.max(quote.min_balance);
                return Err(Refusal::InsufficientCredits { price, balance: credits(balance) });
            }
            _ => {}
        }
        let most = quote.metered_hold.map_or(least, Credits::get);
        let strict = quote.metered_hold.is_some() || terms.overdraft == Overdraft::Prevent;
        if most == 0 || !strict && quote.cap.is_none() {
            return Ok(Admission::Run(None));
        }
        let on_cap = cap_left.map_or(0, |left| left.min(most));
        let same_cap = held.iter().filter(|hold| hold.cap == quote.cap).map(|hold| hold.on_cap.get());
        if let Some(cap) = quote.cap.filter(|_| Some(same_cap.sum::<u64>() + on_cap) > cap_left) {
            return Ok(Admission::Wait(HeldUp::Cap(cap)));
        }
        // It runs if it could be paid after every call in flight has been.
        let on_balance = if strict { self.clone().pay(most, None) } else { 0 };
        let mut rest = self.clone();
        for hold in held {
            rest.pay(hold.on_balance.get(), None);
        }
        if rest.pay(on_balance, None) < on_balance {
            return Ok(Admission::Wait(HeldUp::Balance));
        }
        Ok(Admission::Run(Some(Hold {
            on_balance: credits(on_balance),
            cap: quote.cap,
            on_cap: credits(on_cap),
        })))
    }

    /// The grants since the last time, then the marks passed on the way down from `highest`.
    pub fn take_events(&mut self, highest: u64, terms: &Terms) -> Vec<Event> {
        let (passed, balance) = (self.balance()..highest, credits(self.balance()));
        let low = terms.low_balance.filter(|threshold| passed.contains(&threshold.get()));
        self.events.extend(low.map(|threshold| Event::Low { balance, threshold }));
        self.events.extend(passed.contains(&0).then_some(Event::Depleted));
        std::mem::take(&mut self.events)
    }
}
