use std::fmt;

use serde::de::{self, Deserializer, Visitor};
use serde::{Deserialize, Serialize};

/// A whole number from 0 to 2^53 − 1, the range that every JSON reader keeps exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Credits(u64);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("must be a whole number from 0 to {}", Credits::MAX)]
pub struct InvalidCredits;

impl Credits {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(1);
    pub const MAX: Self = Self((1 << 53) - 1);

    pub fn new(value: u64) -> Result<Self, InvalidCredits> {
        if value <= Self::MAX.0 { Ok(Self(value)) } else { Err(InvalidCredits) }
    }

    /// At most [`Self::MAX`].
    pub fn saturating(value: u64) -> Self {
        Self(value.min(Self::MAX.0))
    }

    pub fn get(self) -> u64 {
        self.0
    }

    pub fn signed(self) -> i64 {
        self.0.cast_signed()
    }

    pub fn is_zero(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn checked_add(self, other: Self) -> Option<Self> {
        Self::new(self.0 + other.0).ok()
    }

    pub fn saturating_add(self, other: Self) -> Self {
        self.checked_add(other).unwrap_or(Self::MAX)
    }

    /// The share `part` / `whole` of it, rounded down. It is all of it if `part` is not below `whole`.
    pub(crate) fn share(self, part: u64, whole: u64) -> Self {
        let share = (u128::from(self.0) * u128::from(part)).checked_div(whole.into());
        share.and_then(|share| u64::try_from(share).ok()).map_or(self, |share| Self(share.min(self.0)))
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl TryFrom<i64> for Credits {
    type Error = InvalidCredits;

    fn try_from(value: i64) -> Result<Self, InvalidCredits> {
        Self::new(u64::try_from(value).map_err(|_| InvalidCredits)?)
    }
}

impl std::iter::Sum for Credits {
    fn sum<I: Iterator<Item = Self>>(credits: I) -> Self {
        credits.fold(Self::ZERO, Self::saturating_add)
    }
}

impl fmt::Display for Credits {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl<'de> Deserialize<'de> for Credits {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_u64(WholeNumber)
    }
}

struct WholeNumber;

impl Visitor<'_> for WholeNumber {
    type Value = Credits;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "a whole number from 0 to {}", Credits::MAX)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Credits, E> {
        Credits::new(value).map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Credits, E> {
        Credits::try_from(value).map_err(E::custom)
    }
}
