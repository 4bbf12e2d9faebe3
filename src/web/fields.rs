//! Reading the fields of a form or a query.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use axum::extract::{FromRequest, Request};
use paystile_engine::{Code, Paging, Problem};
use paystile_ledger::{Calendar, Credits, Currency, Day, InvalidCredits, Moment, Money};
use serde::{Deserialize, Serialize};

use super::Failed;
use crate::api::extract::{parsed, read_body};

pub const LARGEST_FORM: usize = 64 << 10;
pub const ORIGINALS: &str = "originals";
const ROWS_A_PAGE: usize = 25;

/// The fields of a form or a query. A blank one is the same as none.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Fields(BTreeMap<String, String>);

impl<S: Sync> FromRequest<S> for Fields {
    type Rejection = Failed;

    async fn from_request(request: Request, _: &S) -> Result<Self, Failed> {
        Ok(Self::parse(&read_body(request.into_body(), LARGEST_FORM).await?))
    }
}

impl Fields {
    /// The values of a group of checkboxes become one list, with commas between.
    pub fn parse(encoded: &[u8]) -> Self {
        let mut fields = BTreeMap::<String, String>::new();
        for (name, value) in form_urlencoded::parse(encoded).filter(|(_, value)| !value.trim().is_empty()) {
            let list = fields.entry(name.into_owned()).or_default();
            list.extend([if list.is_empty() { "" } else { ", " }, value.trim()]);
        }
        Self(fields)
    }

    pub fn encoded(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    pub fn all(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }

    pub fn set(&mut self, name: &str, value: String) {
        self.0.insert(name.to_owned(), value);
    }

    /// What an edit form first showed.
    fn originals(&self) -> Option<Self> {
        self.get(ORIGINALS).map(|encoded| Self::parse(encoded.as_bytes()))
    }

    /// Whether the reader changed a field of an edit form. Saving only those keeps what someone else has changed
    /// since the form was opened.
    pub fn is_changed(&self, name: &str) -> bool {
        self.originals().is_none_or(|originals| originals.get(name) != self.get(name))
    }

    /// Whether both the reader and someone else changed a field of an edit form, to different values.
    pub fn is_contested(&self, name: &str, stored: &Self) -> bool {
        self.originals().is_some_and(|originals| {
            let [first, typed, now] = [&originals, self, stored].map(|fields| fields.get(name));
            typed != first && now != first && typed != now
        })
    }

    pub fn require_uncontested(&self, stored: &Self) -> Result<(), Problem> {
        let originals = self.originals().unwrap_or_default();
        if stored.0.keys().chain(originals.0.keys()).any(|name| self.is_contested(name, stored)) {
            return Err(
                Problem::new(Code::Conflict, "Someone else has changed this.").with("reason", "contested")
            );
        }
        Ok(())
    }

    /// What an edit form shows after a refusal: the reader's changes, and the rest as it is stored now.
    pub fn over(&self, stored: &Self) -> Self {
        let value = |name: &str| if self.is_changed(name) { self.text(name) } else { stored.text(name) };
        self.0.keys().chain(stored.0.keys()).map(|name| (name.clone(), value(name))).collect()
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    pub fn parsed<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, Problem> {
        parsed(name, self.get(name))
    }

    pub fn credits(&self, name: &str) -> Result<Option<Credits>, Problem> {
        let credits =
            self.get(name).map(|text| text.parse().map_err(|_| InvalidCredits).and_then(Credits::new));
        credits.transpose().map_err(|why| Problem::invalid(name, why))
    }

    /// People type whole units of the currency.
    pub fn money(&self, name: &str, currency: Option<Currency>) -> Result<Option<Money>, Problem> {
        let Some(text) = self.get(name) else { return Ok(None) };
        let currency =
            currency.ok_or_else(|| Problem::invalid(name, "needs `books.currency` in the config"))?;
        currency.parse(text).map(Some).map_err(|why| Problem::invalid(name, why))
    }

    /// The end of the day that a date field names.
    pub fn end_of_day(&self, name: &str, calendar: &Calendar) -> Result<Option<Moment>, Problem> {
        Ok(self.parsed::<Day>(name)?.map(|day| calendar.start(day.next())))
    }

    /// The API gives nothing for such a period, but on a page it is a slip of the hand.
    pub fn require_order<T: Ord>(from: Option<T>, to: Option<T>) -> Result<(), Problem> {
        match from.zip(to) {
            Some((from, to)) if from >= to => {
                Err(Problem::invalid("from", "must be before the end of the period"))
            }
            _ => Ok(()),
        }
    }

    pub fn paging(&self, cursor: &str) -> Result<Paging, Problem> {
        Paging::new(Some(ROWS_A_PAGE), self.text(cursor))
    }

    /// A link to `path` with these fields, after `changes`. A blank change removes a field.
    pub fn link(&self, path: &str, changes: &[(&str, &str)]) -> String {
        let kept = self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let kept = kept.filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        let pairs = kept.chain(changes.iter().copied().filter(|(_, value)| !value.is_empty()));
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
    }
}

impl<N: Into<String>, V: AsRef<str>> FromIterator<(N, Option<V>)> for Fields {
    fn from_iter<I: IntoIterator<Item = (N, Option<V>)>>(pairs: I) -> Self {
        let filled = pairs
            .into_iter()
            .filter_map(|(name, value)| Some((name.into(), value?.as_ref().trim().to_owned())));
        Self(filled.filter(|(_, value)| !value.is_empty()).collect())
    }
}
