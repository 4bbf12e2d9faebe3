use serde::{Deserialize, Serialize};

use crate::{Credits, Moment};

crate::named_enum! {
    /// Where credits came from.
    GrantKind { Manual = "manual", Allowance = "allowance", Payment = "payment", Refund = "refund" }
}

/// What the rules need to know of one customer's credits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Account {
    /// The grants with credits left, in the order in which they are spent.
    open: Vec<OpenGrant>,
    grants_made: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenGrant {
    /// Counts from 1 within the account.
    pub number: u32,
    pub remaining: Credits,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewGrant {
    pub kind: GrantKind,
    pub credits: Credits,
    pub reason: Option<String>,
    pub reference: Option<String>,
}

/// One line of the books. Applying it decides nothing.
// The journal stores a variant's position: add new ones at the end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Movement {
    Granted { number: u32, grant: Box<NewGrant>, at: Moment },
    Spent { number: u32, credits: Credits },
}

impl Account {
    pub fn new(mut open: Vec<OpenGrant>, grants_made: u32) -> Self {
        open.sort_by_key(|grant| grant.number);
        Self { open, grants_made }
    }

    pub fn balance(&self) -> Credits {
        self.open.iter().map(|grant| grant.remaining).sum()
    }

    pub fn open_grants(&self) -> &[OpenGrant] {
        &self.open
    }

    pub fn grants_made(&self) -> u32 {
        self.grants_made
    }

    pub fn apply(&mut self, movements: &[Movement]) {
        for movement in movements {
            match *movement {
                Movement::Granted { number, ref grant, .. } => {
                    self.grants_made = number;
                    self.open.push(OpenGrant { number, remaining: grant.credits });
                }
                Movement::Spent { number, credits } => self.take(number, credits),
            }
        }
    }

    fn take(&mut self, number: u32, credits: Credits) {
        if let Some(position) = self.open.iter().position(|grant| grant.number == number) {
            let grant = &mut self.open[position];
            grant.remaining = grant.remaining.saturating_sub(credits);
            if grant.remaining.is_zero() {
                self.open.remove(position);
            }
        }
    }
}
