//! Values as spreadsheets write them.

use anyhow::{Context, ensure};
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

/// Takes grouped digits and decimals that are zero, where they can mean only one number.
pub fn credits(text: &str) -> anyhow::Result<Credits> {
    let last_mark = text.rsplit_once(['.', ',']);
    if let Some((whole, rest)) = last_mark {
        ensure!(
            !(is_digits(whole) && whole.len() <= 3 && is_digits(rest) && rest.len() == 3),
            "{text:?} is ambiguous, as its mark may be for thousands or for decimals; write the number without one"
        );
    }
    let whole = match last_mark {
        Some((whole, "0" | "00")) => whole,
        _ => text,
    };
    let number = ungrouped(whole).and_then(|digits| Credits::new(digits.parse().ok()?).ok());
    number.with_context(|| format!("{text:?} must be a whole number from 0 to {}", Credits::MAX))
}

fn ungrouped(text: &str) -> Option<String> {
    let Some(mark) = text.chars().find(|letter| !letter.is_ascii_digit()) else {
        return Some(text.to_owned());
    };
    let (first, rest) = text.split_once(mark)?;
    let is_grouped = GROUP_MARKS.contains(&mark)
        && (1..=3).contains(&first.len())
        && rest.split(mark).all(|group| group.len() == 3 && is_digits(group));
    is_grouped.then(|| text.replace(mark, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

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
