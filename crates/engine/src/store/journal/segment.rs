//! One of the journal's two files: a header that names the format and the database, then records.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use super::record::Records;
use crate::StoreError;
use crate::store::sqlite::private_file;

const MAGIC: &[u8] = b"paystile journal 1\n";

pub struct Segment {
    pub path: PathBuf,
    pub file: File,
    header_length: u64,
    length: u64,
    /// The file may hold part of a record past `length`.
    torn: bool,
    /// The position of the last record in it, or 0.
    pub last_position: u64,
}

impl Segment {
    /// Opens or makes the file, and returns it with its whole records.
    pub fn open(path: PathBuf, identity: &[u8]) -> Result<(Self, Vec<u8>), StoreError> {
        let unreadable = |error: io::Error| refusal(&path, format!("cannot be used ({error})"));
        let mut file = private_file(&path).map_err(unreadable)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(unreadable)?;

        let header = [MAGIC, identity].concat();
        let holds_nothing =
            bytes.len() <= header.len() && bytes.iter().zip(MAGIC).all(|(found, magic)| found == magic);
        if holds_nothing && bytes != header {
            file.set_len(0)
                .and_then(|()| file.write_all(&header))
                .and_then(|()| file.sync_all())
                .map_err(unreadable)?;
            bytes.clone_from(&header);
        }
        if !bytes.starts_with(MAGIC) {
            return Err(refusal(&path, "is damaged, or was written by a newer Paystile"));
        }
        let records =
            bytes.strip_prefix(&header[..]).ok_or_else(|| refusal(&path, "belongs to another database"))?;

        let (mut whole, mut last_position) = (0, 0);
        for record in Records::new(records) {
            let record = record.map_err(|damage| refusal(&path, damage))?;
            whole += record.bytes.len();
            last_position = record.position;
        }
        let header_length = header.len() as u64;
        let (length, torn) = (header_length + whole as u64, whole < records.len());
        Ok((Self { path, file, header_length, length, torn, last_position }, records[..whole].to_vec()))
    }

    pub fn is_empty(&self) -> bool {
        self.last_position == 0
    }

    pub fn append(&mut self, records: &[u8], last_position: u64) -> io::Result<()> {
        if self.torn {
            self.file.set_len(self.length)?;
        }
        self.torn = true;
        self.file.write_all(records)?;
        self.torn = false;
        self.length += records.len() as u64;
        self.last_position = last_position;
        Ok(())
    }

    /// The work of emptying the file, to be done without holding the segment. Follow it with `mark_empty`.
    pub fn truncation(&self) -> io::Result<impl FnOnce() -> io::Result<()> + use<>> {
        let (file, length) = (self.file.try_clone()?, self.header_length);
        Ok(move || file.set_len(length))
    }

    pub fn mark_empty(&mut self) {
        (self.length, self.torn, self.last_position) = (self.header_length, false, 0);
    }
}

pub fn refusal(path: &Path, why: impl ToString) -> StoreError {
    StoreError::Journal { path: path.to_owned(), why: why.to_string() }
}
