//! A list of customers to import. It must read the same with either kind of line ending.

use std::sync::LazyLock;

use clap::{Args, Command, FromArgMatches};

use crate::sheet::{self, Layout};

static LAYOUT: LazyLock<Layout> = LazyLock::new(|| {
    Layout::from_arg_matches(&Layout::augment_args(Command::new("import")).get_matches_from(["import"]))
        .unwrap()
});

pub fn check(data: &[u8]) {
    let Ok(text) = str::from_utf8(data) else { return };
    let rows = sheet::read(text, &LAYOUT).ok();
    // In quotes, a line ending is part of a cell.
    if !text.contains(['"', '\r']) {
        assert_eq!(sheet::read(&text.replace('\n', "\r\n"), &LAYOUT).ok(), rows);
    }
}
