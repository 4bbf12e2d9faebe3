//! Reading forms, and showing them again with what was typed and what was wrong.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use axum::extract::{FromRequest, Request};
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use paystile_engine::{Paging, Problem};
use paystile_ledger::{Calendar, Credits, Currency, Day, InvalidCredits, Moment, Money};

use super::{Failed, Ui};
use crate::api::extract::{parsed, read_body};

const LARGEST_FORM: usize = 64 << 10;
const ORIGINALS: &str = "originals";
const ROWS_A_PAGE: usize = 25;

/// The fields of a form or a query. A blank one is the same as none.
#[derive(Clone, Default)]
pub struct Fields(BTreeMap<String, String>);

impl<S: Sync> FromRequest<S> for Fields {
    type Rejection = Failed;

    async fn from_request(request: Request, _: &S) -> Result<Self, Failed> {
        Ok(Self::parse(&read_body(request.into_body(), LARGEST_FORM).await?))
    }
}

impl Fields {
    pub fn parse(encoded: &[u8]) -> Self {
        form_urlencoded::parse(encoded).map(|(name, value)| (name, Some(value))).collect()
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

    /// Whether the reader changed a field of a form with [`Form::originals`]. Saving only those keeps what someone
    /// else has changed since the form was opened.
    pub fn is_changed(&self, name: &str) -> bool {
        self.get(ORIGINALS)
            .is_none_or(|originals| Self::parse(originals.as_bytes()).get(name) != self.get(name))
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

    pub fn paging(&self, cursor: &str) -> Result<Paging, Problem> {
        Paging::new(Some(ROWS_A_PAGE), self.text(cursor))
    }

    /// A link to `path` with these fields, after `changes`. A blank change removes a field.
    pub fn link(&self, path: &str, changes: &[(&str, &str)]) -> String {
        let kept = self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let kept =
            kept.filter(|(name, _)| *name != "done" && changes.iter().all(|(changed, _)| changed != name));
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

/// A form that was sent and refused.
pub struct Refused {
    pub form: &'static str,
    pub fields: Fields,
    pub problem: Problem,
}

impl Refused {
    /// Sets the problem's status on the page that shows the form again.
    pub fn status_on(refused: Option<&Self>, page: Response) -> Response {
        match refused {
            Some(refused) => (refused.problem.code().status(), page).into_response(),
            None => page,
        }
    }
}

pub struct Form<'a> {
    ui: &'a Ui,
    /// Prefixes element ids, so that several forms can share a page.
    name: &'static str,
    fields: Fields,
    problem: Option<&'a Problem>,
    problem_is_shown: std::cell::Cell<bool>,
}

#[derive(Clone, Copy, Default)]
pub struct Input<'a> {
    pub name: &'a str,
    /// The id of the label's text, where that is not `field-{name}`.
    pub label: Option<&'a str>,
    pub kind: Option<&'a str>,
    pub required: bool,
    pub pattern: Option<&'a str>,
    pub hint: Option<&'a str>,
}

impl<'a> Input<'a> {
    pub fn text(name: &'a str) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn of(kind: &'a str, name: &'a str) -> Self {
        Self { kind: Some(kind), ..Self::text(name) }
    }

    pub fn required(self) -> Self {
        Self { required: true, ..self }
    }
}

impl<'a> Form<'a> {
    /// Fills the form from `fields`, or with what was typed if this form was just refused.
    pub fn new(ui: &'a Ui, name: &'static str, fields: Fields, refused: Option<&'a Refused>) -> Self {
        let refused = refused.filter(|refused| refused.form == name);
        let fields = refused.map_or(fields, |refused| refused.fields.clone());
        Self {
            ui,
            name,
            fields,
            problem: refused.map(|refused| &refused.problem),
            problem_is_shown: false.into(),
        }
    }

    pub fn was_refused(&self) -> bool {
        self.problem.is_some()
    }

    pub fn input(&self, input: Input<'_>) -> Markup {
        let (id, kind) = (format!("{}-{}", self.name, input.name), input.kind.unwrap_or("text"));
        let error = self.error_of(input.name);
        let note = (error.is_some() || input.hint.is_some()).then(|| format!("{id}-note"));
        html! {
            .field {
                label for=(id) { (input.label.map_or_else(|| self.ui.name("field", input.name), |label| self.ui.t(label))) }
                input id=(id) name=(input.name) type=(kind) value=[self.fields.get(input.name).filter(|_| kind != "password")]
                    required[input.required] pattern=[input.pattern] title=[input.pattern.and(input.hint)]
                    min=[(kind == "number").then_some(0)] autocomplete="off"
                    aria-invalid=[error.as_ref().map(|_| "true")] aria-describedby=[&note];
                @if let Some(error) = error { p.error id=[note] role="alert" { (error) } }
                @else if let Some(hint) = input.hint { p.hint id=[note] { (hint) } }
            }
        }
    }

    /// `options` are values with their labels.
    pub fn select(&self, name: &str, options: impl IntoIterator<Item = (String, String)>) -> Markup {
        let id = format!("{}-{name}", self.name);
        html! {
            .field {
                label for=(id) { (self.ui.name("field", name)) }
                select id=(id) name=(name) {
                    @for (value, label) in options {
                        option value=(value) selected[self.fields.get(name) == Some(&value)] { (label) }
                    }
                }
                @if let Some(error) = self.error_of(name) { p.error role="alert" { (error) } }
            }
        }
    }

    pub fn checkbox(&self, name: &str, hint: &str) -> Markup {
        let id = format!("{}-{name}", self.name);
        html! {
            .field.check {
                input id=(id) name=(name) type="checkbox" value="yes" checked[self.fields.get(name).is_some()]
                    aria-describedby={ (id) "-note" };
                label for=(id) { (self.ui.name("field", name)) }
                p.hint id={ (id) "-note" } { (hint) }
            }
        }
    }

    /// The values that the form was first shown with, for [`Fields::is_changed`].
    pub fn originals(&self) -> Markup {
        let shown =
            || form_urlencoded::Serializer::new("&".to_owned()).extend_pairs(self.fields.all()).finish();
        html! { input type="hidden" name=(ORIGINALS) value=(self.fields.text(ORIGINALS).unwrap_or_else(shown)); }
    }

    /// A select for a filter, with an empty option that matches everything.
    pub fn filter(&self, name: &str, options: impl IntoIterator<Item = (String, String)>) -> Markup {
        self.select(name, [(String::new(), self.ui.t("any"))].into_iter().chain(options))
    }

    /// Goes after the fields, and shows a problem that belongs to none of them.
    pub fn submit(&self, label: &str) -> Markup {
        html! {
            .submit {
                @if let Some(problem) = self.problem.filter(|_| !self.problem_is_shown.get()) {
                    p.error role="alert" { (self.ui.explain(problem)) }
                }
                button.primary { (self.ui.t(label)) }
            }
        }
    }

    fn error_of(&self, field: &str) -> Option<String> {
        let problem = self.problem.filter(|problem| problem.field() == Some(field))?;
        self.problem_is_shown.set(true);
        Some(self.ui.explain(problem))
    }
}
