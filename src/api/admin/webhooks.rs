use axum::Json;
use axum::extract::State;
use http::StatusCode;
use paystile_engine::{Action, Delivery, DeliveryFilter, DeliveryId, DeliveryStatus, Page};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::api::ApiResult;
use crate::api::extract::{Id, PageQuery, Query, parsed};
use crate::api::staff::Staff;

pub fn routes() -> Routes {
    Routes::default()
        .add(&[Action::Read], routes!(list_deliveries))
        .add(&[Action::Resend], routes!(resend_delivery))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct DeliveryQuery {
    #[param(value_type = Option<DeliveryStatus>, inline)]
    status: Option<String>,
    /// `webhook:` and the webhook's name.
    destination: Option<String>,
}

/// List the events that webhooks have not yet accepted
#[utoipa::path(get, path = "/v1/webhook-deliveries", tag = "webhooks", params(DeliveryQuery, PageQuery),
    responses((status = OK, description = "Newest first", body = Page<Delivery>)))]
async fn list_deliveries(
    State(app): Shared,
    Query(query): Query<DeliveryQuery>,
    page: PageQuery,
) -> ApiResult<Json<Page<Delivery>>> {
    let filter =
        DeliveryFilter { status: parsed("status", query.status.as_deref())?, destination: query.destination };
    Ok(Json(app.engine.outbox().list(filter, page.paging()?).await?))
}

/// Send an event again now
#[utoipa::path(post, path = "/v1/webhook-deliveries/{id}/resend", tag = "webhooks", params(("id" = String, Path)),
    responses((status = ACCEPTED, description = "The delivery, now due", body = Delivery)))]
async fn resend_delivery(
    Staff(engine): Staff,
    Id(id): Id<DeliveryId>,
) -> ApiResult<(StatusCode, Json<Delivery>)> {
    Ok((StatusCode::ACCEPTED, Json(engine.outbox().resend(id).await?)))
}
