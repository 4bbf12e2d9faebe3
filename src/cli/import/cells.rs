//! Values as spreadsheets write them.

use anyhow::{Context, bail, ensure};
use paystile_ledger::Credits;

const PLACEHOLDERS: [&str; 9] = ["-", "n/a", "na", "nan", "nil", "none", "null", "\\n", "#n/a"];
const GROUP_MARKS: [char; 8] = [',', '.', ' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

pub fn trim(cell: &str) -> &str {
    cell.trim_matches(|letter: char| letter.is_whitespace() || matches!(letter, '\u{feff}' | '\u{200b}'))
}

/// Exports write `="0042"` to keep a spreadsheet from dropping the zeros.
pub fn text(cell: &str) -> &str {
    let cell = trim(cell);
    cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Reads a cell that a spreadsheet must not have reformatted. It may be a secret, so no error quotes it.
pub fn identifier(text: &str) -> anyhow::Result<String> {
    let lower = text.to_ascii_lowercase();
    ensure!(!PLACEHOLDERS.contains(&lower.as_str()), "it is a word for \"no value\"; leave the cell empty");
    let is_rounded = lower
        .split_once("e+")
        .is_some_and(|(digits, power)| digits.split(['.', ',']).all(is_digits) && is_digits(power));
    ensure!(
        !is_rounded,
        "a spreadsheet has rounded it to a number with E+; format the column as text, and fill it again"
    );
    Ok(text.to_owned())
}

/// What is known of the decimal mark in a column of numbers.
#[derive(Clone, Copy)]
pub enum DecimalMark {
    /// By the user. Every number must keep to it.
    Given(char),
    /// By all of the column's numbers that show one.
    Shown(char),
    Unknown,
}

impl DecimalMark {
    pub fn of_column(cells: impl Iterator<Item = impl AsRef<str>>) -> Self {
        let mut marks = cells.filter_map(|cell| {
            let text = text(cell.as_ref());
            own_decimal_mark(text).filter(|&mark| !is_ambiguous(text) && whole_number(text, mark).is_some())
        });
        marks.next().filter(|&first| marks.all(|mark| mark == first)).map_or(Self::Unknown, Self::Shown)
    }
}

/// Takes grouped digits and decimals that are zero, where they can mean only one number.
pub fn credits(text: &str, column: DecimalMark) -> anyhow::Result<Credits> {
    let rule = || format!("{text:?} must be a whole number from 0 to {}", Credits::MAX);
    let mark = match column {
        DecimalMark::Given(mark) => {
            return whole_number(text, mark)
                .with_context(|| format!("{}, with `{mark}` for decimals", rule()));
        }
        _ if !is_ambiguous(text) => own_decimal_mark(text).unwrap_or('.'),
        // Beside `1,500,000`, a `1.000` is more likely another person's thousand than a one.
        DecimalMark::Shown(mark) if !text.contains(mark) => mark,
        _ => bail!(
            "{text:?} is ambiguous, as its mark may be for thousands or for decimals; give `--decimal-mark .` if \
             1,000 is a thousand in this file, or `--decimal-mark ,` if 1.000 is"
        ),
    };
    whole_number(text, mark).with_context(rule)
}

fn is_ambiguous(text: &str) -> bool {
    text.split_once(['.', ',']).is_some_and(|(whole, rest)| {
        is_digits(whole) && whole.len() <= 3 && is_digits(rest) && rest.len() == 3
    })
}

/// The last mark if one or two zeros follow it. Otherwise that one groups digits, and the other is for decimals.
fn own_decimal_mark(text: &str) -> Option<char> {
    let (before, rest) = text.rsplit_once(['.', ','])?;
    let is_point = text[before.len()..].starts_with('.');
    Some(if is_point == matches!(rest, "0" | "00") { '.' } else { ',' })
}

fn whole_number(text: &str, decimal_mark: char) -> Option<Credits> {
    let (whole, decimals) = text.split_once(decimal_mark).unwrap_or((text, "0"));
    let is_whole = !decimals.is_empty() && decimals.bytes().all(|digit| digit == b'0');
    Credits::new(ungrouped(whole).filter(|_| is_whole)?.parse().ok()?).ok()
}

fn ungrouped(text: &str) -> Option<String> {
    let Some(mark) = text.chars().find(|letter| !letter.is_ascii_digit()) else {
        return Some(text.to_owned());
    };
    let (first, rest) = text.split_once(mark)?;
    let is_grouped = GROUP_MARKS.contains(&mark)
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && rest.split(mark).all(|group| group.len() == 3 && is_digits(group));
    is_grouped.then(|| text.replace(mark, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn credits(text: &str) -> anyhow::Result<Credits> {
        super::credits(text, DecimalMark::Unknown)
    }

    #[test]
    fn a_number_with_one_meaning_is_read() {
        for text in ["1000", "1000.0", "1000,00", "1,000.00", "1.000,00", "1 000", "1\u{202f}000", "1'000"] {
            assert_eq!(credits(text).unwrap().get(), 1000, "{text}");
        }
        assert_eq!(credits("1.000.000").unwrap().get(), 1_000_000);
    }

    #[test]
    fn no_other_number_is_guessed() {
        for text in ["1.000", "25,000"] {
            assert!(credits(text).unwrap_err().to_string().contains("ambiguous"), "{text}");
        }
        for text in ["10.5", "-1", "+1", "1E+3", "$5", "1,000.500", "1 00", ".0", "9007199254740992", "１"] {
            assert!(credits(text).unwrap_err().to_string().contains("whole number"), "{text}");
        }
    }
}
