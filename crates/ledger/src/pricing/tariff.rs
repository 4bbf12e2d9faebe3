//! Prices that depend on what a call used.

use std::num::NonZeroU64;

use crate::Credits;

/// `credits` for every `per` units.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnitRate {
    /// What the unit is called on a usage row and in the price list.
    pub name: String,
    pub credits: Credits,
    pub per: NonZeroU64,
}

/// What a metered route adds to its fixed price.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tariff {
    max: Credits,
    fallback: Credits,
    rates: Vec<UnitRate>,
    /// The least common multiple of every `per`.
    denominator: u64,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidTariff {
    #[error("cannot be above `max`")]
    FallbackAboveMax,
    #[error("these values of `per` have no common multiple below 2^64; use rounder ones, such as 1000")]
    NoCommonMultiple,
}

impl Tariff {
    pub fn new(max: Credits, fallback: Option<Credits>, rates: Vec<UnitRate>) -> Result<Self, InvalidTariff> {
        let fallback = fallback.unwrap_or(max);
        if fallback > max {
            return Err(InvalidTariff::FallbackAboveMax);
        }
        let denominator = rates
            .iter()
            .try_fold(1, |multiple, rate| {
                (multiple / gcd(multiple, rate.per.get())).checked_mul(rate.per.get())
            })
            .ok_or(InvalidTariff::NoCommonMultiple)?;
        Ok(Self { max, fallback, rates, denominator })
    }

    pub fn max(&self) -> Credits {
        self.max
    }

    pub fn fallback(&self) -> Credits {
        self.fallback
    }

    pub fn rates(&self) -> &[UnitRate] {
        &self.rates
    }

    /// The lowest that a charged call can cost.
    pub fn least(&self, fixed: Credits) -> Credits {
        fixed.min(self.fallback)
    }

    /// What `counts`, one for each rate, come to. `None` means that the fallback applies: there is no figure,
    /// or the response was not read to its end and the figures so far come to less.
    pub fn price(&self, fixed: Credits, counts: &[Option<UnitCount>], complete: bool) -> Option<Credits> {
        counts.iter().flatten().next()?;
        let price = self.sum(fixed, counts).map_or(self.max, |sum| sum.min(self.max));
        (complete || price >= self.fallback).then_some(price)
    }

    /// `None` is more than any `max`: 2^128 parts of a denominator below 2^64 are over 2^64 credits.
    fn sum(&self, fixed: Credits, counts: &[Option<UnitCount>]) -> Option<Credits> {
        let mut parts = 0_u128;
        for (rate, count) in self.rates.iter().zip(counts) {
            let count = count.unwrap_or_default();
            if count == UnitCount::COUNTLESS && !rate.credits.is_zero() {
                return None;
            }
            let each = u128::from(rate.credits.get()) * u128::from(self.denominator / rate.per);
            parts = parts.checked_add(each.checked_mul(count.0.into())?)?;
        }
        let credits = u64::try_from(parts.div_ceil(self.denominator.into())).ok()?;
        Credits::new(credits).ok()?.checked_add(fixed)
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// A whole number of units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UnitCount(u64);

impl UnitCount {
    /// Stands for itself and every higher count, and costs `max`. Every JSON reader keeps it exact.
    pub const COUNTLESS: Self = Self((1 << 53) - 1);

    pub fn get(self) -> u64 {
        self.0
    }

    /// Reads `12`, `1.5` or `2e3`. A unit that is begun counts in full. Anything else, such as a negative
    /// number, is no figure.
    pub fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
        let shift = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
        let is_digits = |part: &&str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        if ![whole, fraction, shift].iter().all(is_digits) {
            return None;
        }
        let shift = shift.parse().unwrap_or(usize::MAX);
        let point = if exponent.starts_with('-') {
            whole.len().saturating_sub(shift)
        } else {
            whole.len().saturating_add(shift)
        };

        let mut digits = whole.bytes().chain(fraction.bytes()).map(|digit| u64::from(digit - b'0'));
        let append = |count: u64, digit| count.saturating_mul(10).saturating_add(digit);
        let zeros = u32::try_from(point.saturating_sub(whole.len() + fraction.len())).unwrap_or(u32::MAX);
        let count = digits.by_ref().take(point).fold(0, append).saturating_mul(10_u64.saturating_pow(zeros));
        let begun = digits.any(|digit| digit > 0);
        Some(Self(count.saturating_add(begun.into()).min(Self::COUNTLESS.0)))
    }
}
