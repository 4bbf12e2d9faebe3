//! The journal's files and entries. No library reads them, so they are compared with what was written.

use std::path::PathBuf;

use crate::journal::contents::{Contents, header};
use crate::journal::layout::{Layout, Version};
use crate::journal::record::{Records, encode, entries};
use crate::model::Entry;
use crate::store::meta::JournalMark;

const IDENTITY: &[u8] = b"sixteen of bytes";

pub fn check(data: &[u8]) {
    drop(parse(data));
    for version in Version::ALL {
        drop(parse(&[&header(version, IDENTITY), data].concat()));
        // No fuzzer finds checksums, so the bytes are also taken as an entry that has passed them.
        if let Ok(entry) = version.decode(data) {
            check_written(&entry, data.len() * usize::from(data[data.len() - 1]));
        }
    }
}

fn parse(file: &[u8]) -> Option<Contents> {
    Contents::parse(PathBuf::new(), file, &JournalMark { identity: IDENTITY.to_vec(), in_use: true }).ok()
}

/// Writes two records, and harms them at a place that `chance` picks.
fn check_written(entry: &Entry, chance: usize) {
    let (start, mut records) = (header(Version::CURRENT, IDENTITY), Vec::new());
    encode(&mut records, 1, &Layout::of(entry));
    let one = records.len();
    encode(&mut records, 2, &Layout::of(entry));
    let read = |records: &[u8]| parse(&[&start, records].concat()).map(|contents| contents.records);
    assert_eq!(read(&records).as_ref(), Some(&records));
    let (_, again) = entries(&records).next().unwrap().unwrap();
    assert!(again.row == entry.row && again.movements == entry.movements && again.events == entry.events);

    let place = chance % records.len();
    let whole = &records[..place - place % one];
    assert_eq!(read(&records[..place]).as_deref(), Some(whole), "a file that was cut short");
    let zeroed = read(&[&records[..place], &vec![0; records.len() + 64]].concat());
    assert!(zeroed.is_some_and(|kept| kept.starts_with(whole) && records.starts_with(&kept)), "a tear");

    let mut damaged = records.clone();
    damaged[chance % one] ^= 1 << (chance % 8);
    assert!(Records::new(&damaged).next().unwrap().is_err(), "damage before the last record");
}
