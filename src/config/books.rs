//! `[books]`

use jiff::tz::TimeZone;
use paystile_ledger::{CreditValue, Currency};

use super::ConfigError;
use super::table::Table;
use super::value::Value;

#[derive(Debug, Clone)]
pub struct Books {
    pub currency: Option<Currency>,
    /// There is one only with a currency.
    pub credit_value: Option<CreditValue>,
    pub time_zone: TimeZone,
}

impl Default for Books {
    fn default() -> Self {
        Self { currency: None, credit_value: None, time_zone: TimeZone::UTC }
    }
}

pub fn read(root: &Table<'_>) -> Result<Books, ConfigError> {
    let table = root.optional("books", |value| value.table(&["currency", "credit_value", "time_zone"]))?;
    let Some(table) = table else { return Ok(Books::default()) };
    let books = Books {
        currency: table.optional("currency", |value| value.parsed(str::parse))?,
        credit_value: table.optional("credit_value", credit_value)?,
        time_zone: table.optional("time_zone", Value::time_zone)?.unwrap_or(TimeZone::UTC),
    };
    if books.credit_value.is_some() && books.currency.is_none() {
        return Err(table.error("currency", r#"missing; give the currency of `credit_value`, such as "USD""#));
    }
    Ok(books)
}

fn credit_value(value: &Value<'_>) -> Result<CreditValue, ConfigError> {
    if !value.node.is_str() {
        return Err(value.error(r#"write it in quotes, such as "0.5", so that it stays exact"#));
    }
    value.parsed(str::parse)
}
