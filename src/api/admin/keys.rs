use axum::Json;
use axum::extract::State;
use http::StatusCode;
use paystile_engine::{Action, CustomerId, IssuedKey, Key, KeyChange, KeyId, NewKey, Page, Problem};
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;
use utoipa::openapi::schema::{ObjectBuilder, SchemaType, Type};
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::api::ApiResult;
use crate::api::extract::{Body, Id, PageQuery, Query, Unfiltered};
use crate::api::staff::Staff;
use crate::config::parse_duration;

pub fn routes() -> Routes {
    Routes::default()
        .add(&[Action::CreateKey], routes!(issue_key))
        .add(&[Action::Read], routes!(list_keys))
        .add(&[Action::ChangeKey], routes!(change_key))
        .add(&[Action::RevokeKey], routes!(revoke_key))
        .add(&[Action::RotateKey], routes!(rotate_key))
}

/// Issue a key, or adopt an existing one
#[utoipa::path(post, path = "/v1/customers/{id}/keys", tag = "keys", params(("id" = String, Path)),
    request_body = Option<NewKey>, responses((status = CREATED, description = "The key, shown once", body = IssuedKey)))]
async fn issue_key(
    Staff(engine): Staff,
    Id(customer): Id<CustomerId>,
    Body(new): Body<NewKey>,
) -> ApiResult<(StatusCode, Json<IssuedKey>)> {
    Ok((StatusCode::CREATED, Json(engine.keys().issue(customer, new).await?)))
}

/// List a customer's keys
#[utoipa::path(get, path = "/v1/customers/{id}/keys", tag = "keys", params(("id" = String, Path), PageQuery),
    responses((status = OK, description = "Newest first", body = Page<Key>)))]
async fn list_keys(
    State(app): Shared,
    Id(customer): Id<CustomerId>,
    _: Query<Unfiltered>,
    page: PageQuery,
) -> ApiResult<Json<Page<Key>>> {
    Ok(Json(app.engine.keys().list(customer, page.paging()?).await?))
}

/// Change a key's name or limits
#[utoipa::path(patch, path = "/v1/keys/{id}", tag = "keys", params(("id" = String, Path)),
    request_body = Option<KeyChange>, responses((status = OK, description = "The key", body = Key)))]
async fn change_key(
    Staff(engine): Staff,
    Id(id): Id<KeyId>,
    Body(change): Body<KeyChange>,
) -> ApiResult<Json<Key>> {
    Ok(Json(engine.keys().change(id, change).await?))
}

/// Revoke a key
#[utoipa::path(delete, path = "/v1/keys/{id}", tag = "keys", params(("id" = String, Path)),
    responses((status = NO_CONTENT, description = "It no longer works")))]
async fn revoke_key(Staff(engine): Staff, Id(id): Id<KeyId>) -> ApiResult<StatusCode> {
    engine.keys().revoke(id).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Rotation {
    #[serde(default)]
    #[schema(schema_with = grace_schema)]
    grace: Value,
}

fn grace_schema() -> ObjectBuilder {
    ObjectBuilder::new()
        .schema_type(SchemaType::from_iter([Type::String, Type::Integer, Type::Null]))
        .minimum(Some(0))
        .description(Some("How long the old key goes on working: text such as `1h`, or seconds. By default it stops at once."))
}

/// Replace a key with one that shares its limits and spend
#[utoipa::path(post, path = "/v1/keys/{id}/rotate", tag = "keys", params(("id" = String, Path)),
    request_body = Option<Rotation>, responses((status = CREATED, description = "The new key, shown once", body = IssuedKey)))]
async fn rotate_key(
    Staff(engine): Staff,
    Id(id): Id<KeyId>,
    Body(Rotation { grace }): Body<Rotation>,
) -> ApiResult<(StatusCode, Json<IssuedKey>)> {
    let grace = match grace {
        Value::Null => Some(std::time::Duration::ZERO),
        Value::String(text) => parse_duration(&text),
        other => other.as_u64().and_then(|seconds| parse_duration(&format!("{seconds}s"))),
    };
    let grace = grace.ok_or_else(|| {
        Problem::invalid("grace", r#"must be a duration such as "1h", or whole seconds, up to ten years"#)
    })?;
    Ok((StatusCode::CREATED, Json(engine.keys().rotate(id, grace).await?)))
}
