//! A journal record: `length | checksum of length | checksum of body | body`, where the body is
//! `position | entry`. All little-endian.
//!
//! The length has a checksum of its own, or damage to it would look like a file that was cut short.

use serde::Serialize;

use super::layout::Version;
use crate::model::{Entry, StoreError};

const HEAD: usize = 12;

/// More zeros than a whole record ends in.
const ZEROS_OF_A_TEAR: usize = 32;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("is damaged {offset} bytes into its records")]
pub struct Damage {
    offset: usize,
}

pub struct Record<'a> {
    pub position: u64,
    pub bytes: &'a [u8],
    entry: &'a [u8],
}

impl Record<'_> {
    pub fn decode(&self, version: Version) -> Result<Entry, StoreError> {
        version.decode(self.entry).map_err(|error| {
            StoreError::Other(format!("the journal's record {} cannot be read: {error}", self.position))
        })
    }
}

/// Each record's position and entry, from records of the current version.
pub fn entries(records: &[u8]) -> impl Iterator<Item = Result<(u64, Entry), StoreError>> {
    Records::new(records).map(|record| {
        let record = record.map_err(StoreError::other)?;
        Ok((record.position, record.decode(Version::CURRENT)?))
    })
}

pub fn encode(out: &mut Vec<u8>, position: u64, entry: &impl Serialize) {
    let start = out.len();
    out.extend_from_slice(&[0; HEAD]);
    out.extend_from_slice(&position.to_le_bytes());
    // Writing plain data to a vector cannot fail.
    let _ = postcard::to_io(entry, &mut *out);
    let (head, body) = out[start..].split_at_mut(HEAD);
    let length = u32::try_from(body.len()).unwrap_or(u32::MAX).to_le_bytes();
    head[..4].copy_from_slice(&length);
    head[4..8].copy_from_slice(&crc32fast::hash(&length).to_le_bytes());
    head[8..].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
}

/// Reads records up to the end or to a torn last record, which no caller was told of.
pub struct Records<'a> {
    rest: &'a [u8],
    offset: usize,
}

impl<'a> Records<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, offset: 0 }
    }

    /// Judges a bad record that claims `length` bytes.
    fn damage(&mut self, length: usize) -> Option<Result<Record<'a>, Damage>> {
        // After a power cut, a file can be longer than what reached the disk. The rest reads as zeros.
        let rest = std::mem::take(&mut self.rest);
        let written = rest.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let torn = written == 0 || written < length && rest.len() - written >= ZEROS_OF_A_TEAR;
        (!torn).then_some(Err(Damage { offset: self.offset }))
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, Damage>;

    fn next(&mut self) -> Option<Self::Item> {
        let (length, rest) = self.rest.split_first_chunk::<4>()?;
        let (length_checksum, rest) = rest.split_first_chunk::<4>()?;
        if crc32fast::hash(length) != u32::from_le_bytes(*length_checksum) {
            return self.damage(HEAD);
        }
        let (checksum, rest) = rest.split_first_chunk::<4>()?;
        let (body, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        let sound = crc32fast::hash(body) == u32::from_le_bytes(*checksum);
        let Some((position, entry)) = body.split_first_chunk::<8>().filter(|_| sound) else {
            return self.damage(HEAD + body.len());
        };
        let bytes = &self.rest[..HEAD + body.len()];
        self.rest = rest;
        self.offset += bytes.len();
        Some(Ok(Record { position: u64::from_le_bytes(*position), bytes, entry }))
    }
}
