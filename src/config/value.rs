//! One value of the file, read as the type that its key calls for.

use std::env::VarError;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo};
use paystile_ledger::Credits;
use toml::de::DeValue;

use super::ConfigError;
use super::document::Document;
use super::table::Table;

pub const MAX_NAME_LENGTH: usize = 128;
/// Small enough that adding it to an `Instant` cannot overflow.
const MAX_DURATION: Duration = Duration::from_hours(3650 * 24);

#[derive(Clone)]
pub struct Value<'a> {
    pub document: &'a Document<'a>,
    /// The dotted path.
    pub key: String,
    pub offset: usize,
    pub node: &'a DeValue<'a>,
}

impl<'a> Value<'a> {
    pub fn error(&self, message: impl Display) -> ConfigError {
        self.document.error(self.offset, self.key.clone(), message.to_string())
    }

    pub fn path_to(&self, key: &str) -> String {
        let dot = if self.key.is_empty() { "" } else { "." };
        format!("{}{dot}{}", self.key, key.escape_debug())
    }

    /// A table with fixed keys.
    pub fn table(&self, known: &[&str]) -> Result<Table<'a>, ConfigError> {
        Table::new(self, known)
    }

    /// A table whose keys the operator chooses, in the order of the file.
    pub fn entries(&self) -> Result<Vec<(&'a str, Self)>, ConfigError> {
        let table = self.node.as_table().ok_or_else(|| self.expected("a table"))?;
        let entries = table.iter().map(|(key, value)| {
            let name: &str = key.get_ref();
            (name, Self { key: self.path_to(name), offset: key.span().start, node: value.get_ref(), ..*self })
        });
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by_key(|(_, value)| value.offset);
        Ok(entries)
    }

    pub fn list<T>(
        &self,
        mut read: impl FnMut(&Self) -> Result<T, ConfigError>,
    ) -> Result<Vec<T>, ConfigError> {
        let items = self.node.as_array().ok_or_else(|| self.expected("a list"))?;
        let items = items.iter().enumerate().map(|(index, item)| {
            let key = format!("{}[{index}]", self.key);
            read(&Self { key, offset: item.span().start, node: item.get_ref(), ..*self })
        });
        items.collect()
    }

    pub fn boolean(&self) -> Result<bool, ConfigError> {
        self.node.as_bool().ok_or_else(|| self.expected("true or false"))
    }

    pub fn integer<T>(&self, range: RangeInclusive<T>) -> Result<T, ConfigError>
    where
        T: TryFrom<u64> + PartialOrd + Display,
    {
        let number = self.whole_number().ok().and_then(|number| T::try_from(number).ok());
        number.filter(|number| range.contains(number)).ok_or_else(|| {
            self.error(format!("expected a whole number from {} to {}", range.start(), range.end()))
        })
    }

    /// A whole number or a fraction.
    pub fn number(&self) -> Result<f64, ConfigError> {
        match self.node.as_float() {
            Some(float) => float.as_str().parse().map_err(|_| self.expected("a number")),
            None if self.node.is_integer() => Ok(self.whole_number()? as f64),
            None => Err(self.expected("a number")),
        }
    }

    /// `404`, `"404"` or `"4xx"`, as text.
    pub fn status_pattern(&self) -> Result<String, ConfigError> {
        if self.node.is_integer() { Ok(self.whole_number()?.to_string()) } else { self.string() }
    }

    pub fn credits(&self) -> Result<Credits, ConfigError> {
        Credits::new(self.whole_number()?).map_err(|error| self.error(error))
    }

    /// A string, with each `${NAME}` replaced from the environment. `$${` stands for `${`.
    pub fn string(&self) -> Result<String, ConfigError> {
        let mut rest = self.node.as_str().ok_or_else(|| self.expected("a string"))?;
        let mut text = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            text.push_str(before);
            if before.ends_with('$') {
                text.push('{');
                rest = after;
                continue;
            }
            let (name, after) = after
                .split_once('}')
                .filter(|(name, _)| is_variable_name(name))
                .ok_or_else(|| self.error("write a variable as `${NAME}`, and a literal `${` as `$${`"))?;
            text.push_str(&self.variable(name)?);
            rest = after;
        }
        Ok(text + rest)
    }

    /// A string that `parse` turns into its type. The error of `parse` must not quote the string.
    pub fn parsed<T, E: Display>(&self, parse: impl FnOnce(&str) -> Result<T, E>) -> Result<T, ConfigError> {
        parse(&self.string()?).map_err(|error| self.error(error))
    }

    /// The position among `names` of the one that this value refers to.
    pub fn one_of(&self, what: &str, names: &[&str]) -> Result<usize, ConfigError> {
        let name = self.string()?;
        names.iter().position(|known| *known == name).ok_or_else(|| {
            let written = self.node.as_str().unwrap_or_default().escape_debug();
            let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            self.error(format!("unknown {what} `{written}`; known: {known}"))
        })
    }

    pub fn duration(&self) -> Result<Duration, ConfigError> {
        const EXPECTED: &str =
            r#"expected a duration such as "500ms", "30s", "10m", "1h" or "90d", at most "3650d""#;
        if !self.node.is_str() {
            return Err(self.error(EXPECTED));
        }
        self.parsed(|text| parse_duration(text).ok_or(EXPECTED))
    }

    pub fn positive_duration(&self) -> Result<Duration, ConfigError> {
        let duration = self.duration()?;
        if duration.is_zero() { Err(self.error("must be longer than zero")) } else { Ok(duration) }
    }

    pub fn time_zone(&self) -> Result<TimeZone, ConfigError> {
        let zone = |name: &str| TimeZone::get(name).ok().filter(|zone| zone.iana_name().is_some());
        self.parsed(|name| zone(name).ok_or(r#"expected an IANA time zone, such as "Asia/Seoul""#))
    }

    /// A number of bytes.
    pub fn size(&self) -> Result<u64, ConfigError> {
        if self.node.is_integer() {
            return self.whole_number();
        }
        let size = self.parsed(|text| {
            text.parse::<ByteSize>().map_err(|_| r#"expected a size such as "512KiB" or "100MiB""#)
        })?;
        Ok(size.as_u64())
    }

    pub fn path(&self) -> Result<PathBuf, ConfigError> {
        Ok(directory_of(self.document.file).join(self.string()?))
    }

    /// The text of the PEM file that this value names.
    pub fn pem(&self) -> Result<String, ConfigError> {
        let path = self.path()?;
        let text = std::fs::read_to_string(&path)
            .map_err(|error| self.error(format!("cannot read {}: {error}", path.display())))?;
        Ok(text.trim_start_matches('\u{feff}').to_owned())
    }

    fn whole_number(&self) -> Result<u64, ConfigError> {
        let integer = self.node.as_integer().ok_or_else(|| self.expected("a whole number"))?;
        u64::from_str_radix(integer.as_str(), integer.radix()).map_err(|_| {
            self.error(if integer.as_str().starts_with('-') { "cannot be negative" } else { "is too large" })
        })
    }

    fn variable(&self, name: &str) -> Result<String, ConfigError> {
        (self.document.environment)(name).map_err(|error| match error {
            VarError::NotPresent => self.error(format!("the environment variable {name} is not set")),
            VarError::NotUnicode(_) => self.error(format!("the environment variable {name} is not UTF-8")),
        })
    }

    fn expected(&self, what: &str) -> ConfigError {
        let found = self.node.type_str();
        let article = if found.starts_with(['a', 'i']) { "an" } else { "a" };
        self.error(format!("expected {what}, found {article} {found}"))
    }
}

pub fn directory_of(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new(""))
}

/// Names of routes, plans and upstreams go as they are into headers, URLs, metrics and spreadsheets.
pub fn check_name(name: &str) -> Result<String, &'static str> {
    let valid = name.len() <= MAX_NAME_LENGTH
        && name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:".contains(c));
    valid.then(|| name.to_owned()).ok_or(
        "a name is 1 to 128 ASCII letters, digits, `_`, `-`, `.` or `:`, and starts with a letter, digit or `_`",
    )
}

fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Such as "500ms" or "90d", up to ten years.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let span: Span = text.parse().ok()?;
    let duration = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    duration.try_into().ok().filter(|duration| *duration <= MAX_DURATION)
}
