//! The part of a plan that the billing rules read.

use jiff::tz::TimeZone;

use crate::{Calendar, Credits, Moment, Period};

crate::named_enum! {
    /// What happens to calls that race for the last credits.
    Overdraft {
        /// All are served, and what the balance cannot cover is forgiven.
        Forgive = "forgive",
        /// Calls in flight hold their price, and later ones wait.
        Prevent = "prevent",
    }
}

crate::named_enum! {
    /// When a customer who moves to a plan gets its allowance, if this period has had one already.
    #[derive(Default)]
    OnUpgrade {
        #[default]
        NextPeriod = "next_period",
        TopUp = "top_up",
    }
}

#[derive(Clone, Debug)]
pub struct Terms {
    pub overdraft: Overdraft,
    /// False for a rollout: nothing is checked or charged.
    pub enforce: bool,
    pub allowance: Option<Allowance>,
    pub low_balance: Option<Credits>,
    /// The books' days, by which keys' caps renew.
    pub calendar: Calendar,
}

impl Terms {
    pub const DEFAULT: Self = Self {
        overdraft: Overdraft::Forgive,
        enforce: true,
        allowance: None,
        low_balance: None,
        calendar: Calendar::UTC,
    };
}

impl Default for Terms {
    fn default() -> Self {
        Self::DEFAULT
    }
}

#[derive(Clone, Debug)]
pub struct Allowance {
    pub credits: Credits,
    pub every: Period,
    pub time_zone: TimeZone,
    pub on_upgrade: OnUpgrade,
}

impl Allowance {
    pub fn next_renewal(&self, now: Moment) -> Moment {
        self.every.next_start(now, &self.time_zone)
    }
}
