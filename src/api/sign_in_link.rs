//! One-time links that sign a customer in to the portal.

use paystile_engine::{CustomerId, Problem, SignInSecret};
use paystile_ledger::Moment;
use serde::Serialize;
use utoipa::ToSchema;

use crate::app::App;

pub const PATH: &str = "/_paystile/sign-in";

#[derive(Serialize, ToSchema)]
pub struct SignInLink {
    /// It works once.
    pub url: String,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Moment,
}

pub async fn sign_in_link(app: &App, customer: CustomerId) -> Result<SignInLink, Problem> {
    let SignInSecret { secret, expires_at } = app.engine.people().make_sign_in_link(customer).await?;
    Ok(SignInLink { url: format!("{}{PATH}?ticket={secret}", app.snapshot.load().public_url), expires_at })
}
