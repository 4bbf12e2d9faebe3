//! The files that make up a SQLite database.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::model::StoreError;

pub const JOURNALS: [&str; 2] = [".charges-a", ".charges-b"];
pub const LOCK: &str = ".lock";
/// A restored database has this name while the old one is moved away.
pub const RESTORING: &str = ".restoring";
const WAL: &str = "-wal";
/// The database, and everything that could be replayed over it.
pub const PARTS: [&str; 6] = ["", WAL, "-shm", "-journal", JOURNALS[0], JOURNALS[1]];

const MOST_LINKS: usize = 40;

/// Follows symbolic links, even to a file that is yet to be made. Through a link, a second process would
/// otherwise find a lock and a journal of its own.
pub fn real_path(database: &Path) -> PathBuf {
    let followed = std::iter::successors(Some(database.to_owned()), |link| {
        Some(folder_of(link).join(link.read_link().ok()?))
    });
    let path = followed.take(MOST_LINKS).last().unwrap_or_default();
    std::path::absolute(&path).unwrap_or(path)
}

/// The database's name with a suffix.
pub fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut name = real_path(database).into_os_string();
    name.push(suffix);
    name.into()
}

pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes the file's name survive a power cut.
pub fn sync_folder_of(file: &Path) -> io::Result<()> {
    File::open(folder_of(file))?.sync_all()
}

/// Opens a file to read and append, making it if need be.
pub fn private_file(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).mode(0o600).open(path)
}

/// Keeps other processes from the database until the result is dropped.
pub fn lock(database: &Path) -> Result<File, StoreError> {
    let file = private_file(&beside(database, LOCK)).map_err(|error| cannot_open(database, error))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(StoreError::InUse(database.to_owned())),
        Err(TryLockError::Error(error)) => Err(cannot_open(database, error)),
    }
}

pub fn require(database: &Path) -> Result<(), StoreError> {
    match database.metadata() {
        Ok(found) if found.is_file() => Ok(()),
        Ok(_) => Err(cannot_open(database, "it is not a file")),
        Err(error) => Err(cannot_open(database, error)),
    }
}

/// Makes the file if it is missing, and refuses one that it would be harmful to serve from.
pub fn prepare(database: &Path) -> Result<(), StoreError> {
    let refuse = |why: &str| Err(cannot_open(database, why));
    if beside(database, RESTORING).exists() {
        return refuse("a restore was cut short; run `paystile restore` again");
    }
    match fs::metadata(database) {
        Ok(found) if found.is_file() && found.nlink() > 1 => refuse(
            "it has several hard links, and a gateway under another name would go unseen; remove the others",
        ),
        Ok(found) if found.len() > 0 || !found.is_file() => require(database),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(cannot_open(database, error)),
        // New books would hide the loss, and SQLite would delete the WAL.
        _ if [WAL, JOURNALS[0], JOURNALS[1]].iter().any(|part| beside(database, part).exists()) => refuse(
            "it is missing or empty, but its -wal or journal files are there. Put it back or run `paystile restore`; \
             or, to start with empty books, move away the files whose names start with its name",
        ),
        // Made here so that only its owner can read it; SQLite gives its other files the same mode.
        _ => private_file(database).map(drop).map_err(|error| cannot_open(database, error)),
    }
}

pub fn cannot_open(database: &Path, why: impl std::fmt::Display) -> StoreError {
    StoreError::Other(format!("cannot open the database {}: {why}", database.display()))
}
