//! What comes before a block's stored bytes, and before its index: a version byte, and a CRC-32 of the rest.

use super::StoreError;

/// A released layout never changes: add a version, and keep reading this one.
const VERSION: u8 = 1;

pub fn seal(parts: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = vec![VERSION, 0, 0, 0, 0];
    parts.iter().for_each(|part| bytes.extend_from_slice(part.as_ref()));
    let checksum = crc32fast::hash(&bytes[5..]);
    bytes[1..5].copy_from_slice(&checksum.to_le_bytes());
    bytes
}

/// `block` is its `last_seq`, to name it by.
pub fn unseal(bytes: &[u8], block: i64) -> Result<&[u8], StoreError> {
    match bytes.split_first_chunk::<5>() {
        Some(([VERSION, checksum @ ..], rest)) if *checksum == crc32fast::hash(rest).to_le_bytes() => {
            Ok(rest)
        }
        _ => Err(damaged(block)),
    }
}

/// A later version comes with a later schema, which is refused before any block is read.
pub fn damaged(block: i64) -> StoreError {
    StoreError::Other(format!(
        "the block of usage rows whose last_seq is {block} is damaged; restore the database from a backup"
    ))
}
