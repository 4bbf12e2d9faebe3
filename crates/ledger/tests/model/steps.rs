//! What can happen to an account.

use jiff::tz::TimeZone;
use paystile_ledger::{
    Allowance, CapId, GrantKind, Moment, OnUpgrade, Outcome, Overdraft, Period, Quote, Terms,
};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::purse::credits;

const HOUR: i64 = 3_600_000;
const DAY: i64 = 24 * HOUR;

pub const CAPS: [(CapId, u64); 2] = [(CapId(1), 25), (CapId(2), 90)];

/// Santiago skips a midnight, Havana has one twice, and Lord Howe moves by half an hour.
const ZONES: &[&str] =
    &["UTC", "Asia/Tokyo", "America/New_York", "America/Santiago", "America/Havana", "Australia/Lord_Howe"];

/// Just before the clocks change in those zones, and before the ends of months.
const STARTS: &[&str] = &[
    "2024-01-30T00:00:00Z",
    "2024-02-28T00:00:00Z",
    "2024-03-09T00:00:00Z",
    "2024-04-05T12:00:00Z",
    "2024-09-07T00:00:00Z",
    "2024-10-04T12:00:00Z",
    "2024-11-02T00:00:00Z",
    "2024-12-30T00:00:00Z",
];

#[derive(Clone, Debug)]
pub enum Step {
    /// Milliseconds in which nothing looks at the account.
    Pass(i64),
    /// To the end of the allowance's period, plus some milliseconds.
    GoToRenewal(i64),
    ChangePlan(Terms),
    Read,
    Grant {
        kind: GrantKind,
        amount: u64,
        lifetime: Option<i64>,
        money: Option<u64>,
    },
    Expire(u32),
    Begin(Quote),
    /// `cost` is what a metered call comes to.
    End {
        which: Index,
        outcome: Outcome,
        cost: u64,
    },
    Refund {
        which: Index,
        part: Option<u64>,
        lifetime: Option<i64>,
    },
    SetLimit(u64),
    Repay(u64),
    /// A move to a plan, with any top-up that it gives.
    Upgrade(Terms),
    /// From now on, this much of a payment is refunded or disputed.
    Reverse {
        which: Index,
        percent: u64,
    },
}

pub fn allowance(amount: u64, every: Period, zone: &str) -> Allowance {
    let time_zone = TimeZone::get(zone).unwrap();
    Allowance { credits: credits(amount), every, time_zone, on_upgrade: OnUpgrade::NextPeriod }
}

pub fn start() -> impl Strategy<Value = Moment> {
    (select(STARTS), 0..DAY).prop_map(|(day, millis)| Moment(day.parse::<Moment>().unwrap().0 + millis))
}

pub fn terms() -> impl Strategy<Value = Terms> {
    let allowance = (1..60_u64, select(Period::ALL), select(ZONES), select(OnUpgrade::ALL)).prop_map(
        |(amount, every, zone, on_upgrade)| Allowance { on_upgrade, ..allowance(amount, every, zone) },
    );
    let low_balance = option::of((0..40_u64).prop_map(credits));
    (select(Overdraft::ALL), prop::bool::weighted(0.9), option::weighted(0.7, allowance), low_balance)
        .prop_map(|(overdraft, enforce, allowance, low_balance)| Terms {
            overdraft,
            enforce,
            allowance,
            low_balance,
            ..Terms::DEFAULT
        })
}

fn quote() -> impl Strategy<Value = Quote> {
    let cap = option::weighted(0.4, select(CAPS.map(|(id, _)| id).to_vec()));
    (0..20_u64, option::weighted(0.25, 1..40_u64), cap).prop_map(|(price, more, cap)| Quote {
        price: credits(price),
        min_balance: credits(more.map_or(0, |more| more % 7)),
        metered_hold: more.map(|more| credits(price + more)),
        cap,
    })
}

pub fn step() -> impl Strategy<Value = Step> {
    // Whole hours, so that time often stops on an expiry and grants often share one.
    let hours = |count: std::ops::Range<i64>| count.prop_map(|hours| hours * HOUR);
    let outcome = prop_oneof![3 => Just(Outcome::Served), 1 => select(Outcome::ALL)];
    prop_oneof![
        5 => hours(0..14).prop_map(Step::Pass),
        1 => select(vec![3 * DAY + HOUR, 95 * DAY]).prop_map(Step::Pass),
        3 => (-1..2_i64).prop_map(Step::GoToRenewal),
        1 => terms().prop_map(Step::ChangePlan),
        2 => Just(Step::Read),
        5 => (select(GrantKind::ALL), 0..40_u64, option::of(hours(-1..30)), option::weighted(0.7, 0..200_u64))
            .prop_map(|(kind, amount, lifetime, money)| Step::Grant { kind, amount, lifetime, money }),
        2 => (0..12_u32).prop_map(Step::Expire),
        12 => quote().prop_map(Step::Begin),
        8 => (any::<Index>(), outcome, 0..60_u64).prop_map(|(which, outcome, cost)| Step::End { which, outcome, cost }),
        3 => (any::<Index>(), option::of(0..12_u64), option::weighted(0.3, hours(-1..30)))
            .prop_map(|(which, part, lifetime)| Step::Refund { which, part, lifetime }),
        2 => (0..50_u64).prop_map(Step::SetLimit),
        2 => (0..15_u64).prop_map(Step::Repay),
        2 => terms().prop_map(Step::Upgrade),
        4 => (any::<Index>(), prop_oneof![Just(0), Just(100), 0..100_u64])
            .prop_map(|(which, percent)| Step::Reverse { which, percent }),
    ]
}
