//! A list of customers to import. A row must name the line that it is on.

use std::sync::LazyLock;

use clap::{Args, Command, FromArgMatches};

use crate::sheet::{self, Layout};

static LAYOUT: LazyLock<Layout> = LazyLock::new(|| {
    Layout::from_arg_matches(&Layout::augment_args(Command::new("import")).get_matches_from(["import"]))
        .unwrap()
});

pub fn check(data: &[u8]) {
    // The command has made every line ending a `\n`.
    let Some(text) = str::from_utf8(data).ok().filter(|text| !text.contains('\r')) else { return };
    let Ok(rows) = sheet::read(text, &LAYOUT) else { return };
    assert!(rows.is_sorted_by(|one, next| one.line < next.line));
    // In quotes, a line ending is part of a cell.
    for row in rows.iter().filter(|_| !text.contains('"')) {
        let line = text.split('\n').nth(row.line.unwrap() - 1).unwrap();
        assert!(line.contains(row.email.as_deref().unwrap_or_default()));
        assert!(line.replace(['\u{a0}', '\u{202f}'], " ").contains(&row.name));
    }
}
