//! What the ledger reads from text, against plainer ways to the same answer.

use paystile_ledger::{Day, IdempotencyKey, InviteCode, Moment, UnitCount, status_range};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// From 0000-01-01 to 9999-12-31.
const DAYS: std::ops::RangeInclusive<i64> = -719_528..=2_932_896;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn an_idempotency_key_is_the_same_bare_and_quoted(key in r#"[ -~]{0,4}["\\]{0,2}(k{250})?[ -~]{0,4}"#) {
        let read = |text: &str| IdempotencyKey::parse(text.as_bytes()).ok().map(|key| key.as_str().to_owned());
        let expected = (1..=255).contains(&key.len()).then(|| key.clone());
        let quoted = format!("\"{}\"", key.replace('\\', r"\\").replace('"', "\\\""));
        prop_assert_eq!(&read(&quoted), &expected);
        prop_assert_eq!(read(&quoted[..quoted.len() - 1]), None);
        prop_assert_eq!(read(&(quoted + "x")), None);
        if !key.starts_with('"') {
            prop_assert_eq!(read(&key), expected);
        }
    }

    #[test]
    fn an_idempotency_key_has_no_byte_that_is_not_printable(
        key in "\"?[a-z]{1,4}\"?",
        byte in prop_oneof![0..b' ', 0x7f..=0xff_u8],
        at: prop::sample::Index,
    ) {
        let mut bytes = key.into_bytes();
        bytes.insert(at.index(bytes.len() + 1), byte);
        prop_assert!(IdempotencyKey::parse(&bytes).is_err());
    }

    #[test]
    fn a_count_is_its_exact_value_rounded_up(whole in 0..1_000_000_u128, thousandths in 0..1000_u128, exponent in -9..14_i32) {
        let (digits, power) = (whole * 1000 + thousandths, 10_u128.pow((exponent - 3).unsigned_abs()));
        let exact = if exponent >= 3 { digits * power } else { digits.div_ceil(power) };
        let count = UnitCount::parse(&format!("{whole}.{thousandths:03}e{exponent}"));
        prop_assert_eq!(count.map(|count| u128::from(count.get())), Some(exact.min(UnitCount::COUNTLESS.get().into())));
    }

    #[test]
    fn every_day_and_moment_is_read_as_it_was_written(
        day in prop_oneof![DAYS, Just(*DAYS.start()), Just(*DAYS.end())].prop_map(Day),
        millis in 0..86_400_000_i64,
    ) {
        prop_assert_eq!(day.to_string().parse(), Ok(day));
        prop_assert_eq!(day.first_of_month().to_string(), format!("{}01", &day.to_string()[..8]));
        let moment = Moment(day.utc_start().0 + millis).min(Moment(jiff::Timestamp::MAX.as_millisecond()));
        prop_assert_eq!(moment.to_string().parse(), Ok(moment));
        prop_assert!(moment.to_string().starts_with(&moment.utc_day().to_string()));
    }

    #[test]
    fn a_status_pattern_covers_the_statuses_that_it_spells(pattern in "[0-6][05x](x|[05+é]{0,2})") {
        let spells = |status: &u16| [status.to_string(), format!("{}xx", status / 100)].contains(&pattern);
        let covered = Vec::from_iter(status_range(&pattern).into_iter().flatten());
        prop_assert_eq!(covered, Vec::from_iter((100..600).filter(spells)));
    }

    #[test]
    fn an_invite_code_is_its_digits_and_nothing_else(
        number: u64,
        digits in 4..=12_u8,
        spaces in " {0,2}",
        other in "[^ ]",
    ) {
        let code = InviteCode::nth(number, digits);
        prop_assert_eq!(InviteCode::parse(&format!("{spaces}{code}{spaces}"), digits), Ok(code.clone()));
        prop_assert!(InviteCode::parse(&(code.to_string() + &other), digits).is_err());
        let changed = InviteCode::parse(&(other.clone() + &code.as_str()[1..]), digits);
        prop_assert_eq!(changed.is_ok(), other.bytes().all(|byte| byte.is_ascii_digit()));
    }
}
