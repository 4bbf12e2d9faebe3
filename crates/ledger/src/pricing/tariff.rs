//! The units of a metered route, and the exact sum of what they cost.

use super::{Format, Measure, Side, Unit, UnitCount};
use crate::{Credits, Selector};

/// What a metered route adds to its fixed price.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tariff {
    pub(super) limits: Limits,
    /// With a format, its four units come first.
    pub(super) units: Vec<Unit>,
    format: Option<Format>,
    /// The least common multiple of every `per`.
    denominator: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub max: Credits,
    /// `None` stands for `max`.
    pub fallback: Option<Credits>,
    /// `None` stands for `max`.
    pub hold: Option<Credits>,
    pub min_balance: Credits,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidTariff {
    #[error("cannot be above `max`")]
    FallbackAboveMax,
    #[error("cannot be above `max`")]
    HoldAboveMax,
    #[error("these values of `per` have no common multiple below 2^64; use rounder ones, such as 1000")]
    NoCommonMultiple,
}

impl Limits {
    pub fn up_to(max: Credits) -> Self {
        Self { max, fallback: None, hold: None, min_balance: Credits::ONE }
    }
}

impl Tariff {
    /// With a format, `units` must start with those of [`Format::units`].
    pub fn new(limits: Limits, format: Option<Format>, units: Vec<Unit>) -> Result<Self, InvalidTariff> {
        if limits.fallback > Some(limits.max) {
            return Err(InvalidTariff::FallbackAboveMax);
        }
        if limits.hold > Some(limits.max) {
            return Err(InvalidTariff::HoldAboveMax);
        }
        let denominator = units
            .iter()
            .try_fold(1, |multiple, unit| {
                (multiple / gcd(multiple, unit.per.get())).checked_mul(unit.per.get())
            })
            .ok_or(InvalidTariff::NoCommonMultiple)?;
        Ok(Self { limits, units, format, denominator })
    }

    pub fn max(&self) -> Credits {
        self.limits.max
    }

    pub fn fallback(&self) -> Credits {
        self.limits.fallback.unwrap_or(Credits::MAX).min(self.max())
    }

    pub fn hold(&self) -> Credits {
        self.limits.hold.unwrap_or(Credits::MAX).min(self.max())
    }

    pub fn min_balance(&self) -> Credits {
        self.limits.min_balance
    }

    pub fn format(&self) -> Option<Format> {
        self.format
    }

    pub fn units(&self) -> &[Unit] {
        &self.units
    }

    pub fn units_from(&self, side: Side) -> impl Iterator<Item = &Unit> {
        self.units.iter().filter(move |unit| unit.from == side)
    }

    /// What to read from a response, in the order of a measurement's `figures`.
    pub fn response_selectors(&self) -> impl Iterator<Item = (&Selector, Measure)> {
        self.units_from(Side::Response)
            .flat_map(|unit| unit.selectors().map(|selector| (selector, unit.measure)))
    }

    /// Whether some of the cost is known only after the call.
    pub fn depends_on_response(&self) -> bool {
        self.units_from(Side::Response).next().is_some()
    }

    /// Whether a response can lack its figures.
    pub fn needs_figures(&self) -> bool {
        self.units.iter().any(Unit::needs_figure)
    }

    /// What `counts`, one for each unit, cost with the fixed part, before `max` applies. `None` is more than any
    /// `max`: 2^128 parts of a denominator below 2^64 are over 2^64 credits.
    pub fn sum(&self, fixed: Credits, counts: &[Option<UnitCount>]) -> Option<Credits> {
        self.sum_at(fixed, counts, |unit| unit.credits)
    }

    /// What `counts` cost the operator, with the fixed part. No `max` limits that.
    pub(super) fn own_cost(&self, fixed: Credits, counts: &[Option<UnitCount>]) -> Credits {
        self.sum_at(fixed, counts, |unit| unit.own_cost).unwrap_or(Credits::MAX)
    }

    fn sum_at(
        &self,
        fixed: Credits,
        counts: &[Option<UnitCount>],
        rate: impl Fn(&Unit) -> Credits,
    ) -> Option<Credits> {
        let mut parts = 0_u128;
        for (unit, count) in self.units.iter().zip(counts) {
            let count = count.unwrap_or_default();
            if count == UnitCount::COUNTLESS && !rate(unit).is_zero() {
                return None;
            }
            let each = u128::from(rate(unit).get()) * u128::from(self.denominator / unit.per);
            parts = parts.checked_add(each.checked_mul(count.get().into())?)?;
        }
        let credits = u64::try_from(parts.div_ceil(self.denominator.into())).ok()?;
        Credits::new(credits).ok()?.checked_add(fixed)
    }

    /// Whether the same counts can cost more here than under `other`. It is true if the two count different things.
    pub(super) fn may_exceed(&self, other: &Self) -> bool {
        let is_higher = |(own, other): (&Unit, &Unit)| {
            let times = |unit: &Unit, per: &Unit| u128::from(unit.credits.get()) * u128::from(per.per.get());
            !own.counts_as(other) || times(own, other) > times(other, own)
        };
        self.max() > other.max()
            || self.fallback() > other.fallback()
            || self.units.len() > other.units.len()
            || self.units.iter().zip(&other.units).any(is_higher)
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
