//! What a WebSocket costs so far. Each charge is the difference from the last, so the sum is rounded once.

use std::time::Duration;

use super::{Cost, Measure, Price, Side, UnitCount};
use crate::{Credits, Quote};

/// `credits` as each period of `per` begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SocketRate {
    pub credits: Credits,
    pub per: Duration,
}

/// What the upstream has sent on a socket.
#[derive(Clone, Debug, Default)]
pub struct SocketUse {
    /// One for each of the tariff's units, once a message has had a figure.
    counts: Vec<Option<UnitCount>>,
    bytes: u64,
}

impl SocketRate {
    /// How long after the opening the next period begins, once `begun` have. `None` if time is free.
    pub fn next_period(self, begun: u32) -> Option<Duration> {
        self.per.checked_mul(begun).filter(|_| !self.credits.is_zero())
    }

    /// Whether some connection costs more at this rate than at `other`.
    pub fn may_exceed(self, other: Self) -> bool {
        self.credits > other.credits || !self.credits.is_zero() && self.per < other.per
    }

    /// A socket opens only for someone who can pay for its first period too.
    pub fn added_to(self, quote: Quote) -> Quote {
        let price = quote.price.saturating_add(self.credits);
        Quote { price, metered_hold: quote.metered_hold.map(|hold| hold.max(price)), ..quote }
    }

    fn cost(self, periods: u32) -> Credits {
        Credits::new(self.credits.get().saturating_mul(periods.into())).unwrap_or(Credits::MAX)
    }
}

impl Price {
    /// Adds one message's figures, and says whether it had any. Most messages have none, so no default applies.
    pub fn count_message(&self, used: &mut SocketUse, mut figures: &[Option<UnitCount>]) -> bool {
        let Some(tariff) = self.tariff.as_ref().filter(|_| figures.iter().any(Option::is_some)) else {
            return false;
        };
        used.counts.resize(tariff.units.len(), None);
        for (unit, sum) in
            tariff.units.iter().zip(&mut used.counts).filter(|(unit, _)| unit.from == Side::Response)
        {
            let own = figures.split_off(..unit.selectors().count()).unwrap_or_default();
            if let Some(count) = unit.combine(own).filter(|_| own.iter().any(Option::is_some)) {
                *sum = Some(sum.unwrap_or_default().plus(count));
            }
        }
        true
    }

    /// Adds to the bytes of messages, and says whether the price depends on them.
    pub fn count_bytes(&self, used: &mut SocketUse, bytes: u64) -> bool {
        used.bytes = used.bytes.saturating_add(bytes);
        let mut units = self.tariff.iter().flat_map(|tariff| tariff.units_from(Side::Response));
        units.any(|unit| unit.measure == Measure::Bytes)
    }

    /// With `periods` begun at `rate`. A socket has no fallback, since it may well report nothing.
    pub fn socket_cost(
        &self,
        used: &SocketUse,
        (rate, periods): (SocketRate, u32),
        duration: Duration,
    ) -> Cost {
        let for_time = rate.cost(periods);
        let Some(tariff) = &self.tariff else {
            return self.uncounted(self.fixed.saturating_add(for_time), None);
        };
        let mut counts = self.request_counts(tariff);
        for (index, (unit, count)) in tariff.units.iter().zip(&mut counts).enumerate() {
            *count = match (unit.from, unit.measure) {
                (Side::Request, _) => *count,
                (_, Measure::Bytes) => Some(UnitCount::new(used.bytes)),
                (_, Measure::Seconds) => UnitCount::of_seconds(duration),
                _ => used.counts.get(index).copied().flatten(),
            };
        }
        let cost = self.counted(tariff, &counts, None);
        Cost { credits: cost.credits.saturating_add(for_time).min(tariff.max()), ..cost }
    }

    /// What the customer must be able to pay for a socket to stay open, when `next_period` is about to be charged.
    /// `None` if it has reached its most.
    pub fn needed_to_go_on(&self, so_far: Credits, next_period: Credits) -> Option<Credits> {
        let Some(tariff) = &self.tariff else { return Some(next_period) };
        let needed = if tariff.depends_on_response() { next_period.max(Credits::ONE) } else { next_period };
        (so_far.saturating_add(needed) <= tariff.max()).then_some(needed)
    }
}
