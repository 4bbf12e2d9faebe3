use axum::Json;
use http::StatusCode;
use paystile_engine::{Action, DeliveryId, DeliveryStatus, MailDelivery, Page};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::Routes;
use crate::api::ApiResult;
use crate::api::extract::{Id, PageQuery, Query, parsed};
use crate::api::staff::Staff;

pub fn routes() -> Routes {
    Routes::default().add(&[Action::Read], routes!(list_mail)).add(&[Action::Resend], routes!(resend_mail))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct MailQuery {
    #[param(value_type = Option<DeliveryStatus>, inline)]
    status: Option<String>,
}

/// List the mail that has not been sent
#[utoipa::path(get, path = "/v1/mail-deliveries", tag = "mail", params(MailQuery, PageQuery),
    responses((status = OK, description = "Newest first", body = Page<MailDelivery>)))]
async fn list_mail(
    Staff(engine): Staff,
    Query(query): Query<MailQuery>,
    page: PageQuery,
) -> ApiResult<Json<Page<MailDelivery>>> {
    Ok(Json(engine.mail().list(parsed("status", query.status.as_deref())?, page.paging()?).await?))
}

/// Try to send a mail again now
#[utoipa::path(post, path = "/v1/mail-deliveries/{id}/resend", tag = "mail", params(("id" = String, Path)),
    responses((status = ACCEPTED, description = "The delivery, now due", body = MailDelivery)))]
async fn resend_mail(
    Staff(engine): Staff,
    Id(id): Id<DeliveryId>,
) -> ApiResult<(StatusCode, Json<MailDelivery>)> {
    Ok((StatusCode::ACCEPTED, Json(engine.mail().resend(id).await?)))
}
