use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::civil::Date;
use jiff::fmt::temporal::Pieces;
use jiff::{SignedDuration, Timestamp};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const MILLIS_A_DAY: i64 = 86_400_000;
const FIRST_DAY: Date = Date::constant(1970, 1, 1);

/// Milliseconds since 1970. RFC 3339 in UTC as text, a plain integer in binary formats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment(pub i64);

/// A date, counted from 1970. A [`Calendar`](crate::Calendar) says when it starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Day(pub i64);

impl Moment {
    pub fn utc_day(self) -> Day {
        Day(self.0.div_euclid(MILLIS_A_DAY))
    }

    pub fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(whole_millis(duration)))
    }

    pub fn minus(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(whole_millis(duration)))
    }

    /// The time from `earlier` to this moment, or zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    pub fn timestamp(self) -> Timestamp {
        let bound = if self.0 < 0 { Timestamp::MIN } else { Timestamp::MAX };
        Timestamp::from_millisecond(self.0).unwrap_or(bound)
    }
}

fn whole_millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

impl Day {
    pub fn utc_start(self) -> Moment {
        Moment(self.0.saturating_mul(MILLIS_A_DAY))
    }

    pub fn first_of_month(self) -> Self {
        Self(self.0 - i64::from(self.date().day()) + 1)
    }

    pub(crate) fn of(date: Date) -> Self {
        Self(date.duration_since(FIRST_DAY).as_hours() / 24)
    }

    pub(crate) fn date(self) -> Date {
        FIRST_DAY.saturating_add(SignedDuration::from_secs(self.utc_start().0 / 1000))
    }

    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:.3}", self.timestamp())
    }
}

impl fmt::Display for Day {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.date().fmt(formatter)
    }
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // A timestamp cannot hold the last hours of 9999, which many systems write for "never".
        let never = || {
            let pieces = Pieces::parse(text).ok().filter(|pieces| pieces.offset().is_some())?;
            (pieces.date().year() == 9999).then_some(Timestamp::MAX)
        };
        let timestamp = text.parse::<Timestamp>().ok().or_else(never);
        let timestamp = timestamp.ok_or("must be an RFC 3339 time, such as 2030-01-31T09:00:00Z")?;
        Ok(Self(timestamp.as_millisecond()))
    }
}

impl FromStr for Day {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let date = Date::strptime("%Y-%m-%d", text).ok().filter(|date| date.year() >= 0);
        let date = date.ok_or("must be a date, such as 2030-01-31")?;
        Ok(Self::of(date))
    }
}

impl Serialize for Moment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
        } else {
            i64::deserialize(deserializer).map(Self)
        }
    }
}
