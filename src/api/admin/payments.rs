use axum::Json;
use axum::extract::State;
use paystile_engine::{Action, Assignment, Page, Payment, PaymentFilter, PaymentId, PaymentStatus};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::api::ApiResult;
use crate::api::extract::{Body, Id, PageQuery, Query, parsed};
use crate::api::staff::Staff;

pub fn routes() -> Routes {
    Routes::default()
        .add(&[Action::Read], routes!(list_payments))
        .add(&[Action::AssignPayment], routes!(assign_payment))
        .add(&[Action::DismissPayment], routes!(dismiss_payment))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct PaymentQuery {
    /// A customer's id.
    customer: Option<String>,
    #[param(value_type = Option<PaymentStatus>, inline)]
    status: Option<String>,
    /// Whether it is unmatched or has an `attention`.
    #[param(value_type = Option<bool>)]
    needs_attention: Option<String>,
}

/// List Stripe payments
#[utoipa::path(get, path = "/v1/payments", tag = "payments", params(PaymentQuery, PageQuery),
    responses((status = OK, description = "Newest first", body = Page<Payment>)))]
async fn list_payments(
    State(app): Shared,
    Query(query): Query<PaymentQuery>,
    page: PageQuery,
) -> ApiResult<Json<Page<Payment>>> {
    let filter = PaymentFilter {
        status: parsed("status", query.status.as_deref())?,
        needs_attention: parsed("needs_attention", query.needs_attention.as_deref())?,
        customer: query.customer,
    };
    Ok(Json(app.engine.payments().list(filter, page.paging()?).await?))
}

/// Grant an unmatched payment to a customer
#[utoipa::path(post, path = "/v1/payments/{id}/assign", tag = "payments", params(("id" = String, Path)),
    request_body = Assignment, responses((status = OK, description = "The payment", body = Payment)))]
async fn assign_payment(
    Staff(engine): Staff,
    Id(id): Id<PaymentId>,
    Body(assignment): Body<Assignment>,
) -> ApiResult<Json<Payment>> {
    Ok(Json(engine.payments().assign(id, assignment).await?))
}

/// Set an unmatched payment aside, or clear a payment's `attention`
#[utoipa::path(post, path = "/v1/payments/{id}/dismiss", tag = "payments", params(("id" = String, Path)),
    responses((status = OK, description = "The payment", body = Payment)))]
async fn dismiss_payment(Staff(engine): Staff, Id(id): Id<PaymentId>) -> ApiResult<Json<Payment>> {
    Ok(Json(engine.payments().dismiss(id).await?))
}
