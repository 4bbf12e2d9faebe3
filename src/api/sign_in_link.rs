//! One-time links that sign a customer in to the portal.

use paystile_engine::{CustomerId, Engine, Problem, SignInSecret};
use paystile_ledger::Moment;
use serde::Serialize;
use utoipa::ToSchema;

use crate::app::App;
use crate::mail::SIGN_IN_PATH;

#[derive(Serialize, ToSchema)]
pub struct SignInLink {
    /// It works once.
    pub url: String,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Moment,
}

pub async fn sign_in_link(app: &App, engine: &Engine, customer: CustomerId) -> Result<SignInLink, Problem> {
    let SignInSecret { secret, expires_at } = engine.people().make_sign_in_link(customer).await?;
    Ok(SignInLink {
        url: format!("{}{SIGN_IN_PATH}?ticket={secret}", app.snapshot.load().public_url),
        expires_at,
    })
}
