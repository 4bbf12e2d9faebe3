//! What one of the journal's files holds: a header that names the format and the database, then records.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::layout::{Layout, Version};
use super::record::{Records, encode};
use crate::model::StoreError;
use crate::store::files::{JOURNALS, beside};
use crate::store::meta::JournalMark;

const NAME: &[u8] = b"paystile journal ";

pub struct Contents {
    pub path: PathBuf,
    pub has_current_header: bool,
    /// In the current version, whatever the file's, and without a torn last one.
    pub records: Vec<u8>,
    /// Or 0.
    pub last_position: u64,
}

pub fn header(version: Version, identity: &[u8]) -> Vec<u8> {
    [NAME, version.name(), identity].concat()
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
        let mut contents = Self { path, has_current_header: false, records: Vec::new(), last_position: 0 };
        let headers = Version::ALL.map(|version| (version, header(version, &mark.identity)));
        let found =
            headers.iter().find_map(|(version, header)| Some((*version, bytes.strip_prefix(&header[..])?)));
        let Some((version, records)) = found else {
            let left_by_another =
                !mark.in_use && bytes.len() <= headers[0].1.len() && bytes.starts_with(NAME);
            if left_by_another || headers.iter().any(|(_, header)| header.starts_with(bytes)) {
                return Ok(contents);
            }
            let why = match bytes.strip_prefix(NAME) {
                None => "is damaged at its start",
                Some(rest) if Version::ALL.iter().any(|version| rest.starts_with(version.name())) => {
                    "belongs to another database, or is damaged"
                }
                Some(_) => "was written by a newer Paystile, or is damaged",
            };
            return Err(refusal(&contents.path, why));
        };
        contents.has_current_header = version == Version::CURRENT;
        for record in Records::new(records) {
            let record = record.map_err(|damage| refusal(&contents.path, damage))?;
            if contents.has_current_header {
                contents.records.extend_from_slice(record.bytes);
            } else {
                encode(&mut contents.records, record.position, &Layout::of(&record.decode(version)?));
            }
            contents.last_position = record.position;
        }
        Ok(contents)
    }
}

pub fn refusal(path: &Path, why: impl ToString) -> StoreError {
    StoreError::Journal { path: path.to_owned(), why: why.to_string() }
}

pub fn unusable(path: &Path, error: io::Error) -> StoreError {
    StoreError::Other(format!("cannot use the journal {}: {error}", path.display()))
}
