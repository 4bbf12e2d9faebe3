//! The arithmetic of a WebSocket's price.
#![cfg(test)]

use std::sync::Arc;
use std::time::Duration;

use paystile_ledger::{
    Credits, Limits, Measure, Price, Selector, SocketRate, SocketUse, Tariff, Unit, UnitCount,
};
use proptest::prelude::*;

const MINUTE: Duration = Duration::from_mins(1);

fn credits(value: u64) -> Credits {
    Credits::new(value).unwrap()
}

fn rate(each: u64, per: Duration) -> SocketRate {
    SocketRate { credits: credits(each), per }
}

/// 1 for every 10.
fn unit(name: &str) -> Unit {
    Unit::new(name, vec![Selector::Query(name.into())], credits(1), 10.try_into().unwrap())
}

/// 3, and the units.
fn metered(max: u64, units: Vec<Unit>) -> Price {
    let limits = Limits { fallback: Some(credits(max)), ..Limits::up_to(credits(max)) };
    Price { tariff: Some(Arc::new(Tariff::new(limits, None, units).unwrap())), ..Price::flat(credits(3)) }
}

/// At 5 a period.
fn cost(price: &Price, used: &SocketUse, periods: u32) -> u64 {
    price.socket_cost(used, (rate(5, MINUTE), periods), MINUTE * periods).credits.get()
}

#[test]
fn periods_add_to_the_price_and_never_overflow() {
    let (price, unused) = (Price::flat(credits(3)), SocketUse::default());
    assert_eq!([1, 2, 10].map(|periods| cost(&price, &unused, periods)), [8, 13, 53]);
    let dearest = SocketRate { credits: Credits::MAX, per: MINUTE };
    assert_eq!(price.socket_cost(&unused, (dearest, u32::MAX), MINUTE).credits, Credits::MAX);
    assert_eq!([5, 0].map(|each| rate(each, MINUTE).next_period(2)), [Some(MINUTE * 2), None]);
}

#[test]
fn messages_with_no_figure_cost_neither_the_default_nor_the_fallback() {
    let price = metered(100, vec![unit("a"), Unit { default: Some(UnitCount::new(500)), ..unit("b") }]);
    let mut used = SocketUse::default();
    assert!(!price.count_message(&mut used, &[None, None]));
    assert_eq!(cost(&price, &used, 1), 8);
    assert!(price.count_message(&mut used, &[Some(UnitCount::new(20)), None]));
    assert_eq!(cost(&price, &used, 1), 10);
}

#[test]
fn bytes_and_seconds_need_no_figures() {
    let measured = |measure| {
        metered(100, vec![Unit { measure, ..Unit::new("n", Vec::new(), credits(1), 10.try_into().unwrap()) }])
    };
    let mut used = SocketUse::default();
    assert!(measured(Measure::Bytes).count_bytes(&mut used, 15));
    assert!(!measured(Measure::Seconds).count_bytes(&mut used, 15));
    assert_eq!(
        [Measure::Bytes, Measure::Seconds].map(|measure| cost(&measured(measure), &used, 1)),
        [11, 14]
    );
}

#[test]
fn a_socket_goes_on_while_its_next_charge_fits_under_the_max() {
    let needed =
        |price: &Price, so_far, next| price.needed_to_go_on(credits(so_far), credits(next)).map(Credits::get);
    let price = metered(20, vec![unit("a")]);
    for (so_far, next, expected) in [(19, 0, Some(1)), (20, 0, None), (15, 5, Some(5)), (16, 5, None)] {
        assert_eq!(needed(&price, so_far, next), expected, "{so_far} and {next}");
    }
    assert_eq!(needed(&Price::flat(credits(3)), 1000, 0), Some(0));
}

#[test]
fn a_rate_may_exceed_another_by_its_price_or_its_pace() {
    let base = rate(5, MINUTE);
    let others =
        [base, rate(6, MINUTE * 60), rate(1, MINUTE / 2), rate(5, MINUTE * 2), SocketRate::default()];
    assert_eq!(others.map(|other| other.may_exceed(base)), [false, true, true, false, false]);
}

proptest! {
    #[test]
    fn figures_are_summed_and_rounded_once(messages in prop::collection::vec(any::<[Option<u8>; 2]>(), 0..20), max in 8..400_u64) {
        let price = metered(max, vec![unit("a"), unit("b")]);
        let (mut used, mut sum) = (SocketUse::default(), 0);
        for figures in messages {
            price.count_message(&mut used, &figures.map(|figure| figure.map(|figure| UnitCount::new(figure.into()))));
            sum += figures.into_iter().flatten().map(u64::from).sum::<u64>();
            prop_assert_eq!(cost(&price, &used, 1), (8 + sum.div_ceil(10)).min(max));
        }
    }
}
