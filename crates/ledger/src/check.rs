//! The check of the balance before a call. It may hold credits, and never charges them.

use crate::decide::caught_up;
use crate::{Account, CapId, Credits, Moment, Overdraft, Refusal, Terms};

/// What a call may come to cost.
#[derive(Clone, Copy, Debug)]
pub struct Quote {
    /// The part of the cost that is known before the call.
    pub price: Credits,
    pub min_balance: Credits,
    /// On a metered route, what the call holds while it runs.
    pub metered_hold: Option<Credits>,
    pub cap: Option<CapId>,
}

/// Credits set aside for a call in flight. It shows in neither the log nor the balance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hold {
    pub on_balance: Credits,
    pub cap: Option<CapId>,
    pub on_cap: Credits,
}

/// The sum of one customer's holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holds {
    pub(crate) on_balance: Credits,
    by_cap: Vec<(CapId, Credits)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Run(Option<Hold>),
    /// There are enough credits for the call, but other calls hold them.
    Wait(HeldUp),
}

/// Where other calls hold the credits that a call needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeldUp {
    Balance,
    Cap(CapId),
}

impl Quote {
    /// Whether the call costs nothing, however it ends.
    pub fn is_free(&self) -> bool {
        self.price.is_zero() && self.metered_hold.is_none()
    }

    /// Whether [`check_and_hold`] looks at the holds, and may add one.
    pub fn needs_hold(&self, terms: &Terms) -> bool {
        terms.enforce && !self.is_free() && (self.cap.is_some() || self.holds_balance(terms))
    }

    /// Whether the call competes for these credits, and so must queue behind the calls that wait for them.
    pub fn competes_for(&self, held_up: HeldUp, terms: &Terms) -> bool {
        self.needs_hold(terms)
            && match held_up {
                HeldUp::Balance => self.holds_balance(terms),
                HeldUp::Cap(cap) => self.cap == Some(cap),
            }
    }

    fn holds_balance(&self, terms: &Terms) -> bool {
        self.metered_hold.is_some() || terms.overdraft == Overdraft::Prevent
    }
}

/// Decides whether a call may start, and adds its hold to `holds` if it needs one.
pub fn check_and_hold(
    account: &Account,
    terms: &Terms,
    quote: Quote,
    holds: &mut Holds,
    now: Moment,
) -> Result<Admission, Refusal> {
    if !terms.enforce {
        return Ok(Admission::Run(None));
    }
    let price = if quote.metered_hold.is_some() { quote.price.max(Credits::ONE) } else { quote.price };
    let balance = caught_up(account, terms, now, &mut Default::default()).standing().available();
    let cap_left = account.cap_left(quote.cap, now);
    if let Some(left) = cap_left.filter(|&left| left < price) {
        return Err(Refusal::CapReached { price, left });
    }
    if balance < price.max(quote.min_balance) {
        return Err(Refusal::InsufficientCredits { price: price.max(quote.min_balance), balance });
    }
    if !quote.needs_hold(terms) {
        return Ok(Admission::Run(None));
    }
    // The cap does not lower the hold on the balance, since it does not lower the charge.
    let most = quote.metered_hold.unwrap_or(price);
    let hold = Hold {
        on_balance: if quote.holds_balance(terms) { most.min(balance) } else { Credits::ZERO },
        cap: quote.cap,
        on_cap: most.min(cap_left.unwrap_or_default()),
    };
    Ok(match quote.cap.zip(cap_left) {
        Some((cap, left)) if hold.on_cap > left.saturating_sub(holds.on_cap(quote.cap)) => {
            Admission::Wait(HeldUp::Cap(cap))
        }
        _ if hold.on_balance > balance.saturating_sub(holds.on_balance) => Admission::Wait(HeldUp::Balance),
        _ => {
            holds.add(hold);
            Admission::Run(Some(hold))
        }
    })
}

/// Whether a call that is running can be charged `credits` more in full.
pub fn can_pay(account: &Account, terms: &Terms, credits: Credits, cap: Option<CapId>, now: Moment) -> bool {
    let quote = Quote { price: credits, min_balance: Credits::ZERO, metered_hold: None, cap };
    check_and_hold(account, terms, quote, &mut Holds::default(), now).is_ok()
}

impl Holds {
    fn on_cap(&self, cap: Option<CapId>) -> Credits {
        self.by_cap.iter().filter(|(id, _)| Some(*id) == cap).map(|(_, credits)| *credits).sum()
    }

    pub fn add(&mut self, hold: Hold) {
        self.on_balance = self.on_balance.saturating_add(hold.on_balance);
        self.set_on_cap(hold.cap, self.on_cap(hold.cap).saturating_add(hold.on_cap));
    }

    pub fn release(&mut self, hold: Hold) {
        self.on_balance = self.on_balance.saturating_sub(hold.on_balance);
        self.set_on_cap(hold.cap, self.on_cap(hold.cap).saturating_sub(hold.on_cap));
    }

    fn set_on_cap(&mut self, cap: Option<CapId>, credits: Credits) {
        if let Some(cap) = cap {
            self.by_cap.retain(|(id, _)| *id != cap);
            self.by_cap.extend((!credits.is_zero()).then_some((cap, credits)));
        }
    }
}
