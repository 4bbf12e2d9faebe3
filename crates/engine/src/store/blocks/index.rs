//! A block's index, which says that the block has no row for a search, or that it may have one.
//!
//! Its first part lists each customer's longest call. The others are Bloom filters of the block's values, alone and with
//! the customer who had them. A value is in the same part of every index, so a search reads only that. The hashes are part of the stored format. They are seeded with the block's `last_seq`, so that a
//! search that one index wrongly lets through is not let through by all.

use foldhash::{HashMap, HashSet, HashSetExt};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::StoreError;
use super::seal::{damaged, seal, unseal};
use crate::model::{CustomerId, KeyId, UsageRow};
use crate::store::usage_filter::Search;

/// With more, a part would still take a page of the file to read.
const FILTERS: u64 = 8;
pub const PARTS: usize = 1 + FILTERS as usize;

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

fn part_of(term: u64) -> usize {
    1 + (term % FILTERS) as usize
}

pub fn encode(rows: &[&UsageRow], block: i64) -> [Vec<u8>; PARTS] {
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
    let mut calls = Vec::from_iter(longest.iter().map(|(&id, &ms)| longest_call(id, ms, block)));
    calls.sort_unstable();
    let longest_ms = longest.into_values().max().unwrap_or(0);
    let mut by_part: [Vec<u64>; PARTS] = Default::default();
    terms.into_iter().for_each(|term| by_part[part_of(term)].push(term));
    std::array::from_fn(|part| match part {
        0 => seal(&[&longest_ms.to_le_bytes(), calls.as_flattened()]),
        _ => seal(&[filter_of(&by_part[part], block)]),
    })
}

fn filter_of(terms: &[u64], block: i64) -> Vec<u8> {
    let mut words = vec![0_u64; (terms.len() * BITS_A_TERM).div_ceil(64)];
    for &term in terms {
        let (word, bits) = bits_of(term, block, words.len());
        words[word] |= bits;
    }
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

/// What a search asks of one part of an index.
pub enum Probe {
    Term(u64),
    Call { customer: Option<CustomerId>, min_duration_ms: u64 },
}

impl Probe {
    /// A block has a row for the search only if it passes them all.
    pub fn all_of(search: &Search<'_>) -> Vec<Self> {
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
        let mut probes = Vec::from_iter(asked.into_iter().flatten().chain(labels).map(|term| {
            let hash = term.hash();
            Self::Term(customer.and_then(|customer| term.hash_with(hash, customer)).unwrap_or(hash))
        }));
        let min_duration_ms = filter.min_duration_ms.unwrap_or(0);
        if min_duration_ms > 0 || customer.is_some() && probes.is_empty() {
            probes.push(Self::Call { customer, min_duration_ms });
        }
        probes
    }

    pub fn part(&self) -> usize {
        if let Self::Term(term) = self { part_of(*term) } else { 0 }
    }

    pub fn may_match(&self, part: &[u8], block: i64) -> Result<bool, StoreError> {
        let part = unseal(part, block)?;
        match *self {
            Self::Term(term) => {
                let words = part.as_chunks::<8>().0;
                let (word, bits) = bits_of(term, block, words.len());
                Ok(words.get(word).is_some_and(|&word| u64::from_le_bytes(word) & bits == bits))
            }
            Self::Call { customer, min_duration_ms } => {
                let (longest_ms, calls) = part.split_first_chunk().ok_or_else(|| damaged(block))?;
                let calls = calls.as_chunks::<4>().0;
                let has_call = |customer| {
                    let least = longest_call(customer, min_duration_ms, block);
                    let first = calls.get(calls.partition_point(|call| *call < least));
                    first.is_some_and(|call| call[..2] == least[..2])
                };
                Ok(u64::from_le_bytes(*longest_ms) >= min_duration_ms && customer.is_none_or(has_call))
            }
        }
    }
}
