use smallvec::SmallVec;

use crate::{Account, Credits, Moment, Movement, NewGrant, Outcome};

/// The only ways in which a balance changes.
#[derive(Clone, Debug)]
pub enum Command {
    Grant(NewGrant),
    /// The charge after a call. It is never refused.
    Settle {
        price: Credits,
        outcome: Outcome,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    pub movements: SmallVec<[Movement; 2]>,
    pub charged: Credits,
    /// The part of the price that the balance could not cover.
    pub forgiven: Credits,
    /// The balance once the movements are applied.
    pub balance: Credits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("this call costs {price} credits and the balance is {balance}")]
    InsufficientCredits { price: Credits, balance: Credits },
    #[error("must be at least 1")]
    EmptyGrant,
    #[error("would take the balance past {}", Credits::MAX)]
    BalanceFull,
}

pub fn decide(account: &Account, command: Command, now: Moment) -> Result<Changes, Refusal> {
    let mut changes = Changes { balance: account.balance(), ..Changes::default() };
    match command {
        Command::Grant(grant) => add_grant(account, grant, now, &mut changes)?,
        Command::Settle { price, outcome: Outcome::Served } => charge(account, price, &mut changes),
        Command::Settle { .. } => {}
    }
    Ok(changes)
}

fn add_grant(account: &Account, grant: NewGrant, now: Moment, changes: &mut Changes) -> Result<(), Refusal> {
    if grant.credits.is_zero() {
        return Err(Refusal::EmptyGrant);
    }
    changes.balance = changes.balance.checked_add(grant.credits).ok_or(Refusal::BalanceFull)?;
    let number = account.grants_made().checked_add(1).ok_or(Refusal::BalanceFull)?;
    changes.movements.push(Movement::Granted { number, grant: Box::new(grant), at: now });
    Ok(())
}

/// Takes the price and stops at zero.
fn charge(account: &Account, price: Credits, changes: &mut Changes) {
    changes.charged = price.min(changes.balance);
    changes.forgiven = price.saturating_sub(changes.charged);
    changes.balance = changes.balance.saturating_sub(changes.charged);
    let mut owed = changes.charged;
    for grant in account.open_grants() {
        if owed.is_zero() {
            break;
        }
        let credits = owed.min(grant.remaining);
        changes.movements.push(Movement::Spent { number: grant.number, credits });
        owed = owed.saturating_sub(credits);
    }
}
