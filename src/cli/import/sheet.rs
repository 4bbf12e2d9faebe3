//! Finds the headings and rows of a customer list, however a spreadsheet saved it.

use anyhow::{Context, bail, ensure};
use csv::{ReaderBuilder, StringRecord};
use paystile_engine::ImportRow;

use super::cells;
use crate::output;

const SEPARATORS: [u8; 4] = *b",;\t|";
const HEADINGS_WITHIN: usize = 20;
const TOTALS: [&str; 9] =
    ["total", "totals", "grandtotal", "subtotal", "sum", "summe", "합계", "合計", "合计"];

paystile_ledger::named_enum! {
    Column {
        Name = "name",
        Email = "email",
        ExternalId = "external_id",
        Plan = "plan",
        InviteCode = "invite_code",
        Credits = "credits",
        Key = "key",
        KeySha256 = "key_sha256",
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Heading {
    Known(Column),
    Ignored,
    Blank,
}

/// `text` ends its lines with `\n`. The columns headed as in `ignored` are left out.
pub fn read(text: &str, ignored: &[String]) -> anyhow::Result<Vec<ImportRow>> {
    let (heading_line, separator, names) = find_headings(text)?;
    let headings = read_headings(&names, ignored).with_context(|| format!("line {heading_line}"))?;
    let mut rows = Vec::new();
    for (line, record) in records(text, separator) {
        let record = record?;
        if line < heading_line {
            ensure!(is_title(&record), "line {line} looks like a customer, but the headings are below it");
            output::note(format!("Line {line} is above the headings, and is skipped."));
        } else if line > heading_line {
            ensure!(record != names, "line {line} repeats the headings; delete it");
            let row = read_row(&record, &headings).with_context(|| format!("line {line}"))?;
            rows.push(ImportRow { line: Some(line), ..row });
        }
    }
    ensure!(!rows.is_empty(), "there is no customer below the headings on line {heading_line}");
    Ok(rows)
}

/// The records that are not blank, each with the line that it starts on.
fn records(text: &str, separator: u8) -> impl Iterator<Item = (usize, csv::Result<StringRecord>)> {
    let bytes = text.as_bytes();
    let reader =
        ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(bytes);
    let numbered = reader.into_records().map(move |record| {
        // The csv crate reports the position of any empty lines before a record, so skip those.
        let line = record.as_ref().ok().and_then(StringRecord::position).map_or(0, |position| {
            let empty_lines = bytes.iter().skip(position.byte() as usize).take_while(|&&byte| byte == b'\n');
            position.line() as usize + empty_lines.count()
        });
        (line, record)
    });
    numbered.filter(|(_, record)| !record.as_ref().is_ok_and(|record| filled(record).next().is_none()))
}

fn filled(record: &StringRecord) -> impl Iterator<Item = &str> {
    record.iter().map(cells::trim).filter(|cell| !cell.is_empty())
}

/// Makes `Invite Code` the same as `invite_code`.
fn plain(heading: &str) -> String {
    heading.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The first line with a cell `name`, and the separator that gives it one.
fn find_headings(text: &str) -> anyhow::Result<(usize, u8, StringRecord)> {
    let candidates = SEPARATORS.into_iter().filter_map(|separator| {
        records(text, separator).take(HEADINGS_WITHIN).find_map(|(line, record)| {
            let record = record.ok()?;
            record.iter().any(|cell| plain(cell) == "name").then_some((line, separator, record))
        })
    });
    candidates.min_by_key(|(line, _, record)| (*line, std::cmp::Reverse(filled(record).count()))).context(
        "no line at the top has the heading `name`; start the file with one such as `name,email,credits`",
    )
}

fn is_title(record: &StringRecord) -> bool {
    let is_data = |cell: &str| cell.contains('@') || cell.bytes().all(|byte| byte.is_ascii_digit());
    match filled(record).count() {
        0 | 1 => true,
        2 => !filled(record).any(is_data),
        _ => false,
    }
}

fn read_headings(names: &StringRecord, ignored: &[String]) -> anyhow::Result<Vec<Heading>> {
    let mut headings = Vec::new();
    for name in names.iter().map(cells::trim) {
        let heading = if name.is_empty() {
            Heading::Blank
        } else if ignored.iter().any(|other| plain(other) == plain(name)) {
            Heading::Ignored
        } else if let Some(&column) = Column::ALL.iter().find(|column| plain(column.as_str()) == plain(name))
        {
            ensure!(
                !headings.contains(&Heading::Known(column)),
                "the column `{}` is there twice",
                column.as_str()
            );
            Heading::Known(column)
        } else {
            let known = Vec::from_iter(Column::ALL.iter().map(|column| column.as_str())).join(", ");
            bail!("the column {name:?} is none of {known}; rename it, or leave it out with --ignore-column")
        };
        headings.push(heading);
    }
    Ok(headings)
}

fn read_row(record: &StringRecord, headings: &[Heading]) -> anyhow::Result<ImportRow> {
    let width = headings.iter().rposition(|heading| *heading != Heading::Blank).map_or(0, |last| last + 1);
    ensure!(
        record.len() >= width,
        "it has {} for {width} headings; look for a missing separator or an unclosed quote",
        output::count(record.len(), "cell")
    );
    let mut row = ImportRow::default();
    for (index, cell) in record.iter().enumerate() {
        let (number, text) = (index + 1, cells::text(cell));
        ensure!(
            !cell.starts_with(" \""),
            "cell {number} has a space before its opening quote; delete the space"
        );
        match headings.get(index).unwrap_or(&Heading::Blank) {
            _ if text.is_empty() => {}
            Heading::Ignored => {}
            Heading::Blank => {
                bail!("cell {number} has no heading; put quotes around a value that holds the separator")
            }
            Heading::Known(column) => {
                fill(&mut row, *column, text).with_context(|| format!("`{}`", column.as_str()))?
            }
        }
    }
    ensure!(
        !(TOTALS.contains(&plain(&row.name).as_str()) && row.email.is_none() && row.external_id.is_none()),
        "it looks like a total; delete it, or give this customer an email or an external_id"
    );
    Ok(row)
}

fn fill(row: &mut ImportRow, column: Column, text: &str) -> anyhow::Result<()> {
    match column {
        // Normalise unusual spaces, so that a search typed with ordinary ones finds the customer.
        Column::Name => row.name = text.replace(['\u{a0}', '\u{202f}'], " "),
        Column::Email => row.email = Some(text.to_owned()),
        Column::ExternalId => row.external_id = Some(cells::identifier(text)?),
        Column::Plan => row.plan = Some(text.to_owned()),
        Column::InviteCode => row.invite_code = Some(text.to_owned()),
        Column::Credits => row.credits = Some(cells::credits(text)?),
        Column::Key => row.key = Some(cells::identifier(text)?),
        Column::KeySha256 => row.key_sha256 = Some(text.to_owned()),
    }
    Ok(())
}
