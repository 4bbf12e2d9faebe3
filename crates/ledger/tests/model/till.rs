//! Each grant's money, from the movements alone.

use std::collections::{BTreeMap, HashMap};

use paystile_ledger::{Account, Movement};

#[derive(Clone, Default)]
pub struct Till(BTreeMap<u32, Line>);

#[derive(Clone, Debug, Default)]
struct Line {
    credits: i64,
    sold: i64,
    earned: i64,
    expired: i64,
    returned: i64,
    was_reversed: bool,
}

impl Till {
    pub fn add(&mut self, movement: &Movement) {
        match *movement {
            Movement::Granted { number, ref grant, .. } => {
                let (credits, sold) = (grant.credits.signed(), grant.amount.unwrap_or_default().signed());
                self.0.insert(number, Line { credits, sold, ..Line::default() });
            }
            Movement::Earned { number, amount } => self.line(number).earned += amount.signed(),
            Movement::MoneyExpired { number, amount } => self.line(number).expired += amount.signed(),
            Movement::TakenBack { number, returned, .. } => {
                self.line(number).returned += returned;
                self.line(number).was_reversed = true;
            }
            _ => {}
        }
    }

    fn line(&mut self, number: u32) -> &mut Line {
        self.0.get_mut(&number).unwrap()
    }

    pub fn sold_and_earned(&self) -> (i64, i64) {
        self.0.values().fold((0, 0), |(sold, earned), line| (sold + line.sold, earned + line.earned))
    }

    pub fn returned_less_resold(&self) -> i64 {
        self.0.values().map(|line| line.returned - line.sold).sum()
    }

    /// A closed grant keeps no money, and a grant earns the share of its amount that calls have `spent`.
    pub fn assert_agrees(&self, account: &Account, spent: &HashMap<u32, u64>) {
        for (number, line) in &self.0 {
            let open = account.open_grants().iter().find(|grant| grant.number == *number);
            let unearned = open.map_or(0, |grant| grant.unearned().signed());
            assert_eq!(line.sold - line.earned - line.expired - line.returned, unearned, "{line:?}");
            let share = line.sold * spent.get(number).map_or(0, |&spent| spent as i64) / line.credits;
            assert!(line.was_reversed || line.earned == share, "{line:?} should have earned {share}");
        }
    }
}
