//! Power cuts on SQLite. `power.c` keeps a copy of what the gateway has synced, and a cut puts that in place.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::Database;

const FILES: [&str; 5] = ["", "-wal", "-shm", ".charges-a", ".charges-b"];

/// Whether a round's kills are power cuts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Power {
    Steady,
    /// With `durability = "power"`, so that nothing may be lost.
    CutWithSyncs,
    /// With the default `durability`, so that the last charges may be.
    CutWithoutSyncs,
}

/// Returns the library to preload.
pub fn build(folder: &Path) -> PathBuf {
    let library = folder.join("power.so");
    if !library.exists() {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/faults/power.c");
        let mut compiler = Command::new("cc");
        assert!(compiler.args(["-shared", "-fPIC", source, "-o"]).arg(&library).status().unwrap().success());
    }
    library
}

/// Discards what was not synced. Nothing may have the database open.
pub fn cut(database: &Database) {
    FILES.iter().for_each(|name| replace(&database.file(name), &database.file(&format!("{name}.synced"))));
}

/// Counts everything as synced, as is needed once a process without the library has written.
pub fn sync_all(database: &Database) {
    FILES.iter().for_each(|name| replace(&database.file(&format!("{name}.synced")), &database.file(name)));
}

fn replace(file: &Path, other: &Path) {
    let if_present =
        |done: io::Result<()>| assert!(done.err().is_none_or(|error| error.kind() == ErrorKind::NotFound));
    if_present(fs::remove_file(file));
    if_present(fs::copy(other, file).map(drop));
}
