//! Ids grow with time, so one index serves look-up, "newest first" and paging.

use std::fmt;
use std::str::FromStr;
use std::sync::atomic::{AtomicI64, Ordering};

use http::HeaderValue;
use paystile_ledger::Moment;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use uuid::Uuid;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("is not an id that Paystile made")]
pub struct UnknownId;

/// Text in JSON, and the given parts in the journal and in blocks.
macro_rules! serde_as_text_or_parts {
    ($name:ident, $parts:ty, $split:expr, $join:expr) => {
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() {
                    serializer.collect_str(self)
                } else {
                    $split(*self).serialize(serializer)
                }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                if deserializer.is_human_readable() {
                    String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
                } else {
                    <$parts>::deserialize(deserializer).map($join)
                }
            }
        }
    };
}

macro_rules! prefixed_id {
    ($name:ident, $prefix:literal) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) i64);

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(formatter, concat!($prefix, "{:016x}"), self.0)
            }
        }

        impl FromStr for $name {
            type Err = UnknownId;

            fn from_str(text: &str) -> Result<Self, UnknownId> {
                text.strip_prefix($prefix).and_then(from_hex).map(Self).ok_or(UnknownId)
            }
        }

        serde_as_text_or_parts!($name, [u8; 8], |id: $name| id.0.to_le_bytes(), |bytes| $name(
            i64::from_le_bytes(bytes)
        ));
    };
}

prefixed_id!(CustomerId, "cus_");
prefixed_id!(KeyId, "key_");
prefixed_id!(DeliveryId, "dlv_");
prefixed_id!(PaymentId, "pay_");
prefixed_id!(OperatorId, "opr_");
prefixed_id!(UserId, "usr_");
prefixed_id!(AuditId, "aud_");

macro_rules! made_at_a_time {
    ($($name:ident),+) => {$(
        impl $name {
            pub(crate) fn time(self) -> Moment {
                Moment(self.0 >> RECORD_SHIFT)
            }
        }
    )+};
}

made_at_a_time!(OperatorId, UserId, AuditId);

impl AuditId {
    /// The lowest id made at or after `time`.
    pub(crate) fn first_at(time: Moment) -> Self {
        Self(time.0.saturating_mul(1 << RECORD_SHIFT))
    }
}

impl KeyId {
    /// What is stored for a usage row that has no key.
    pub(crate) const NONE: Self = Self(0);
}

impl CustomerId {
    /// Lists of customers are ordered by this.
    pub fn position(self) -> i64 {
        self.0
    }

    /// The same text as `Display` gives, at a cost that suits every call.
    pub fn header_value(self) -> Option<HeaderValue> {
        let mut text = *b"cus_0000000000000000";
        hex::encode_to_slice(self.0.to_be_bytes(), &mut text[4..]).ok()?;
        HeaderValue::from_bytes(&text).ok()
    }
}

fn from_hex(text: &str) -> Option<i64> {
    let mut bytes = [0; 8];
    hex::decode_to_slice(text, &mut bytes).ok()?;
    Some(i64::from_be_bytes(bytes))
}

/// A grant is numbered within its account, so the ledger needs no source of ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GrantId {
    pub(crate) customer: CustomerId,
    pub(crate) number: u32,
}

impl GrantId {
    pub fn customer(self) -> CustomerId {
        self.customer
    }
}

impl fmt::Display for GrantId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "grt_{:016x}_{}", self.customer.0, self.number)
    }
}

impl FromStr for GrantId {
    type Err = UnknownId;

    fn from_str(text: &str) -> Result<Self, UnknownId> {
        let (customer, number) =
            text.strip_prefix("grt_").and_then(|rest| rest.split_once('_')).ok_or(UnknownId)?;
        let customer = CustomerId(from_hex(customer).ok_or(UnknownId)?);
        Ok(Self { customer, number: number.parse().map_err(|_| UnknownId)? })
    }
}

impl Serialize for GrantId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A record id is its time, then this many bits.
pub(crate) const RECORD_SHIFT: u32 = 21;

const COUNTER_BITS: u32 = 12;
const TAIL_MASK: u64 = (1 << 62) - 1;

/// A usage id's `tail` is its node's id, then this many random bits.
pub(crate) const NODE_SHIFT: u32 = 32;

/// A UUIDv7, kept as the two numbers that the usage table stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UsageId {
    /// Milliseconds, then a counter. Unique within a node.
    pub(crate) seq: i64,
    pub(crate) tail: i64,
}

impl UsageId {
    pub fn time(self) -> Moment {
        Moment(self.seq >> COUNTER_BITS)
    }

    pub(crate) fn node(self) -> i64 {
        self.tail >> NODE_SHIFT
    }

    /// The lowest `seq` of an id made at or after `time`.
    pub(crate) fn first_seq(time: Moment) -> i64 {
        time.0.saturating_mul(1 << COUNTER_BITS)
    }

    pub fn header_value(self) -> HeaderValue {
        let mut text = Uuid::encode_buffer();
        HeaderValue::from_str(self.uuid().hyphenated().encode_lower(&mut text))
            .unwrap_or(HeaderValue::from_static(""))
    }

    fn uuid(self) -> Uuid {
        let seq = self.seq.cast_unsigned();
        let high = (seq >> COUNTER_BITS) << 16 | 0x7000 | seq & 0xfff;
        Uuid::from_u64_pair(high, 1 << 63 | self.tail.cast_unsigned())
    }
}

impl fmt::Display for UsageId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.uuid().fmt(formatter)
    }
}

impl FromStr for UsageId {
    type Err = UnknownId;

    fn from_str(text: &str) -> Result<Self, UnknownId> {
        let uuid = Uuid::try_parse(text).map_err(|_| UnknownId)?;
        let (high, low) = uuid.as_u64_pair();
        let seq = (high >> 16) << COUNTER_BITS | high & 0xfff;
        let id = Self { seq: seq.cast_signed(), tail: (low & TAIL_MASK).cast_signed() };
        if id.uuid() == uuid { Ok(id) } else { Err(UnknownId) }
    }
}

serde_as_text_or_parts!(UsageId, (i64, i64), |id: UsageId| (id.seq, id.tail), |(seq, tail)| UsageId {
    seq,
    tail
});

/// Hands out ids that never repeat or go back, even when the clock does.
#[derive(Default)]
pub(crate) struct Ids {
    /// New at every start.
    pub node: u32,
    last_usage: AtomicI64,
    last_record: AtomicI64,
}

impl Ids {
    pub fn new(random: u32) -> Self {
        Self { node: random >> 2, ..Self::default() }
    }

    pub fn usage(&self, now: Moment, random: u32) -> UsageId {
        UsageId {
            seq: advance(&self.last_usage, UsageId::first_seq(now)),
            tail: i64::from(self.node) << NODE_SHIFT | i64::from(random),
        }
    }

    /// For customers, keys and the like. The random low bits keep nodes apart.
    pub fn record(&self, now: Moment, random: u32) -> i64 {
        advance(&self.last_record, now.0 << RECORD_SHIFT | i64::from(random >> 12))
    }
}

fn advance(last: &AtomicI64, floor: i64) -> i64 {
    let next = |last: i64| floor.max(last + 1);
    match last.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |last| Some(next(last))) {
        Ok(previous) | Err(previous) => next(previous),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_id_is_read_as_it_was_written_and_only_as_its_own_kind(position: i64, number: u32) {
            let (customer, key) = (CustomerId(position), KeyId(position));
            let grant = GrantId { customer, number };
            prop_assert_eq!(customer.to_string().parse(), Ok(customer));
            prop_assert_eq!(key.to_string().parse(), Ok(key));
            prop_assert_eq!(grant.to_string().parse(), Ok(grant));
            prop_assert_eq!(key.to_string().parse::<CustomerId>(), Err(UnknownId));
            prop_assert_eq!(customer.to_string().parse::<GrantId>(), Err(UnknownId));
        }

        #[test]
        fn a_mistyped_id_is_refused_or_is_the_id_that_it_spells(
            position in 0..1_i64 << 47,
            at: prop::sample::Index,
            typo in "[0-9a-gé_ -]{0,2}",
        ) {
            fn holds<T: FromStr + ToString>(id: T, at: prop::sample::Index, typo: &str) -> bool {
                let mut text = id.to_string();
                let at = at.index(text.len());
                text.replace_range(at..=at, typo);
                text.parse::<T>().ok().is_none_or(|read| read.to_string() == text)
            }
            prop_assert!(holds(CustomerId(position), at, &typo));
            prop_assert!(holds(Ids::new(7).usage(Moment(position), 7), at, &typo));
        }

        #[test]
        fn a_usage_id_is_a_uuid_v7_of_its_time(millis in 1..1_i64 << 47, random: u32, node: u32) {
            let id = Ids::new(node).usage(Moment(millis), random);
            let (seconds, nanos) = id.uuid().get_timestamp().unwrap().to_unix();
            prop_assert_eq!(id.uuid().get_version_num(), 7);
            prop_assert_eq!(seconds * 1000 + u64::from(nanos) / 1_000_000, millis.cast_unsigned());
            prop_assert_eq!(id.to_string().parse(), Ok(id));
        }
    }

    #[test]
    fn ids_rise_while_the_clock_steps_back() {
        let ids = Ids::default();
        let made = [5000, 5000, 4000, 6000].map(|millis| ids.usage(Moment(millis), 0));
        assert!(made.windows(2).all(|pair| pair[0].seq < pair[1].seq));
    }
}
