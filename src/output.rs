//! What commands print. Results go to standard output, all else to standard error.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::ops::ControlFlow;

use anyhow::Context;
use comfy_table::{Table, presets};
use serde_json::Value;

/// Returns `Break` if the reader has closed the pipe, as `head` does. That is not an error.
pub fn write(bytes: &[u8]) -> anyhow::Result<ControlFlow<()>> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(ControlFlow::Continue(())),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(ControlFlow::Break(())),
        Err(error) => Err(error).context("cannot write to standard output"),
    }
}

pub fn print(line: impl Display) -> anyhow::Result<()> {
    write(format!("{line}\n").as_bytes()).map(drop)
}

pub fn note(line: impl Display) {
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{}", printable(&line.to_string()));
}

/// Prints an error and its causes on one line.
pub fn report(error: &anyhow::Error) {
    let mut message = error.to_string();
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    note(format!("error: {message}"));
}

pub fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> anyhow::Result<()> {
    let mut table = Table::new();
    table.set_header(header.iter().map(|name| name.to_uppercase()));
    print(render(table, rows))
}

/// Prints an object one field a line: first those in `order`, then any others.
pub fn record(object: &Value, order: &[&str]) -> anyhow::Result<()> {
    let mut fields: Vec<_> = object.as_object().into_iter().flatten().collect();
    fields.sort_by_key(|(name, _)| order.iter().position(|first| first == name).unwrap_or(order.len()));
    print(render(Table::new(), fields.into_iter().map(|(name, value)| vec![name.clone(), cell(value)])))
}

pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// Escapes what would move a terminal's cursor, recolour it or reorder its text.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

fn render(mut table: Table, rows: impl Iterator<Item = Vec<String>>) -> String {
    table.load_style(presets::NOTHING);
    for row in rows {
        table.add_row(row.iter().map(|text| printable(text)));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_cannot_drive_the_terminal_or_forge_a_row() {
        let rows = [["\u{1b}[2J\nx\u{202e}", "1"], ["한빛", "2"]];
        let shown = render(Table::new(), rows.into_iter().map(|row| row.map(String::from).to_vec()));
        assert_eq!(shown, "\\u{1b}[2J\\nx\\u{202e}  1\n한빛                  2");
    }
}
