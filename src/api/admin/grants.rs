use axum::Json;
use axum::extract::State;
use http::StatusCode;
use paystile_engine::{Action, CustomerId, Grant, GrantFilter, GrantId, GrantRequest, Granted, Page};
use paystile_ledger::GrantKind;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::api::ApiResult;
use crate::api::extract::{Body, Id, PageQuery, Query, parsed};
use crate::api::staff::Staff;
use crate::api::usage::period;

pub fn routes() -> Routes {
    Routes::default()
        .add(&[Action::Grant], routes!(grant_credits))
        .add(&[Action::Read], routes!(list_grants))
        .add(&[Action::ExpireGrant], routes!(expire_grant))
}

/// Grant credits
#[utoipa::path(post, path = "/v1/customers/{id}/grants", tag = "credits", params(("id" = String, Path)),
    request_body = GrantRequest,
    responses(
        (status = CREATED, description = "The grant", body = Granted),
        (status = OK, description = "The earlier grant with this reference", body = Granted)))]
async fn grant_credits(
    Staff(engine): Staff,
    Id(customer): Id<CustomerId>,
    Body(request): Body<GrantRequest>,
) -> ApiResult<(StatusCode, Json<Granted>)> {
    let granted = engine.grants().create(customer, request).await?;
    Ok((if granted.is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(granted)))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct GrantQuery {
    /// A customer's id.
    customer: Option<String>,
    #[param(value_type = Option<GrantKind>, inline)]
    kind: Option<String>,
    /// Grants made at or after this RFC 3339 time, or from the start of this date.
    from: Option<String>,
    /// Grants made before this RFC 3339 time, or to the end of this date.
    to: Option<String>,
}

/// List grants
#[utoipa::path(get, path = "/v1/grants", tag = "credits", params(GrantQuery, PageQuery),
    responses((status = OK, description = "Newest first", body = Page<Grant>)))]
async fn list_grants(
    State(app): Shared,
    Query(query): Query<GrantQuery>,
    page: PageQuery,
) -> ApiResult<Json<Page<Grant>>> {
    let (from, to) = period(query.from.as_deref(), query.to.as_deref(), &app.engine.calendar())?;
    let filter =
        GrantFilter { kind: parsed("kind", query.kind.as_deref())?, customer: query.customer, from, to };
    Ok(Json(app.engine.grants().list(filter, page.paging()?).await?))
}

/// Expire what is left of a grant now
#[utoipa::path(delete, path = "/v1/grants/{id}", tag = "credits", params(("id" = String, Path)),
    responses((status = NO_CONTENT, description = "Nothing is left of it")))]
async fn expire_grant(Staff(engine): Staff, Id(id): Id<GrantId>) -> ApiResult<StatusCode> {
    engine.grants().expire(id, None).await?;
    Ok(StatusCode::NO_CONTENT)
}
