//! The days of the books, through every change of their time zone.

use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Day, Moment};

/// Other nodes have this long to learn of a new zone before it starts.
const NOTICE: Duration = Duration::from_secs(60);

crate::named_enum! {
    #[derive(utoipa::ToSchema)]
    Period { Day = "day", Month = "month" }
}

impl Period {
    /// The start of the calendar period after the one that `now` is in.
    pub(crate) fn next_start(self, now: Moment, time_zone: &TimeZone) -> Moment {
        let today = time_zone.to_datetime(now.timestamp()).date();
        let last_day = match self {
            Self::Day => today,
            Self::Month => today.last_of_month(),
        };
        // Where the clocks skip midnight, this is the first moment that the day has.
        let next = last_day.tomorrow().and_then(|first| first.to_zoned_datetime(time_zone.clone()));
        next.map_or(Moment(i64::MAX), |next| Moment(next.timestamp().as_millisecond()))
    }
}

/// Each zone with the moment from which it applies, in order. Before the first, days are those of UTC.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Calendar(Option<Arc<[(Moment, TimeZone)]>>);

impl Calendar {
    pub const UTC: Self = Self(None);

    /// For books that have no days yet.
    pub fn of(zone: TimeZone) -> Self {
        Self((!is_utc(&zone)).then(|| [(Moment(i64::MIN), zone)].into()))
    }

    /// With `zone` from its next midnight on. No day before that changes.
    pub fn moved_to(&self, zone: TimeZone, now: Moment) -> Self {
        if name(&self.zone_at(Moment(i64::MAX))) == name(&zone) {
            return self.clone();
        }
        let mut changes = Vec::from_iter(self.changes().iter().filter(|(from, _)| *from <= now).cloned());
        if name(&self.zone_at(now)) != name(&zone) {
            changes.push((Period::Day.next_start(now.plus(NOTICE), &zone), zone));
        }
        Self((!changes.is_empty()).then(|| changes.into()))
    }

    pub fn zone_at(&self, moment: Moment) -> TimeZone {
        self.changes()
            .iter()
            .rfind(|(from, _)| *from <= moment)
            .map_or(TimeZone::UTC, |(_, zone)| zone.clone())
    }

    /// It never goes back, even where a new zone is on an earlier date than the old one.
    pub fn day(&self, moment: Moment) -> Day {
        if self.0.is_none() {
            return moment.utc_day();
        }
        let reached = self.spans().filter(|&(from, to, _)| from <= moment && from < to);
        let day = |(_, to, zone): (_, Moment, &TimeZone)| {
            Day::of(zone.to_datetime(moment.min(Moment(to.0 - 1)).timestamp()).date())
        };
        reached.map(day).max().unwrap_or(moment.utc_day())
    }

    /// The first moment of this day, or of a later one if a change of zone skips it.
    pub fn start(&self, day: Day) -> Moment {
        if self.0.is_none() {
            return day.utc_start();
        }
        let start = |(from, to, zone): (Moment, Moment, &TimeZone)| {
            let midnight = day.date().to_zoned_datetime(zone.clone());
            let midnight =
                midnight.map_or(day.utc_start(), |midnight| Moment(midnight.timestamp().as_millisecond()));
            Some(midnight.max(from)).filter(|start| *start < to)
        };
        self.spans().find_map(start).unwrap_or(Moment(i64::MAX))
    }

    /// The start of the day or month after the one that `now` is in.
    pub fn next_start(&self, every: Period, now: Moment) -> Moment {
        let today = self.day(now);
        let last = if every == Period::Month { Day::of(today.date().last_of_month()) } else { today };
        self.start(last.next())
    }

    fn changes(&self) -> &[(Moment, TimeZone)] {
        self.0.as_deref().unwrap_or_default()
    }

    /// Each zone, from its first moment and short of the next zone's.
    fn spans(&self) -> impl Iterator<Item = (Moment, Moment, &TimeZone)> {
        static UTC: TimeZone = TimeZone::UTC;
        let starts = [(Moment(i64::MIN), &UTC)]
            .into_iter()
            .chain(self.changes().iter().map(|(from, zone)| (*from, zone)));
        let ends = self.changes().iter().map(|(from, _)| *from).chain([Moment(i64::MAX)]);
        starts.zip(ends).map(|((from, zone), to)| (from, to, zone))
    }
}

fn name(zone: &TimeZone) -> &str {
    zone.iana_name().unwrap_or("UTC")
}

fn is_utc(zone: &TimeZone) -> bool {
    name(zone) == "UTC"
}

impl Serialize for Calendar {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.changes().iter().map(|(from, zone)| (from.0, name(zone))))
    }
}

impl<'de> Deserialize<'de> for Calendar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let changes = Vec::<(i64, String)>::deserialize(deserializer)?.into_iter();
        let changes =
            changes.map(|(from, name)| Ok((Moment(from), TimeZone::get(&name).map_err(D::Error::custom)?)));
        let changes = changes.collect::<Result<Arc<[_]>, _>>()?;
        Ok(Self((!changes.is_empty()).then_some(changes)))
    }
}
