//! The arithmetic of metered prices.
#![cfg(test)]

use std::sync::Arc;
use std::time::Duration;

use paystile_ledger::{
    Contract, Cost, Credits, Field, Format, InvalidContract, InvalidTariff, Limits, Measure, Measurement,
    OnHangup, Price, RequestFacts, Selector, Side, Tariff, Text, TextSeen, TokenRates, Unit, UnitCount,
    Unpriceable, Value, Work,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const MOST: u64 = (1 << 53) - 1;

fn credits(value: u64) -> Credits {
    Credits::new(value).unwrap()
}

fn unit(name: &str, each: u64, per: u64) -> Unit {
    Unit::new(name, vec![Selector::Query(name.into())], credits(each), per.try_into().unwrap())
}

fn limits(max: u64, fallback: Option<u64>) -> Limits {
    Limits { fallback: fallback.map(credits), ..Limits::up_to(credits(max)) }
}

fn tariff(max: u64, fallback: Option<u64>, rates: &[(u64, u64)]) -> Result<Tariff, InvalidTariff> {
    Tariff::new(limits(max, fallback), None, rates.iter().map(|&(each, per)| unit("n", each, per)).collect())
}

fn priced(tariff: &Tariff, fixed: u64) -> Price {
    Price { tariff: Some(Arc::new(tariff.clone())), ..Price::flat(credits(fixed)) }
}

fn measured(figures: &[impl ToString], is_complete: bool) -> Measurement {
    let figures = figures.iter().map(|figure| UnitCount::parse(&figure.to_string())).collect();
    Measurement { figures, is_complete, ..Measurement::default() }
}

/// `None` if the fallback applies.
fn price(tariff: &Tariff, fixed: u64, counts: &[impl ToString], complete: bool) -> Option<u64> {
    let cost = priced(tariff, fixed).cost(Work::Measured(&measured(counts, complete), Duration::ZERO));
    cost.reason.is_none().then_some(cost.credits.get())
}

/// A request whose query has `n`.
fn request(n: Option<&str>) -> RequestFacts {
    let field = Field::new(n.map(|n| Value::Text(Text::whole(n.as_bytes()))), None);
    RequestFacts {
        selectors: [Selector::Query("n".into())].into(),
        fields: vec![field],
        ..RequestFacts::default()
    }
}

fn model(format: Format) -> Price {
    let (input, output) = (credits(10), credits(100));
    let rates = TokenRates {
        per: 1.try_into().unwrap(),
        input,
        output,
        cached_input: Some(credits(1)),
        cache_write: None,
    };
    priced(&Tariff::new(limits(100_000, None), Some(format), format.units(rates).to_vec()).unwrap(), 0)
}

#[test]
fn units_of_the_request_are_known_before_the_call() {
    let images = Unit { from: Side::Request, default: Some(UnitCount::new(2)), ..unit("n", 40, 1) };
    let price = priced(&Tariff::new(limits(201, None), None, vec![images]).unwrap(), 1);
    for (n, expected) in [(None, 81), (Some(""), 81), (Some("1"), 41), (Some("1.5"), 81), (Some("5"), 201)] {
        let price = price.for_request(&request(n)).unwrap();
        let quote = price.quote(None);
        assert_eq!((quote.price.get(), quote.metered_hold), (expected, Some(credits(expected))), "{n:?}");
        assert_eq!(price.cost(Work::Unmeasured).credits.get(), expected);
    }
    assert_eq!(price.for_request(&request(Some("6"))).err(), Some(Unpriceable::AboveMax(credits(201))));
    for n in ["0", "0.5", "-1", "two", "0x2", " 2", "9e-7", "1e99"] {
        assert!(price.for_request(&request(Some(n))).is_err(), "{n}");
    }
}

#[test]
fn the_fallback_is_never_less_than_the_other_units() {
    let bytes = Unit { measure: Measure::Bytes, plus: Vec::new(), ..unit("bytes", 1, 10) };
    let units = vec![Unit { from: Side::Request, ..unit("n", 10, 1) }, unit("rows", 1, 1), bytes];
    let price = priced(&Tariff::new(limits(1000, Some(50)), None, units).unwrap(), 1);
    for (n, figure, expected, reason) in
        [("1", "", 50, Some(Cost::FALLBACK)), ("9", "", 94, Some(Cost::FALLBACK)), ("1", "2", 16, None)]
    {
        let measured = Measurement { body_length: 25, ..measured(&[figure], true) };
        let cost =
            price.for_request(&request(Some(n))).unwrap().cost(Work::Measured(&measured, Duration::ZERO));
        assert_eq!((cost.credits.get(), cost.reason), (expected, reason), "{n} {figure}");
    }
}

#[test]
fn a_cancelled_call_counts_the_greater_of_each_figure_and_its_estimate() {
    let price = Price { on_hangup: OnHangup::Cancel, ..model(Format::Anthropic) };
    let price = price.for_request(&RequestFacts { prompt_length: 401, ..RequestFacts::default() }).unwrap();
    for (figures, produced, input, output) in [
        (["", "", "", ""], TextSeen::default(), 101, 0),
        (["5", "90", "", "1"], TextSeen { bytes: 39, events: 3 }, 11, 10),
        (["500", "", "", "1"], TextSeen { bytes: 39, events: 30 }, 500, 30),
        (["500", "", "", "70"], TextSeen { bytes: 39, events: 30 }, 500, 70),
    ] {
        let cost = price
            .cost(Work::Measured(&Measurement { produced, ..measured(&figures, false) }, Duration::ZERO));
        let units = cost.units.unwrap();
        assert_eq!((units["input"], units["output"], cost.reason), (input, output, Some(Cost::ESTIMATED)));
    }
}

#[test]
fn contracts_apply_rate_by_rate() {
    let contract = |rates: &[(&str, u64)]| Contract {
        rates: rates.iter().map(|&(name, rate)| (name.to_owned(), credits(rate))).collect(),
        ..Contract::default()
    };
    let rates = |price: &Price| {
        Vec::from_iter(price.tariff.as_ref().unwrap().units().iter().map(|unit| unit.credits.get()))
    };
    let list = model(Format::OpenAi);
    let plan = list.clone().with(&contract(&[("input", 8), ("output", 80)]));
    assert_eq!(rates(&plan), [8, 1, 8, 80]);
    let own = plan.clone().with(&contract(&[("cache_write", 9)])).with(&contract(&[("input", 7)]));
    assert_eq!(rates(&own), [7, 1, 9, 80]);
    assert!(list.may_exceed(&plan) && !plan.may_exceed(&list) && own.may_exceed(&plan));

    assert!(matches!(list.check(&contract(&[("tokens", 1)])), Err(InvalidContract::UnknownUnit { .. })));
    assert_eq!(Price::default().check(&contract(&[("input", 1)])), Err(InvalidContract::NotMetered));
    let dear = Contract::fixed(credits(200_000));
    assert_eq!(list.check(&dear), Err(InvalidContract::PriceAboveMax));
    assert_eq!(list.with(&dear).cost(Work::Unmeasured).credits.get(), 200_000);
}

#[test]
fn the_sum_is_rounded_up_once_and_stops_at_max() {
    let tokens = tariff(500, Some(50), &[(1, 1000), (4, 1000)]).unwrap();
    for (counts, expected) in [
        (["0", "0"], Some(1)),
        (["1", "1"], Some(2)),
        (["600", "100"], Some(2)),
        (["601", "100"], Some(3)),
        (["2000", "-9000"], Some(3)),
        (["1000000", "0"], Some(500)),
        (["0", "1e400"], Some(500)),
        (["-1", "many"], None),
    ] {
        assert_eq!(price(&tokens, 1, &counts, true), expected, "{counts:?}");
    }
    let shares = tariff(9, None, &[(1, 2), (1, 3), (1, 6)]).unwrap();
    assert_eq!(price(&shares, 0, &[1, 1, 1], true), Some(1));
}

#[test]
fn figures_from_part_of_a_response_never_undercut_the_fallback() {
    let tariff = tariff(500, Some(50), &[(1, 1)]).unwrap();
    assert_eq!(price(&tariff, 1, &[3], false), None);
    assert_eq!(price(&tariff, 1, &[70], false), Some(71));
}

#[test]
fn a_tariff_that_cannot_be_kept_is_refused() {
    assert_eq!(tariff(5, None, &[]).unwrap().fallback(), credits(5));
    assert_eq!(tariff(5, Some(6), &[]), Err(InvalidTariff::FallbackAboveMax));
    assert_eq!(tariff(5, None, &[(1, MOST), (1, MOST - 1)]), Err(InvalidTariff::NoCommonMultiple));
}

#[test]
fn counts_are_read_exactly() {
    for (text, count) in [
        ("007", 7),
        ("12.0", 12),
        ("1.5", 2),
        ("1.00000000000000000000000001", 2),
        ("1.25E+2", 125),
        ("1200e-2", 12),
        ("1e-99999999999999999999999", 1),
        ("0e99999999999999999999999", 0),
        ("9007199254740990", MOST - 1),
        ("18446744073709551616", MOST),
        ("1e30", MOST),
    ] {
        assert_eq!(UnitCount::parse(text).map(UnitCount::get), Some(count), "{text}");
    }
    for text in ["", "-1", "-0.5", "+1", "1.", ".5", "1e", "1e+-1", "1,000", "0x10", "NaN", "null", "１"] {
        assert_eq!(UnitCount::parse(text), None, "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_price_is_the_least_whole_number_that_covers_the_sum(
        [a, b] in [(0..1000_u64, 1..1000_u64), (0..1000_u64, 1..1000_u64)],
        counts in [0..1_000_000_u64, 0..1_000_000_u64],
    ) {
        let metered = price(&tariff(MOST, None, &[a, b]).unwrap(), 7, &counts, true).unwrap() - 7;
        let (sum, one) = (counts[0] * a.0 * b.1 + counts[1] * b.0 * a.1, a.1 * b.1);
        prop_assert!((sum..sum + one).contains(&(metered * one)));
    }

    #[test]
    fn no_count_leaves_the_range_from_the_fixed_price_to_max(
        rates in [(0..=MOST, 1..1_u64 << 32), (0..=MOST, 1..1_u64 << 32)],
        counts in prop::collection::vec("[0-9]{1,22}(\\.[0-9]{1,5})?(e-?[0-9]{1,3})?", 2),
        [fixed, max] in [0..=MOST, 0..=MOST],
    ) {
        let price = price(&tariff(max, None, &rates).unwrap(), fixed, &counts, true).unwrap();
        prop_assert!((fixed.min(max)..=max).contains(&price));
    }
}
