//! Rules for the text that people give us.

use serde::{Deserialize, Deserializer};

use super::Problem;

/// One line of text, trimmed.
pub fn line(field: &str, text: &str, longest: usize) -> Result<String, Problem> {
    let text = text.trim();
    if text.is_empty() {
        Err(Problem::invalid(field, "must not be empty"))
    } else if text.chars().count() > longest {
        Err(Problem::invalid(field, format_args!("must be at most {longest} characters")))
    } else if text.chars().any(char::is_control) {
        Err(Problem::invalid(field, "must be one line, with no control characters"))
    } else {
        Ok(text.to_owned())
    }
}

pub fn optional_line(field: &str, text: Option<&str>, longest: usize) -> Result<Option<String>, Problem> {
    text.map(|text| line(field, text, longest)).transpose()
}

pub fn email(text: Option<&str>) -> Result<Option<String>, Problem> {
    let Some(address) = optional_line("email", text, 254)? else { return Ok(None) };
    let has_parts =
        address.rsplit_once('@').is_some_and(|(local, domain)| !local.is_empty() && !domain.is_empty());
    if has_parts && !address.contains(char::is_whitespace) {
        Ok(Some(address))
    } else {
        Err(Problem::invalid("email", "must be an e-mail address, such as ops@example.com"))
    }
}

/// Tells a field that is `null` from one that is left out.
pub fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}
