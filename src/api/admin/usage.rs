use axum::Json;
use axum::extract::State;
use axum::response::Response;
use paystile_engine::{Action, GroupBy, Page, SummaryFilter, Totals, UsageId, UsageRow};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::api::ApiResult;
use crate::api::csv::{ExportQuery, Format};
use crate::api::extract::{Body, Id, PageQuery, Query, parsed};
use crate::api::staff::Staff;
use crate::api::usage::{self, UsageQuery};

pub fn routes() -> Routes {
    Routes::default()
        .add(&[Action::Read], routes!(list_usage))
        .add(&[Action::Read], routes!(export_usage))
        .add(&[Action::Read], routes!(summarise_usage))
        .add(&[Action::Read], routes!(show_usage))
        .add(&[Action::ResolveCall], routes!(resolve_call))
}

/// Search the usage log
///
/// It also takes up to 4 parameters `label.NAME`, each with the value that the label must have.
#[utoipa::path(get, path = "/v1/usage", tag = "usage", params(UsageQuery, PageQuery),
    responses((status = OK, description = "Newest first", body = Page<UsageRow>)))]
async fn list_usage(
    State(app): Shared,
    query: UsageQuery,
    page: PageQuery,
) -> ApiResult<Json<Page<UsageRow>>> {
    Ok(Json(app.engine.usage().search(query.filter(&app.engine.calendar())?, page.paging()?).await?))
}

/// Export the usage log
///
/// It takes `label.NAME` as a search does.
#[utoipa::path(get, path = "/v1/usage.csv", tag = "usage", params(UsageQuery, Format),
    responses((status = OK, description = "Every matching row", body = String, content_type = "text/csv")))]
async fn export_usage(
    State(app): Shared,
    ExportQuery(query, format): ExportQuery<UsageQuery>,
    page: PageQuery,
) -> ApiResult<Response> {
    Ok(format.apply(usage::export(app.engine.clone(), query.filter(&app.engine.calendar())?, page).await?))
}

/// Read one call
#[utoipa::path(get, path = "/v1/usage/{id}", tag = "usage", params(("id" = String, Path)),
    responses((status = OK, description = "Its row", body = UsageRow)))]
async fn show_usage(State(app): Shared, Id(id): Id<UsageId>) -> ApiResult<Json<UsageRow>> {
    Ok(Json(app.engine.usage().get(id).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct SummaryQuery {
    /// `day` (the default), `route`, `customer`, `key` or `label.NAME`.
    #[param(pattern = r"^(day|route|customer|key|label\.[A-Za-z0-9_.-]{1,64})$")]
    group_by: Option<String>,
    /// A customer's id.
    customer: Option<String>,
    /// A route's name.
    route: Option<String>,
    /// The first day: a date, or an RFC 3339 time in it.
    from: Option<String>,
    /// The last day: a date, or an RFC 3339 time that ends the period.
    to: Option<String>,
}

/// Sum up calls, errors, credits, costs and money
#[utoipa::path(get, path = "/v1/usage/summary", tag = "usage", params(SummaryQuery, PageQuery),
    responses((status = OK, description = "One item for each group", body = Page<Totals>)))]
async fn summarise_usage(
    State(app): Shared,
    Query(query): Query<SummaryQuery>,
    page: PageQuery,
) -> ApiResult<Json<Page<Totals>>> {
    let by = parsed("group_by", query.group_by.as_deref())?.unwrap_or(GroupBy::Day);
    let (from, to) = usage::days(query.from.as_deref(), query.to.as_deref(), &app.engine.calendar())?;
    let filter = SummaryFilter { customer: query.customer, route: query.route, from, to };
    Ok(Json(app.engine.usage().summary(by, filter, page.paging()?).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Resolution {
    /// True charges the call. False frees its idempotency key.
    happened: bool,
}

/// Say whether a call with an unknown outcome happened
#[utoipa::path(post, path = "/v1/usage/{id}/resolve", tag = "usage", params(("id" = String, Path)),
    request_body = Resolution, responses((status = OK, description = "Its row", body = UsageRow)))]
async fn resolve_call(
    Staff(engine): Staff,
    Id(id): Id<UsageId>,
    Body(Resolution { happened }): Body<Resolution>,
) -> ApiResult<Json<UsageRow>> {
    Ok(Json(engine.idempotency().resolve(id, happened).await?))
}
