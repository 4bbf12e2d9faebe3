//! The arithmetic of metered prices.
#![cfg(test)]

use paystile_ledger::{Credits, InvalidTariff, Tariff, UnitCount, UnitRate};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const MOST: u64 = (1 << 53) - 1;

fn credits(value: u64) -> Credits {
    Credits::new(value).unwrap()
}

fn tariff(max: u64, fallback: Option<u64>, rates: &[(u64, u64)]) -> Result<Tariff, InvalidTariff> {
    let rate = |&(each, per): &(u64, u64)| UnitRate {
        name: String::new(),
        credits: credits(each),
        per: per.try_into().unwrap(),
    };
    Tariff::new(credits(max), fallback.map(credits), rates.iter().map(rate).collect())
}

fn price(tariff: &Tariff, fixed: u64, counts: &[impl ToString], complete: bool) -> Option<u64> {
    let counts: Vec<_> = counts.iter().map(|count| UnitCount::parse(&count.to_string())).collect();
    tariff.price(credits(fixed), &counts, complete).map(Credits::get)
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
