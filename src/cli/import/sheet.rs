//! Finds the headings and rows of a customer list, however a spreadsheet saved it.

use anyhow::{Context, bail, ensure};
use clap::Args;
use csv::{ReaderBuilder, StringRecord};
use paystile_engine::ImportRow;
use unicode_normalization::UnicodeNormalization;

use super::cells::{self, DecimalMark};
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

/// What the user says about a file's columns.
#[derive(Args)]
pub struct Layout {
    /// The heading that a column has in the file, such as name=Company; repeat for several
    #[arg(long = "column", value_name = "COLUMN=HEADING", value_parser = parse_renamed)]
    renamed: Vec<(Column, String)>,
    /// A column to leave out; repeat for several
    #[arg(long = "ignore-column", value_name = "HEADING")]
    ignored: Vec<String>,
    /// `.` if 1,000 credits are a thousand, or `,` if 1.000 are [default: what the other credits show]
    #[arg(long, value_name = "MARK", value_parser = parse_decimal_mark)]
    decimal_mark: Option<char>,
}

fn parse_renamed(text: &str) -> Result<(Column, String), String> {
    let parts = text.split_once('=').filter(|(_, heading)| !cells::trim(heading).is_empty());
    let (name, heading) = parts.ok_or("must be COLUMN=HEADING, such as name=Company")?;
    let column =
        column_named(name).ok_or_else(|| format!("before the `=` goes one of {}", column_names()))?;
    Ok((column, heading.to_owned()))
}

fn parse_decimal_mark(text: &str) -> Result<char, &'static str> {
    text.parse().ok().filter(|mark| matches!(mark, '.' | ',')).ok_or("must be `.` or `,`")
}

fn column_named(name: &str) -> Option<Column> {
    Column::ALL.iter().copied().find(|column| plain(column.as_str()) == plain(name))
}

fn column_names() -> String {
    Vec::from_iter(Column::ALL.iter().map(|column| column.as_str())).join(", ")
}

/// `text` ends its lines with `\n`.
pub fn read(text: &str, layout: &Layout) -> anyhow::Result<Vec<ImportRow>> {
    let renamed = layout.renamed.iter().find(|(column, _)| *column == Column::Name);
    let (heading_line, separator, names) =
        find_headings(text, renamed.map_or("name", |(_, heading)| heading))?;
    let headings = read_headings(&names, layout).with_context(|| format!("line {heading_line}"))?;
    let credits_at = headings.iter().position(|heading| *heading == Heading::Known(Column::Credits));
    let mark = match (layout.decimal_mark, credits_at) {
        (Some(mark), _) => DecimalMark::Given(mark),
        (None, Some(at)) => {
            let below = records(text, separator).filter(|(line, _)| *line > heading_line);
            DecimalMark::of_column(below.filter_map(|(_, record)| Some(record.ok()?.get(at)?.to_owned())))
        }
        (None, None) => DecimalMark::Unknown,
    };
    let mut rows = Vec::new();
    for (line, record) in records(text, separator) {
        let record = record?;
        if line < heading_line {
            ensure!(is_title(&record), "line {line} looks like a customer, but the headings are below it");
            output::note(format!("Line {line} is above the headings, and is skipped."));
        } else if line > heading_line {
            ensure!(record != names, "line {line} repeats the headings; delete it");
            let row = read_row(&record, &headings, mark).with_context(|| format!("line {line}"))?;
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

/// Makes `Invite Code` the same as `invite_code`. A heading such as `#` stays as it is.
fn plain(heading: &str) -> String {
    let letters: String =
        heading.nfkc().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect();
    if letters.is_empty() { cells::trim(heading).to_owned() } else { letters }
}

/// The first line with the heading of the names, and the separator that gives it one.
fn find_headings(text: &str, heading: &str) -> anyhow::Result<(usize, u8, StringRecord)> {
    let candidates = SEPARATORS.into_iter().filter_map(|separator| {
        records(text, separator).take(HEADINGS_WITHIN).find_map(|(line, record)| {
            let record = record.ok()?;
            record.iter().any(|cell| plain(cell) == plain(heading)).then_some((line, separator, record))
        })
    });
    let first = candidates.min_by_key(|(line, _, record)| (*line, std::cmp::Reverse(filled(record).count())));
    first.with_context(|| {
        format!(
            "no line at the top has the heading `{heading}`; start the file with one such as `name,email,credits`, \
             or give the heading of the names with --column name=HEADING"
        )
    })
}

fn is_title(record: &StringRecord) -> bool {
    let is_data = |cell: &str| cell.contains('@') || cell.bytes().all(|byte| byte.is_ascii_digit());
    match filled(record).count() {
        0 | 1 => true,
        2 => !filled(record).any(is_data),
        _ => false,
    }
}

fn read_headings(names: &StringRecord, layout: &Layout) -> anyhow::Result<Vec<Heading>> {
    for (column, heading) in &layout.renamed {
        let is_there = names.iter().any(|name| plain(name) == plain(heading));
        ensure!(is_there, "there is no heading {heading:?}, which --column gives for `{}`", column.as_str());
    }
    let mut headings = Vec::new();
    for name in names.iter().map(cells::trim) {
        let heading = read_heading(name, layout)?;
        if let Heading::Known(column) = heading {
            ensure!(
                !headings.contains(&heading),
                "the column `{}` is there twice; delete one, or leave it out with --ignore-column",
                column.as_str()
            );
        }
        headings.push(heading);
    }
    Ok(headings)
}

fn read_heading(name: &str, layout: &Layout) -> anyhow::Result<Heading> {
    if name.is_empty() {
        return Ok(Heading::Blank);
    }
    let is_it = |heading: &String| plain(heading) == plain(name);
    let renamed = layout.renamed.iter().filter(|(_, heading)| is_it(heading));
    let ignored = layout.ignored.iter().any(is_it).then_some(Heading::Ignored);
    let mut given = renamed.map(|&(column, _)| Heading::Known(column)).chain(ignored);
    let heading = given.next().or_else(|| column_named(name).map(Heading::Known)).with_context(|| {
        format!(
            "the column {name:?} is none of {}; say which it is with --column, or leave it out with --ignore-column",
            column_names()
        )
    })?;
    ensure!(given.all(|other| other == heading), "the flags give the heading {name:?} two meanings");
    Ok(heading)
}

fn read_row(record: &StringRecord, headings: &[Heading], mark: DecimalMark) -> anyhow::Result<ImportRow> {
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
                fill(&mut row, *column, text, mark).with_context(|| format!("`{}`", column.as_str()))?
            }
        }
    }
    ensure!(
        !(TOTALS.contains(&plain(&row.name).as_str()) && row.email.is_none() && row.external_id.is_none()),
        "it looks like a total; delete it, or give this customer an email or an external_id"
    );
    Ok(row)
}

fn fill(row: &mut ImportRow, column: Column, text: &str, mark: DecimalMark) -> anyhow::Result<()> {
    match column {
        // Normalise unusual spaces, so that a search typed with ordinary ones finds the customer.
        Column::Name => row.name = text.replace(['\u{a0}', '\u{202f}'], " "),
        Column::Email => row.email = Some(text.to_owned()),
        Column::ExternalId => row.external_id = Some(cells::identifier(text)?),
        Column::Plan => row.plan = Some(text.to_owned()),
        Column::InviteCode => row.invite_code = Some(text.to_owned()),
        Column::Credits => row.credits = Some(cells::credits(text, mark)?),
        Column::Key => row.key = Some(cells::identifier(text)?),
        Column::KeySha256 => row.key_sha256 = Some(text.to_owned()),
    }
    Ok(())
}
