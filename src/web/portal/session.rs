//! The portal's session and its cookie.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{FromRequestParts, State};
use axum::response::Redirect;
use http::HeaderMap;
use http::request::Parts;
use paystile_engine::{Engine, Problem, SignInSecret, Visitor};

use super::HOME;
use crate::app::App;
use crate::web::cookie::{self, Cookie};
use crate::web::{Done, FormResult, Shared, Ui};

const COOKIE: Cookie<'_> = Cookie { name: "paystile_portal", path: HOME };

/// The visitor, and the engine with their rights and under their customer's quotas.
#[derive(Clone)]
pub struct SignedIn(pub Arc<Visitor>, pub Engine);

impl SignedIn {
    pub async fn find(app: &App, headers: &HeaderMap) -> Result<Option<Self>, Problem> {
        let Some(secret) = cookie::get(headers, COOKIE.name) else { return Ok(None) };
        let Some(session) = app.engine.for_anonymous().people().find_session(secret).await? else {
            return Ok(None);
        };
        let engine = app.engine.for_customer(session.customer)?;
        let visitor = engine.people().visitor(session).await?.map(Arc::new);
        Ok(visitor.map(|visitor| Self(Arc::clone(&visitor), engine.for_visitor(visitor))))
    }
}

impl<S: Sync> FromRequestParts<S> for SignedIn {
    type Rejection = Redirect;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Redirect> {
        parts.extensions.remove().ok_or_else(|| Redirect::to(HOME))
    }
}

pub async fn of_key(app: &App, key: &str) -> Result<SignInSecret, Problem> {
    let caller = app.engine.calls().authenticate(key.as_bytes(), Instant::now(), |_| false).await?;
    app.engine.people().sign_in_by_key(&caller).await
}

pub fn cookie(app: &App, ui: &Ui, session: &SignInSecret) -> String {
    COOKIE.header(ui, &session.secret, session.expires_at.since(app.engine.now()))
}

pub async fn sign_out(State(app): Shared, ui: Ui, headers: HeaderMap) -> FormResult {
    if let Some(secret) = cookie::get(&headers, COOKIE.name) {
        app.engine.for_anonymous().people().sign_out(secret).await?;
    }
    Ok(Done::at(HOME).setting([COOKIE.removal(&ui)]))
}
