//! The pages: the operator's console, the customers' portal and the invite page. They call the same engine
//! functions as the JSON APIs, and hold no rule of their own.

mod call;
mod chart;
pub mod console;
mod cookie;
mod customer_choice;
mod download;
mod fields;
mod flash;
mod form;
mod grants;
mod guard;
mod guesses;
mod keys;
mod language;
mod layout;
mod links;
mod local_time;
mod money;
pub mod portal;
mod reply;
mod return_to;
mod submission;
mod usage;
mod users;
mod widgets;

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::{FromRequestParts, State};
use axum::response::{IntoResponse, Response};
use fields::Fields;
use flash::Flash;
use http::request::Parts;
use money::Worth;
use paystile_engine::{Action, Language, Operator, Problem, Visitor};
use paystile_ledger::{Calendar, Currency};
use reply::{Done, done};

use crate::app::{App, ConfigSnapshot};

type Shared = State<Arc<App>>;
type PageResult = Result<Response, Failed>;
/// What a form's handler returns. `submission` takes the reader to a page that shows it.
type FormResult = Result<Done, Failed>;

/// What every page knows of its request.
#[derive(Clone)]
pub struct Ui {
    language: Language,
    path: String,
    /// The query's fields, without `lang`.
    query: Fields,
    is_get: bool,
    /// Whether cookies may be marked `Secure`.
    is_https: bool,
    snapshot: Arc<ConfigSnapshot>,
    /// Who is signed in to the console.
    operator: Option<Operator>,
    /// Who is signed in to the portal.
    visitor: Option<Arc<Visitor>>,
    /// What came of the form that the reader has just sent.
    flash: Option<Arc<Flash>>,
    waiting: Option<Waiting>,
    calendar: Calendar,
    /// The name of the books' time zone today.
    zone: String,
    currency: Option<Currency>,
    worth: Option<Worth>,
}

/// How many things are listed under Needs attention.
#[derive(Clone, Copy)]
struct Waiting(u64);

impl FromRequestParts<Arc<App>> for Ui {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Infallible> {
        let mut query = Fields::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let chosen = query.take("lang");
        let says_https =
            |name| parts.headers.get(name).is_some_and(|value| value.as_bytes().starts_with(b"https"));
        let snapshot = app.snapshot.load_full();
        let is_public_https =
            parts.uri.path().starts_with(portal::HOME) && snapshot.public_url.starts_with("https");
        let (books, calendar) = (&snapshot.config.books, app.engine.calendar());
        Ok(Self {
            language: language::choose(chosen.as_deref(), &parts.headers),
            path: parts.uri.path().to_owned(),
            query,
            is_get: parts.method.is_safe(),
            is_https: says_https("origin") || says_https("x-forwarded-proto") || is_public_https,
            operator: parts.extensions.get().cloned(),
            visitor: parts.extensions.get().cloned(),
            flash: parts.extensions.get().cloned(),
            waiting: parts.extensions.get().copied(),
            snapshot: Arc::clone(&snapshot),
            zone: calendar.zone_at(app.engine.now()).iana_name().unwrap_or("UTC").to_owned(),
            calendar,
            currency: books.currency,
            worth: books.currency.zip(books.credit_value).map(|(currency, value)| Worth { currency, value }),
        })
    }
}

impl Ui {
    /// The page's own address.
    fn here(&self) -> String {
        self.query.link(&self.path, &[])
    }

    /// Who is signed in: an operator, or a customer.
    fn account(&self) -> Option<String> {
        let customer = || self.visitor.as_ref().map(|visitor| visitor.customer.id.to_string());
        self.operator.as_ref().map(|operator| operator.id.to_string()).or_else(customer)
    }

    /// Gives `None` for a filter that is wrong, and marks it in the form of this name.
    fn filtered<T>(&mut self, form: &str, found: Result<T, Problem>) -> Result<Option<T>, Problem> {
        match found {
            Err(problem) if problem.field().is_some() => {
                self.flash = Some(Flash::of_refusal(form, self.query.clone(), &problem));
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// Whether to offer an action to the operator. Its route makes the check that counts.
    fn may(&self, action: Action) -> bool {
        self.operator.as_ref().is_some_and(|operator| operator.role.may(action))
    }

    /// The same for what a customer's owner may do too.
    fn may_as_owner(&self, action: Action) -> bool {
        self.may(action) || self.visitor.as_ref().is_some_and(|visitor| visitor.is_owner())
    }
}

/// A problem that `guard` shows as a page.
pub struct Failed(Problem);

impl From<Problem> for Failed {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl IntoResponse for Failed {
    fn into_response(self) -> Response {
        (self.0.code().status(), axum::Extension(self.0), ()).into_response()
    }
}
