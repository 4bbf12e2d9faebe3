use axum::Json;
use axum::extract::State;
use http::StatusCode;
use paystile_engine::{Action, CustomerId, Page, Repaid, RepaymentRecord, RepaymentRequest};
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::api::ApiResult;
use crate::api::extract::{Body, Id, PageQuery, Query, Unfiltered};
use crate::api::staff::Staff;

pub fn routes() -> Routes {
    Routes::default().add(&[Action::Repay], routes!(repay)).add(&[Action::Read], routes!(list_repayments))
}

/// Lower what a customer owes
#[utoipa::path(post, path = "/v1/customers/{id}/repayments", tag = "credits", params(("id" = String, Path)),
    request_body = RepaymentRequest,
    responses(
        (status = CREATED, description = "The repayment", body = Repaid),
        (status = OK, description = "The earlier repayment with this reference", body = Repaid)))]
async fn repay(
    Staff(engine): Staff,
    Id(customer): Id<CustomerId>,
    Body(request): Body<RepaymentRequest>,
) -> ApiResult<(StatusCode, Json<Repaid>)> {
    let repaid = engine.repayments().create(customer, request).await?;
    Ok((if repaid.is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(repaid)))
}

/// List a customer's repayments
#[utoipa::path(get, path = "/v1/customers/{id}/repayments", tag = "credits", params(("id" = String, Path), PageQuery),
    responses((status = OK, description = "Newest first", body = Page<RepaymentRecord>)))]
async fn list_repayments(
    State(app): Shared,
    Id(customer): Id<CustomerId>,
    _: Query<Unfiltered>,
    page: PageQuery,
) -> ApiResult<Json<Page<RepaymentRecord>>> {
    Ok(Json(app.engine.repayments().list(customer, page.paging()?).await?))
}
