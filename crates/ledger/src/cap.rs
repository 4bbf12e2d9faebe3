//! A key's spending cap, and when it renews.

use serde::{Deserialize, Serialize};

use crate::{Calendar, Credits, Moment, Period};

/// Names a spending cap, which a key shares with the keys that replace it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CapId(pub i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cap {
    pub id: CapId,
    /// `None` once it is lifted. Calls that began under it still name it.
    pub limit: Option<Credits>,
    pub spent: Credits,
    pub renewal: Option<CapRenewal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CapRenewal {
    pub every: Period,
    /// The end of the period that `spent` belongs to.
    pub at: Moment,
}

impl CapRenewal {
    fn after(now: Moment, every: Period, calendar: &Calendar) -> Self {
        Self { every, at: calendar.next_start(every, now) }
    }
}

impl Cap {
    pub fn lifted(id: CapId) -> Self {
        Self { id, limit: None, spent: Credits::ZERO, renewal: None }
    }

    /// With other terms. What is spent stays spent, so no change renews a cap early. A lifted cap has counted
    /// nothing, and starts from 0.
    pub fn limited_to(self, limit: Credits, every: Option<Period>, now: Moment, calendar: &Calendar) -> Self {
        let spent = if self.limit.is_some() { self.spent_at(now) } else { Credits::ZERO };
        let renewal = every.map(|every| CapRenewal::after(now, every, calendar));
        Self { id: self.id, limit: Some(limit), spent, renewal }
    }

    /// The books record a renewal only with the period's first charge, so every reader goes through this.
    pub fn as_of(mut self, now: Moment, calendar: &Calendar) -> Self {
        if let Some(until) = self.due_renewal(now, calendar) {
            self.renew(until);
        }
        self
    }

    /// If its period has ended, the end of the one that `now` is in.
    pub(crate) fn due_renewal(&self, now: Moment, calendar: &Calendar) -> Option<Moment> {
        self.renewal
            .filter(|renewal| renewal.at <= now)
            .map(|ended| CapRenewal::after(now, ended.every, calendar).at)
    }

    pub(crate) fn renew(&mut self, until: Moment) {
        self.spent = Credits::ZERO;
        self.renewal = self.renewal.map(|ended| CapRenewal { at: until, ..ended });
    }

    pub(crate) fn left(self, now: Moment) -> Option<Credits> {
        self.limit.map(|limit| limit.saturating_sub(self.spent_at(now)))
    }

    fn spent_at(self, now: Moment) -> Credits {
        if self.renewal.is_some_and(|renewal| renewal.at <= now) { Credits::ZERO } else { self.spent }
    }
}
