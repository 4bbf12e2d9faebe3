//! A block's index, which says that the block has no row for a search, or that it may have one.
//!
//! It is a Bloom filter of the block's values, alone and with the customer who had them, and a list of each customer's
//! longest call. The hashes are part of the stored format. They are seeded with the block's `last_seq`, so that a
//! search that one index wrongly lets through is not let through by all.

use foldhash::{HashMap, HashSet, HashSetExt};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::StoreError;
use super::seal::{damaged, seal, unseal};
use crate::model::{CustomerId, KeyId, UsageRow};
use crate::store::usage_filter::Search;

/// With five bits set in one word for each term, about one absent term in a hundred seems present.
const BITS_A_TERM: usize = 12;

#[derive(Clone, Copy)]
enum Term<'a> {
    Key(KeyId),
    IdempotencyKey(&'a str),
    Route(&'a str),
    Method(&'a str),
    Status(u16),
    StatusClass(u16),
    Outcome(&'a str),
    Reason(&'a str),
    Label(&'a str, &'a str),
}

impl Term<'_> {
    fn hash(self) -> u64 {
        let (bytes, seed): (&[u8], u64) = match self {
            Self::Key(key) => (&key.0.to_le_bytes(), 1),
            Self::IdempotencyKey(text) => (text.as_bytes(), 2),
            Self::Route(text) => (text.as_bytes(), 3),
            Self::Method(text) => (text.as_bytes(), 4),
            Self::Status(status) => (&status.to_le_bytes(), 5),
            Self::StatusClass(class) => (&class.to_le_bytes(), 6),
            Self::Outcome(text) => (text.as_bytes(), 7),
            Self::Reason(text) => (text.as_bytes(), 8),
            Self::Label(name, value) => (value.as_bytes(), xxh3_64_with_seed(name.as_bytes(), 9)),
        };
        xxh3_64_with_seed(bytes, seed)
    }

    /// `None` for a key, which has only one customer.
    fn hash_with(self, hash: u64, customer: CustomerId) -> Option<u64> {
        (!matches!(self, Self::Key(_))).then(|| rehash(hash, customer.0))
    }
}

fn rehash(hash: u64, seed: i64) -> u64 {
    xxh3_64_with_seed(&hash.to_le_bytes(), seed.cast_unsigned())
}

/// The word of the filter that a term has its bits in, and those bits.
fn bits_of(term: u64, block: i64, words: usize) -> (usize, u64) {
    let hash = rehash(term, block);
    let bits = (0..5).fold(0, |bits, turn| bits | 1 << (hash >> (6 * turn) & 63));
    ((((hash >> 32) * words as u64) >> 32) as usize, bits)
}

/// A short hash of the customer, then the milliseconds. Such entries sort as bytes.
fn longest_call(customer: CustomerId, duration_ms: u64, block: i64) -> [u8; 4] {
    let hash = rehash(customer.0.cast_unsigned(), block) as u16;
    (u32::from(hash) << 16 | u32::from(u16::try_from(duration_ms).unwrap_or(u16::MAX))).to_be_bytes()
}

/// The customers' longest calls follow it, and then the filter's words.
#[derive(Serialize, Deserialize)]
struct Header {
    longest_ms: u64,
    customers: usize,
}

pub fn encode(rows: &[&UsageRow], block: i64) -> Result<Vec<u8>, StoreError> {
    let (mut terms, mut longest) = (HashSet::with_capacity(2 * rows.len()), HashMap::default());
    for row in rows {
        let mut add = |term: Term<'_>| {
            let hash = term.hash();
            if term.hash_with(hash, row.customer_id).is_none_or(|pair| terms.insert(pair)) {
                terms.insert(hash);
            }
        };
        add(Term::Route(&row.route));
        add(Term::Method(&row.method));
        add(Term::Status(row.status));
        add(Term::StatusClass(row.status / 100));
        add(Term::Outcome(row.outcome.as_str()));
        row.key_id.map(Term::Key).into_iter().for_each(&mut add);
        row.idempotency_key.as_deref().map(Term::IdempotencyKey).into_iter().for_each(&mut add);
        row.reason.as_deref().map(Term::Reason).into_iter().for_each(&mut add);
        row.labels.iter().flatten().for_each(|(name, value)| add(Term::Label(name, value)));
        let duration_ms: &mut u64 = longest.entry(row.customer_id).or_default();
        *duration_ms = row.duration_ms.max(*duration_ms);
    }
    let mut words = vec![0_u64; (terms.len() * BITS_A_TERM).div_ceil(64)];
    for term in terms {
        let (word, bits) = bits_of(term, block, words.len());
        words[word] |= bits;
    }
    let mut calls = Vec::from_iter(longest.iter().map(|(&id, &ms)| longest_call(id, ms, block)));
    calls.sort_unstable();
    let header = Header { longest_ms: longest.into_values().max().unwrap_or(0), customers: calls.len() };
    Ok(seal(&[
        postcard::to_stdvec(&header).map_err(StoreError::other)?,
        calls.into_flattened(),
        words.into_iter().flat_map(u64::to_le_bytes).collect(),
    ]))
}

/// What a search asks of an index.
pub struct Probe {
    terms: Vec<u64>,
    customer: Option<CustomerId>,
    min_duration_ms: u64,
}

impl Probe {
    /// `None` if no index could rule its block out.
    pub fn of(search: &Search<'_>) -> Option<Self> {
        let (filter, customer) = (search.filter, search.customer);
        let method = search.method();
        let status = filter.status.as_ref().and_then(|statuses| match (*statuses.start(), *statuses.end()) {
            (first, last) if first == last => Some(Term::Status(first)),
            (first, last) => (first / 100 == last / 100).then_some(Term::StatusClass(first / 100)),
        });
        let asked = [
            search.key.map(Term::Key),
            filter.idempotency_key.as_deref().map(Term::IdempotencyKey),
            filter.route.as_deref().map(Term::Route),
            method.as_deref().map(Term::Method),
            status,
            filter.outcome.map(|outcome| Term::Outcome(outcome.as_str())),
            filter.reason.as_deref().map(Term::Reason),
        ];
        let labels = filter.labels.iter().map(|(name, value)| Term::Label(name.as_str(), value));
        let mut terms = Vec::new();
        for term in asked.into_iter().flatten().chain(labels) {
            let hash = term.hash();
            terms.push(hash);
            terms.extend(customer.and_then(|customer| term.hash_with(hash, customer)));
        }
        let min_duration_ms = filter.min_duration_ms.unwrap_or(0);
        (!terms.is_empty() || customer.is_some() || min_duration_ms > 0).then_some(Self {
            terms,
            customer,
            min_duration_ms,
        })
    }

    pub fn may_match(&self, index: &[u8], block: i64) -> Result<bool, StoreError> {
        let read = postcard::take_from_bytes::<Header>(unseal(index, block)?).ok();
        let (header, rest) = read.ok_or_else(|| damaged(block))?;
        let (calls, words) =
            rest.split_at_checked(header.customers.saturating_mul(4)).ok_or_else(|| damaged(block))?;
        let (calls, words) = (calls.as_chunks::<4>().0, words.as_chunks::<8>().0);
        let has_term = |&term: &u64| {
            let (word, bits) = bits_of(term, block, words.len());
            words.get(word).is_none_or(|&word| u64::from_le_bytes(word) & bits == bits)
        };
        let has_call = |customer| {
            let least = longest_call(customer, self.min_duration_ms, block);
            calls.get(calls.partition_point(|call| *call < least)).is_some_and(|call| call[..2] == least[..2])
        };
        Ok(header.longest_ms >= self.min_duration_ms
            && self.customer.is_none_or(has_call)
            && self.terms.iter().all(has_term))
    }
}
