//! Reading a journal file gives back exactly what was written, or less by a torn end, or an error.

use paystile_ledger::{CapId, Credits, Event, GrantKind, Moment, Money, Movement, NewGrant, Outcome, Period};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::contents::{Contents, header};
use super::layout::{Layout, Version};
use super::record::{encode, entries};
use crate::model::{CustomerId, Entry, KeyId, RowWrite, StoreError, UsageId, UsageRow};
use crate::store::meta::JournalMark;

const IDENTITY: [u8; 16] = [7; 16];

/// Zeros are common, since a record that ends in many is the one most like a torn one.
fn number() -> impl Strategy<Value = u64> {
    prop_oneof![Just(0), 0..300_u64, 0..=Credits::MAX.get()]
}

fn credits() -> impl Strategy<Value = Credits> {
    number().prop_map(|number| Credits::new(number).unwrap())
}

fn text() -> impl Strategy<Value = String> {
    vec(any::<char>(), 0..6).prop_map(String::from_iter)
}

fn movement() -> impl Strategy<Value = Movement> {
    (0..9, any::<u32>(), credits(), any::<i64>(), select(GrantKind::ALL), any::<Option<()>>(), text())
        .prop_map(|(variant, number, credits, time, kind, some, text)| {
            let (at, text) = (Moment(time), some.map(|()| text));
            let grant = NewGrant {
                kind,
                credits,
                reason: text.clone(),
                reference: text,
                expires_at: some.map(|()| at),
                amount: None,
            };
            match variant {
                0 => Movement::Granted { number, grant: Box::new(grant), at },
                1 => Movement::Spent { number, credits, uses_it_up: some.is_some() },
                2 => Movement::Expired { number, credits, at },
                3 => Movement::Renewed { every: some.map_or(Period::Day, |()| Period::Month), until: at },
                4 => Movement::CapRenewed { cap: CapId(time), until: at },
                5 => Movement::Earned { number, amount: Money::ZERO.plus(time) },
                6 => Movement::MoneyExpired { number, amount: Money::ZERO.plus(time) },
                7 => Movement::Borrowed { credits },
                _ => Movement::CountedToCap { cap: CapId(time), credits },
            }
        })
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        (any::<u32>(), select(GrantKind::ALL), credits(), credits())
            .prop_map(|(number, kind, credits, balance)| Event::Granted { number, kind, credits, balance }),
        (credits(), credits()).prop_map(|(balance, threshold)| Event::Low { balance, threshold }),
        Just(Event::Depleted),
        (credits(), credits()).prop_map(|(credit_limit, owed)| Event::LimitReached { credit_limit, owed }),
    ]
}

prop_compose! {
    fn row()(
        ids in any::<[i64; 4]>(),
        (text, optional) in (text(), proptest::option::of(text())),
        (status, outcome) in (any::<u16>(), select(Outcome::ALL)),
        units in proptest::option::of(btree_map(text(), number(), 0..3)),
        labels in proptest::option::of(btree_map(self::text(), self::text(), 0..3)),
        (price, charged, forgiven) in (credits(), credits(), credits()),
        (duration_ms, attempts) in (number(), 0..3_u32),
    ) -> UsageRow {
        UsageRow {
            own_cost: forgiven,
            refunded: Credits::ZERO,
            id: UsageId { seq: ids[0], tail: ids[1] },
            time: UsageId { seq: ids[0], tail: ids[1] }.time(),
            customer_id: CustomerId(ids[2]),
            key_id: Some(KeyId(ids[3])).filter(|key| *key != KeyId::NONE),
            plan: "default".into(),
            route: text.as_str().into(),
            method: "GET".into(),
            path: text.into(),
            query: optional.clone(),
            client_ip: "192.0.2.1".into(),
            idempotency_key: optional.clone(),
            trace_id: optional.clone(),
            status,
            outcome,
            reason: optional.map(Into::into),
            units,
            price,
            charged,
            forgiven,
            refunded_at: None,
            duration_ms,
            attempts,
            labels,
        }
    }
}

fn entry() -> impl Strategy<Value = Entry> {
    let amend = (any::<bool>(), number())
        .prop_map(|(was_error, duration_ms)| RowWrite::Amend { was_error, duration_ms });
    let write = prop_oneof![Just(RowWrite::Insert), Just(RowWrite::CountOnly), amend];
    (any::<i64>(), row(), write, vec(movement(), 0..3), vec(event(), 0..2)).prop_map(
        |(at, row, write, movements, events)| Entry {
            at: Moment(at),
            row,
            write,
            movements: movements.into(),
            events,
        },
    )
}

/// The file, and where each record ends.
fn write(written: &[Entry]) -> (Vec<u8>, Vec<usize>) {
    let (mut file, mut ends) = (header(Version::CURRENT, &IDENTITY), Vec::new());
    for (position, entry) in (1..).zip(written) {
        encode(&mut file, position, &Layout::of(entry));
        ends.push(file.len());
    }
    (file, ends)
}

fn read(file: &[u8]) -> Result<Vec<Entry>, StoreError> {
    let mark =
        JournalMark { identity: IDENTITY.to_vec(), position: 0, in_use: true, destinations: Vec::new() };
    let contents = Contents::parse("journal".into(), file, &mark)?;
    entries(&contents.records).map(|record| Ok(record?.1)).collect()
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn entries_come_back_as_they_were_written(written in vec(entry(), 0..5)) {
        prop_assert_eq!(read(&write(&written).0).unwrap(), written);
    }

    #[test]
    fn noise_adds_no_entry_and_hides_none(written in vec(entry(), 0..3), noise in vec(any::<u8>(), 0..80)) {
        prop_assert!(read(&noise).unwrap_or_default().is_empty());
        if let Ok(found) = read(&[write(&written).0, noise].concat()) {
            prop_assert_eq!(found, written);
        }
    }

    #[test]
    fn a_record_that_holds_no_entry_is_an_error(noise in any::<[u8; 24]>()) {
        let mut file = header(Version::CURRENT, &IDENTITY);
        encode(&mut file, 1, &noise);
        prop_assert!(read(&file).unwrap_err().to_string().contains("record 1 cannot be read"));
    }

    #[test]
    fn overwritten_bytes_never_drop_the_records_after_them(
        written in vec(entry(), 2..4),
        place in any::<prop::sample::Index>(),
        noise in prop_oneof![vec(any::<u8>(), 1..60), vec(Just(0_u8), 1..300)],
    ) {
        let (sound, ends) = write(&written);
        let mut file = sound.clone();
        let before_the_last = &mut file[..ends[ends.len() - 2]];
        let start = place.index(before_the_last.len());
        before_the_last[start..].iter_mut().zip(noise).for_each(|(byte, new)| *byte = new);
        prop_assert_eq!(read(&file).is_ok(), file == sound);
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn a_cut_at_any_byte_loses_only_the_torn_record(written in vec(entry(), 1..4)) {
        let (file, ends) = write(&written);
        for cut in 0..=file.len() {
            let whole = ends.iter().filter(|&&end| end <= cut).count();
            prop_assert_eq!(&read(&file[..cut]).unwrap()[..], &written[..whole]);
        }
    }

    #[test]
    fn a_tail_of_zeros_loses_only_the_record_that_it_starts_in(written in vec(entry(), 1..4)) {
        let (file, ends) = write(&written);
        for cut in header(Version::CURRENT, &IDENTITY).len()..=file.len() {
            let zeroed = [&file[..cut], &[0; 1024]].concat();
            let whole = ends.iter().filter(|&&end| zeroed[..end] == file[..end]).count();
            prop_assert_eq!(&read(&zeroed).unwrap()[..], &written[..whole]);
        }
    }

    #[test]
    fn any_flipped_bit_is_refused(written in vec(entry(), 1..4)) {
        let (mut file, _) = write(&written);
        for bit in 0..file.len() * 8 {
            file[bit / 8] ^= 1 << (bit % 8);
            prop_assert!(matches!(read(&file), Err(StoreError::Journal { .. })), "bit {}", bit);
            file[bit / 8] ^= 1 << (bit % 8);
        }
    }
}

#[test]
fn names_keep_the_numbers_that_records_store_them_by() {
    fn assert_numbered<T: serde::de::DeserializeOwned + serde::Serialize>(names: &str) {
        for (number, name) in (0..).zip(names.split(' ')) {
            assert_eq!(serde_json::to_value(postcard::from_bytes::<T>(&[number]).unwrap()).unwrap(), name);
        }
    }
    assert_numbered::<Outcome>(
        "served not_charged upstream_error timeout refused replayed streaming interrupted unknown undone",
    );
    assert_numbered::<GrantKind>("manual allowance payment refund");
    assert_numbered::<Period>("day month");
}
