use axum::Json;
use axum::extract::State;
use http::StatusCode;
use paystile_engine::{CustomerId, IssuedKey, Key, KeyId, NewKey, Page};
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::api::ApiResult;
use crate::api::extract::{Body, Id, PageQuery};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(issue_key, list_keys)).routes(routes!(revoke_key))
}

/// Issue a key
#[utoipa::path(post, path = "/v1/customers/{id}/keys", tag = "keys", params(("id" = String, Path)),
    request_body = Option<NewKey>, responses((status = CREATED, description = "The key, shown once", body = IssuedKey)))]
async fn issue_key(
    State(app): Shared,
    Id(customer): Id<CustomerId>,
    Body(new): Body<NewKey>,
) -> ApiResult<(StatusCode, Json<IssuedKey>)> {
    Ok((StatusCode::CREATED, Json(app.engine.issue_key(customer, new).await?)))
}

/// List a customer's keys
#[utoipa::path(get, path = "/v1/customers/{id}/keys", tag = "keys", params(("id" = String, Path), PageQuery),
    responses((status = OK, description = "Newest first", body = Page<Key>)))]
async fn list_keys(
    State(app): Shared,
    Id(customer): Id<CustomerId>,
    page: PageQuery,
) -> ApiResult<Json<Page<Key>>> {
    Ok(Json(app.engine.keys(customer, page.paging()?).await?))
}

/// Revoke a key
#[utoipa::path(delete, path = "/v1/keys/{id}", tag = "keys", params(("id" = String, Path)),
    responses((status = NO_CONTENT, description = "It no longer works")))]
async fn revoke_key(State(app): Shared, Id(id): Id<KeyId>) -> ApiResult<StatusCode> {
    app.engine.revoke_key(id).await?;
    Ok(StatusCode::NO_CONTENT)
}
