use axum::Json;
use http::StatusCode;
use paystile_engine::{Action, ChargeRequest, Charged, CustomerId, UsageRow};
use utoipa_axum::routes;

use super::Routes;
use crate::api::ApiResult;
use crate::api::extract::{Body, Id};
use crate::api::staff::Staff;

pub fn routes() -> Routes {
    Routes::default().add(&[Action::Charge], routes!(charge_credits))
}

/// Charge for work that is measured later
#[utoipa::path(post, path = "/v1/customers/{id}/charges", tag = "credits", params(("id" = String, Path)),
    request_body = ChargeRequest,
    responses(
        (status = CREATED, description = "Its usage row", body = UsageRow),
        (status = OK, description = "The row of the earlier charge with this reference", body = UsageRow)))]
async fn charge_credits(
    Staff(engine): Staff,
    Id(customer): Id<CustomerId>,
    Body(request): Body<ChargeRequest>,
) -> ApiResult<(StatusCode, Json<UsageRow>)> {
    let Charged { row, is_new } = engine.charges().create(customer, request).await?;
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(row)))
}
