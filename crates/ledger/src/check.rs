//! The check before a call. It takes nothing: at most it holds.

use crate::decide::caught_up;
use crate::{Account, CapId, Credits, Moment, Overdraft, Refusal, Terms};

/// What a call may come to cost.
#[derive(Clone, Copy, Debug)]
pub struct Quote {
    pub price: Credits,
    /// On a metered route, the most that it can cost.
    pub metered_max: Option<Credits>,
    pub cap: Option<CapId>,
}

/// Credits set aside for a call in flight. It shows in neither the log nor the balance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hold {
    pub credits: Credits,
    pub cap: Option<CapId>,
}

/// The sum of one customer's holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holds {
    total: Credits,
    by_cap: Vec<(CapId, Credits)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Run(Option<Hold>),
    /// The balance covers it, but not on top of the holds.
    Wait,
}

impl Quote {
    /// Whether [`check`] looks at the holds, and may add one.
    pub fn needs_hold(&self, terms: &Terms) -> bool {
        terms.enforce
            && (self.metered_max.is_some() || terms.overdraft == Overdraft::Prevent && !self.price.is_zero())
    }
}

pub fn check(
    account: &Account,
    terms: &Terms,
    quote: Quote,
    holds: &Holds,
    now: Moment,
) -> Result<Admission, Refusal> {
    if !terms.enforce {
        return Ok(Admission::Run(None));
    }
    let price = if quote.metered_max.is_some() { quote.price.max(Credits::ONE) } else { quote.price };
    let balance = caught_up(account, terms, now, &mut Default::default()).balance();
    let cap_left = account.cap_left(quote.cap);
    if let Some(left) = cap_left.filter(|&left| left < price) {
        return Err(Refusal::CapReached { price, left });
    }
    if balance < price {
        return Err(Refusal::InsufficientCredits { price, balance });
    }
    if !quote.needs_hold(terms) {
        return Ok(Admission::Run(None));
    }
    let credits = quote.metered_max.unwrap_or(price).min(balance).min(cap_left.unwrap_or(Credits::MAX));
    let fits = credits <= balance.saturating_sub(holds.total)
        && cap_left.is_none_or(|left| credits <= left.saturating_sub(holds.on_cap(quote.cap)));
    Ok(if fits { Admission::Run(Some(Hold { credits, cap: quote.cap })) } else { Admission::Wait })
}

impl Holds {
    fn on_cap(&self, cap: Option<CapId>) -> Credits {
        self.by_cap.iter().filter(|(id, _)| Some(*id) == cap).map(|(_, credits)| *credits).sum()
    }

    pub fn add(&mut self, hold: Hold) {
        self.total = self.total.saturating_add(hold.credits);
        self.set_on_cap(hold.cap, self.on_cap(hold.cap).saturating_add(hold.credits));
    }

    pub fn release(&mut self, hold: Hold) {
        self.total = self.total.saturating_sub(hold.credits);
        self.set_on_cap(hold.cap, self.on_cap(hold.cap).saturating_sub(hold.credits));
    }

    fn set_on_cap(&mut self, cap: Option<CapId>, credits: Credits) {
        if let Some(cap) = cap {
            self.by_cap.retain(|(id, _)| *id != cap);
            self.by_cap.extend((!credits.is_zero()).then_some((cap, credits)));
        }
    }
}
