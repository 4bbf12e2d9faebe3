//! What came of a form, in words that either language can be made from.

use axum::Extension;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use http::header::SET_COOKIE;
use paystile_engine::{Code, Problem};
use serde::{Deserialize, Serialize};

use super::FormResult;
use super::fields::Fields;

/// A message's id, with its arguments.
#[derive(Clone, Serialize, Deserialize)]
pub struct Phrase {
    pub id: String,
    pub arguments: Vec<(String, String)>,
}

impl Phrase {
    pub fn new(id: impl Into<String>, arguments: &[(&str, &str)]) -> Self {
        let arguments = arguments.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()));
        Self { id: id.into(), arguments: arguments.collect() }
    }

    /// The question before an action on the thing of this name.
    pub fn confirming(action: &str, name: &str) -> Self {
        Self::new(format!("{action}-confirm"), &[("name", name)])
    }
}

/// A new key, token or link.
#[derive(Clone, Serialize, Deserialize)]
pub struct Secret {
    /// A message's id.
    pub label: String,
    pub value: String,
}

/// What a page needs of a [`Problem`].
#[derive(Clone, Serialize, Deserialize)]
pub struct Cause {
    pub code: Code,
    pub field: Option<String>,
    pub reason: Option<String>,
    pub detail: String,
}

impl From<&Problem> for Cause {
    fn from(problem: &Problem) -> Self {
        let [field, reason] = [problem.field(), problem.reason()].map(|text| text.map(str::to_owned));
        Self { code: problem.code(), field, reason, detail: problem.to_string() }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Refusal {
    /// The form's name.
    pub form: String,
    pub fields: Fields,
    pub cause: Cause,
    /// False for a filter, and for a link that was only opened.
    pub was_posted: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Content {
    Notice(Phrase, Option<Secret>),
    Refusal(Refusal),
    /// The form waits for a confirmation that no script has asked for.
    Question {
        question: Phrase,
        form: String,
        action: String,
        fields: Fields,
    },
}

/// Where a form leads, and what that page says of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Done {
    pub to: String,
    pub content: Option<Content>,
    /// Values of `Set-Cookie`.
    pub cookies: Vec<String>,
}

/// The page at `to` will show the message `done-{what}`.
pub fn done(to: impl Into<String>, what: &str, arguments: &[(&str, &str)]) -> FormResult {
    Ok(Done::at(to).with(Content::Notice(Phrase::new(format!("done-{what}"), arguments), None)))
}

impl Done {
    pub fn at(to: impl Into<String>) -> Self {
        Self { to: to.into(), content: None, cookies: Vec::new() }
    }

    pub fn with(self, content: Content) -> Self {
        Self { content: Some(content), ..self }
    }

    /// Adds a secret to the notice.
    pub fn showing(mut self, label: &str, value: String) -> Self {
        if let Some(Content::Notice(_, secret)) = &mut self.content {
            *secret = Some(Secret { label: label.to_owned(), value });
        }
        self
    }

    pub fn setting(mut self, cookies: impl IntoIterator<Item = String>) -> Self {
        self.cookies.extend(cookies);
        self
    }

    pub fn cookie_headers(&self) -> AppendHeaders<Vec<(http::HeaderName, String)>> {
        AppendHeaders(self.cookies.iter().map(|cookie| (SET_COOKIE, cookie.clone())).collect())
    }
}

impl IntoResponse for Done {
    fn into_response(self) -> Response {
        (self.cookie_headers(), Extension(self.clone()), Redirect::to(&self.to)).into_response()
    }
}
