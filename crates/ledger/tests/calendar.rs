//! The days of the books, through changes of their time zone.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use jiff::tz::TimeZone;
use paystile_ledger::{Calendar, Moment, Period};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

const QUARTER_HOUR: i64 = 900_000;

/// Kiritimati is at +14 and Pago Pago at −11. Santiago skips a midnight, and Havana has one twice.
const ZONES: &[&str] = &[
    "UTC",
    "Asia/Seoul",
    "Pacific/Kiritimati",
    "Pacific/Pago_Pago",
    "America/New_York",
    "America/Santiago",
    "America/Havana",
    "Australia/Lord_Howe",
];

/// Just before the clocks change in those zones, and before the end of a year.
const STARTS: &[&str] = &["2024-03-08", "2024-04-05", "2024-09-06", "2024-10-31", "2024-12-29"];

fn zone() -> impl Strategy<Value = TimeZone> {
    select(ZONES).prop_map(|name| TimeZone::get(name).unwrap())
}

fn start() -> impl Strategy<Value = Moment> {
    select(STARTS).prop_map(|day| format!("{day}T00:00:00Z").parse().unwrap())
}

/// Each new zone, with the milliseconds since the one before it.
fn moves() -> impl Strategy<Value = Vec<(TimeZone, i64)>> {
    vec(
        (zone(), prop_oneof![0..120 * QUARTER_HOUR, (0..120_i64).prop_map(|count| count * QUARTER_HOUR)]),
        0..4,
    )
}

/// Both sides of every quarter of an hour, which is where any of these zones can start a day.
fn moments(start: Moment, days: i64) -> impl Iterator<Item = Moment> {
    (-96..days * 96).flat_map(move |count| [-1, 0].map(|side| Moment(start.0 + count * QUARTER_HOUR + side)))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn days_never_go_back_and_start_where_they_change(first in zone(), start in start(), moves in moves()) {
        let (mut calendar, mut now) = (Calendar::of(first), start);
        for (zone, wait) in moves {
            now.0 += wait;
            calendar = calendar.moved_to(zone, now);
        }
        let days = Vec::from_iter(moments(start, 7).map(|moment| (moment, calendar.day(moment))));
        for (&(_, before), &(moment, day)) in days.iter().zip(&days[1..]) {
            prop_assert!(before <= day, "{before} is followed by {day}");
            if before < day {
                prop_assert_eq!([calendar.start(before.next()), calendar.start(day)], [moment; 2]);
                prop_assert_eq!(calendar.next_start(Period::Day, Moment(moment.0 - 1)), moment);
                let month = calendar.next_start(Period::Month, Moment(moment.0 - 1));
                prop_assert_eq!(month == moment, before.first_of_month() != day.first_of_month());
            }
        }
    }

    #[test]
    fn a_new_zone_changes_no_past_moment_and_then_rules(first in zone(), start in start(), moves in moves()) {
        let (mut calendar, mut now) = (Calendar::of(first), start);
        for (zone, wait) in moves {
            now.0 += wait;
            let moved = calendar.moved_to(zone.clone(), now);
            for moment in moments(start, 4).filter(|moment| *moment < now).chain([now]) {
                prop_assert_eq!(moved.day(moment), calendar.day(moment));
            }
            let (today, later) = (calendar.day(now), Moment(now.0 + 3 * 96 * QUARTER_HOUR));
            prop_assert_eq!(moved.start(today), calendar.start(today));
            prop_assert_eq!(moved.day(later).to_string(), zone.to_datetime(later.timestamp()).date().to_string());
            prop_assert_eq!(&moved.moved_to(zone, later), &moved);
            calendar = moved;
        }
    }
}
