//! The values of `datetime-local` fields, which are times in the books' zone.

use jiff::civil::DateTime;
use paystile_ledger::{Calendar, Day, Moment};

const MINUTE: &str = "%Y-%m-%dT%H:%M";
const SECOND: &str = "%Y-%m-%dT%H:%M:%S";

/// Of a time that the clocks show twice, it gives the first.
pub fn read(text: &str, calendar: &Calendar) -> Option<Moment> {
    let local = DateTime::strptime(MINUTE, text).or_else(|_| DateTime::strptime(SECOND, text)).ok()?;
    let day: Day = text.split_once('T')?.0.parse().ok()?;
    // On the day when the books change their zone, it may be a time of either.
    let [early, late] = [calendar.start(day), Moment(calendar.start(day.next()).0 - 1)].map(|at| {
        let timestamp = calendar.zone_at(at).to_timestamp(local).ok()?;
        Some(Moment(timestamp.as_millisecond()))
    });
    early.filter(|&early| in_zone(early, calendar) == local).or(late)
}

pub fn write(moment: Moment, calendar: &Calendar) -> String {
    let local = in_zone(moment, calendar);
    local.strftime(if local.second() == 0 { MINUTE } else { SECOND }).to_string()
}

fn in_zone(moment: Moment, calendar: &Calendar) -> DateTime {
    calendar.zone_at(moment).to_datetime(moment.timestamp())
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;

    #[test]
    fn a_time_is_in_the_zone_that_the_books_had_then() {
        let seoul = Calendar::of(TimeZone::get("Asia/Seoul").unwrap());
        let calendar = seoul.moved_to(TimeZone::UTC, "2030-01-30T12:00:00Z".parse().unwrap());
        for (local, moment) in [
            ("2030-01-30T09:30", "2030-01-30T00:30:00Z"),
            ("2030-01-31T08:59:59", "2030-01-30T23:59:59Z"),
            ("2030-01-31T10:00", "2030-01-31T10:00:00Z"),
        ] {
            let moment = moment.parse().unwrap();
            assert_eq!((read(local, &calendar), write(moment, &calendar)), (Some(moment), local.to_owned()));
        }
        for text in ["2030-01-30", "2030-01-30T09:30:00Z", "2030-01-30T09:30:00+01:00", "9999-12-31T23:59"] {
            assert_eq!(read(text, &calendar), None, "{text}");
        }
    }
}
