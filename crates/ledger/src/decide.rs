use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Account, CapId, Credits, GrantKind, Moment, Movement, NewGrant, Outcome, Terms};

/// The only ways in which a balance changes. Each first expires grants and renews the allowance.
#[derive(Clone, Debug)]
pub enum Command {
    /// Only what time has made due.
    CatchUp,
    Grant(NewGrant),
    /// The charge after a call. It is never refused.
    Settle {
        price: Credits,
        outcome: Outcome,
        cap: Option<CapId>,
    },
    /// Grants back what a call was charged. It does not restore a key's cap.
    Refund {
        call: String,
        charged: Credits,
        already_refunded: bool,
        reason: Option<String>,
    },
    /// Expires what is left of a grant now.
    Expire {
        number: u32,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    pub movements: SmallVec<[Movement; 2]>,
    pub events: Vec<Event>,
    pub charged: Credits,
    /// The part of the price that the balance could not cover.
    pub forgiven: Credits,
    /// A billable call was left free because its plan is not enforced.
    pub waived: bool,
    /// The balance once the movements are applied.
    pub balance: Credits,
}

/// What the operator may want to hear of.
// The journal stores a variant's position: add new ones at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    Granted {
        number: u32,
        kind: GrantKind,
        credits: Credits,
        balance: Credits,
    },
    /// The balance has come down to the plan's threshold or below.
    Low {
        balance: Credits,
        threshold: Credits,
    },
    Depleted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("this call needs {price} and your balance is {balance}")]
    InsufficientCredits { price: Credits, balance: Credits },
    #[error("this call needs {price} and the key may spend {left} more")]
    CapReached { price: Credits, left: Credits },
    #[error("the charge is {price} and the balance is {balance}, of which running calls hold {held}")]
    CannotPay { price: Credits, balance: Credits, held: Credits },
    #[error("must be at least 1")]
    EmptyGrant,
    #[error("would take the balance past {}", Credits::MAX)]
    BalanceFull,
    #[error("must be in the future")]
    AlreadyExpired,
    #[error("This call has been refunded already.")]
    AlreadyRefunded,
    #[error("This call was not charged, so there is nothing to refund.")]
    NothingToRefund,
}

pub fn decide(account: &Account, terms: &Terms, command: Command, now: Moment) -> Result<Changes, Refusal> {
    let before = account.balance();
    let mut changes = Changes { balance: before, ..Changes::default() };
    let account = caught_up(account, terms, now, &mut changes);
    let renewed = changes.balance;
    match command {
        Command::CatchUp => {}
        Command::Grant(grant) => changes.grant(&account, grant, now)?,
        Command::Settle { price, outcome: Outcome::Served, cap } if terms.enforce => {
            changes.charge(&account, price, cap, now)
        }
        Command::Settle { outcome, .. } => changes.waived = outcome == Outcome::Served,
        Command::Refund { already_refunded: true, .. } => return Err(Refusal::AlreadyRefunded),
        Command::Refund { charged, .. } if charged.is_zero() => return Err(Refusal::NothingToRefund),
        Command::Refund { call, charged, reason, .. } => {
            let grant =
                NewGrant { reason, reference: Some(call), ..NewGrant::new(GrantKind::Refund, charged) };
            changes.grant(&account, grant, now)?;
        }
        Command::Expire { number } => {
            if let Some(grant) = account.open_grants().iter().find(|grant| grant.number == number) {
                changes.expire(number, grant.remaining, now);
            }
        }
    }
    changes.note_crossings(before.max(renewed), terms);
    Ok(changes)
}

/// The account once time has done its work. Expiry and renewal apply together, so no balance dips between them.
pub(crate) fn caught_up<'a>(
    account: &'a Account,
    terms: &Terms,
    now: Moment,
    changes: &mut Changes,
) -> Cow<'a, Account> {
    if !account.is_behind(terms, now) {
        return Cow::Borrowed(account);
    }
    changes.balance = account.balance();
    for grant in account.open_grants().iter().filter(|grant| grant.has_expired(now)) {
        changes.expire(grant.number, grant.remaining, grant.expires_at.unwrap_or(now));
    }
    if let Some(allowance) = terms.allowance.as_ref().filter(|_| account.is_owed_allowance(terms, now)) {
        let until = allowance.next_renewal(now).max(Moment(now.0.saturating_add(1)));
        changes.movements.push(Movement::Renewed { every: allowance.every, until });
        let credits = allowance.credits.min(Credits::MAX.saturating_sub(changes.balance));
        let grant = NewGrant { expires_at: Some(until), ..NewGrant::new(GrantKind::Allowance, credits) };
        // The allowance is skipped if it would take the balance past its largest value.
        let _ = changes.grant(account, grant, now);
    }
    let mut account = account.clone();
    account.apply(&changes.movements);
    Cow::Owned(account)
}

impl Changes {
    fn grant(&mut self, account: &Account, grant: NewGrant, now: Moment) -> Result<(), Refusal> {
        if grant.credits.is_zero() {
            return Err(Refusal::EmptyGrant);
        }
        if grant.expires_at.is_some_and(|expiry| expiry <= now) {
            return Err(Refusal::AlreadyExpired);
        }
        let number = account.grants_made().checked_add(1).ok_or(Refusal::BalanceFull)?;
        self.balance = self.balance.checked_add(grant.credits).ok_or(Refusal::BalanceFull)?;
        self.events.push(Event::Granted {
            number,
            kind: grant.kind,
            credits: grant.credits,
            balance: self.balance,
        });
        self.movements.push(Movement::Granted { number, grant: Box::new(grant), at: now });
        Ok(())
    }

    fn expire(&mut self, number: u32, credits: Credits, at: Moment) {
        self.balance = self.balance.saturating_sub(credits);
        self.movements.push(Movement::Expired { number, credits, at });
    }

    /// Takes the price, and stops at zero. A key's cap decides only which calls start, so it may be passed here.
    fn charge(&mut self, account: &Account, price: Credits, cap: Option<CapId>, now: Moment) {
        self.charged = price.min(self.balance);
        self.forgiven = price.saturating_sub(self.charged);
        self.balance = self.balance.saturating_sub(self.charged);
        let mut owed = self.charged;
        for grant in account.open_grants() {
            if owed.is_zero() {
                break;
            }
            let credits = owed.min(grant.remaining);
            self.movements.push(Movement::Spent {
                number: grant.number,
                credits,
                uses_it_up: credits == grant.remaining,
            });
            owed = owed.saturating_sub(credits);
        }
        if let Some(cap) = cap.filter(|_| !self.charged.is_zero()) {
            let renewal = account.cap(cap).and_then(|known| known.due_renewal(now));
            self.movements.extend(renewal.map(|until| Movement::CapRenewed { cap, until }));
            self.movements.push(Movement::CountedToCap { cap, credits: self.charged });
        }
    }

    fn note_crossings(&mut self, from: Credits, terms: &Terms) {
        let balance = self.balance;
        if let Some(threshold) =
            terms.low_balance.filter(|&threshold| balance <= threshold && threshold < from)
        {
            self.events.push(Event::Low { balance, threshold });
        }
        if balance.is_zero() && !from.is_zero() {
            self.events.push(Event::Depleted);
        }
    }
}
