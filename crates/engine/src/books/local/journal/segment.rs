//! One of the journal's two files, open for writing.

use std::fs::File;
use std::io::{self, Write};

use super::contents::{Contents, header, unusable};
use super::layout::Version;
use crate::model::StoreError;
use crate::store::files::private_file;

pub struct Segment {
    pub file: File,
    header_length: u64,
    length: u64,
    /// The file may hold part of a record past `length`.
    torn: bool,
    /// The position of the last record in it, or 0.
    pub last_position: u64,
}

impl Segment {
    /// Makes the file if need be, and empties it. The database must have its records already.
    pub fn open(contents: Contents, identity: &[u8]) -> Result<Self, StoreError> {
        let Contents { path, has_current_header, .. } = contents;
        let header = header(Version::CURRENT, identity);
        let length = header.len() as u64;
        let open = || -> io::Result<File> {
            let mut file = private_file(&path)?;
            if has_current_header {
                file.set_len(length)?;
            } else {
                file.set_len(0)?;
                file.write_all(&header)?;
                file.sync_all()?;
            }
            Ok(file)
        };
        let file = open().map_err(|error| unusable(&path, error))?;
        Ok(Self { file, header_length: length, length, torn: false, last_position: 0 })
    }

    pub fn is_empty(&self) -> bool {
        self.last_position == 0
    }

    pub fn append(&mut self, records: &[u8], last_position: u64) -> io::Result<()> {
        if self.torn {
            self.file.set_len(self.length)?;
        }
        if let Err(error) = self.file.write_all(records) {
            // Some records may have fitted. Their callers will get no receipt, so a restart must not find them.
            self.torn = self.file.set_len(self.length).is_err();
            return Err(error);
        }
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
