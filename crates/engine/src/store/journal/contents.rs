//! What one of the journal's files holds: a header that names the format and the database, then records.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::record::Records;
use crate::StoreError;
use crate::store::files::{JOURNALS, beside};
use crate::store::meta::JournalMark;

const NAME: &[u8] = b"paystile journal ";
/// A change to a record's layout takes a new one, and the earlier ones must still be read.
const FORMAT: &[u8] = b"1\n";

pub struct Contents {
    pub path: PathBuf,
    pub has_header: bool,
    /// Without a torn last one.
    pub records: Vec<u8>,
    /// Or 0.
    pub last_position: u64,
}

pub fn header(identity: &[u8]) -> Vec<u8> {
    [NAME, FORMAT, identity].concat()
}

impl Contents {
    /// The one with the older records comes first. Nothing is changed.
    pub fn of_both(database: &Path, mark: &JournalMark) -> Result<[Self; 2], StoreError> {
        let [first, second] = JOURNALS.map(|suffix| Self::read(beside(database, suffix), mark));
        let mut both = [first?, second?];
        both.sort_by_key(|contents| contents.last_position);
        Ok(both)
    }

    fn read(path: PathBuf, mark: &JournalMark) -> Result<Self, StoreError> {
        let bytes = match fs::read(&path) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(unusable(&path, error)),
            Err(_) if mark.in_use => {
                return Err(refusal(&path, "is missing, and the gateway did not stop cleanly"));
            }
            Err(_) => Vec::new(),
        };
        Self::parse(path, &bytes, mark)
    }

    pub fn parse(path: PathBuf, bytes: &[u8], mark: &JournalMark) -> Result<Self, StoreError> {
        let header = header(&mark.identity);
        let Some(records) = bytes.strip_prefix(&header[..]) else {
            let left_by_another = !mark.in_use && bytes.len() <= header.len() && bytes.starts_with(NAME);
            if header.starts_with(bytes) || left_by_another {
                return Ok(Self { path, has_header: false, records: Vec::new(), last_position: 0 });
            }
            let why = match bytes.strip_prefix(NAME) {
                None => "is damaged at its start",
                Some(rest) if rest.starts_with(FORMAT) => "belongs to another database, or is damaged",
                Some(_) => "was written by a newer Paystile, or is damaged",
            };
            return Err(refusal(&path, why));
        };
        let (mut whole, mut last_position) = (0, 0);
        for record in Records::new(records) {
            let record = record.map_err(|damage| refusal(&path, damage))?;
            whole += record.bytes.len();
            last_position = record.position;
        }
        Ok(Self { path, has_header: true, records: records[..whole].to_vec(), last_position })
    }
}

pub fn refusal(path: &Path, why: impl ToString) -> StoreError {
    StoreError::Journal { path: path.to_owned(), why: why.to_string() }
}

pub fn unusable(path: &Path, error: io::Error) -> StoreError {
    StoreError::Other(format!("cannot use the journal {}: {error}", path.display()))
}
