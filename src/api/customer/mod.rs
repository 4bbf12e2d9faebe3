//! The customer API at `/_paystile/v1`. It is free, and works even with no credits left.

mod description;

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{FromRequestParts, State};
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use description::Description;
use http::request::Parts;
use paystile_engine::{
    Caller, Customer, CustomerId, Engine, Page, Problem, Subscription, UsageFilter, UsageId, UsageRow,
};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::api::csv::{ExportQuery, Format};
use crate::api::extract::{Id, PageQuery};
use crate::api::prices::{Price, price_list};
use crate::api::usage::{self, UsageQuery};
use crate::api::{ApiError, ApiResult};
use crate::app::App;
use crate::payments::{self, BuyLink};

pub fn routes() -> Router<Arc<App>> {
    let (router, description) = OpenApiRouter::new()
        .routes(routes!(account))
        .routes(routes!(prices))
        .routes(routes!(list_usage))
        .routes(routes!(export_usage))
        .routes(routes!(show_usage))
        .split_for_parts();
    let description = Arc::new(Description::of(description));
    let describe = async move |State(app): State<Arc<App>>| {
        Json(description.with_key_in(&app.snapshot.load().config.server.key_headers))
    };
    router.route("/_paystile/openapi.json", get(describe))
}

/// The holder of the request's key, and the engine under that customer's quotas.
struct KeyOwner(Caller, Engine);

impl FromRequestParts<Arc<App>> for KeyOwner {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, ApiError> {
        let caller = app
            .engine
            .calls()
            .authenticate_headers(
                &app.snapshot.load_full().config.server.key_headers,
                &parts.headers,
                Instant::now(),
                |_| true,
            )
            .await?;
        caller.require_active()?;
        let engine = app.engine.for_customer(caller.customer_id())?;
        Ok(Self(caller, engine))
    }
}

fn own_usage(engine: &Engine, customer: CustomerId, query: UsageQuery) -> Result<UsageFilter, Problem> {
    let own = customer.to_string();
    // Asking for another customer matches nothing, like any unknown id.
    let customer =
        if query.customer.as_ref().is_none_or(|asked| *asked == own) { own } else { String::new() };
    Ok(UsageFilter { customer: Some(customer), ..query.filter(&engine.calendar())? })
}

pub async fn own_row(engine: &Engine, customer: CustomerId, id: UsageId) -> Result<UsageRow, Problem> {
    let row = engine.usage().get(id).await?;
    if row.customer_id == customer { Ok(row) } else { Err(Problem::not_found("call")) }
}

#[derive(Serialize, ToSchema)]
struct Account {
    #[serde(flatten)]
    customer: Customer,
    plan_title: Option<String>,
    buy_links: Vec<BuyLink>,
    subscription: Option<Subscription>,
    /// Where to manage the subscription.
    portal_url: Option<String>,
}

/// Read your account
#[utoipa::path(get, path = "/_paystile/v1/account", tag = "account",
    responses((status = OK, description = "The holder of the key", body = Account)))]
async fn account(
    State(app): State<Arc<App>>,
    KeyOwner(caller, engine): KeyOwner,
) -> ApiResult<Json<Account>> {
    let customer = engine.customers().get(caller.customer_id()).await?;
    let plan_title = app.snapshot.load().config.plans.get(&customer.plan).map(|plan| plan.title.clone());
    let buy_links = payments::buy_links(&app.snapshot.load().config, customer.id);
    let portal_url = payments::portal_url(&app.snapshot.load().config);
    let subscription = match customer.base_plan {
        Some(_) => engine.payments().live_subscription(customer.id).await?,
        None => None,
    };
    Ok(Json(Account { customer, plan_title, buy_links, subscription, portal_url }))
}

/// List the routes of your plan, at your prices
#[utoipa::path(get, path = "/_paystile/v1/prices", tag = "account",
    responses((status = OK, description = "All on one page", body = Page<Price>)))]
async fn prices(State(app): State<Arc<App>>, KeyOwner(caller, _): KeyOwner) -> ApiResult<Json<Page<Price>>> {
    let snapshot = app.snapshot.load();
    app.require_plan(&snapshot, caller.plan())?;
    Ok(Json(Page {
        items: price_list(&snapshot.config, caller.plan(), |route| caller.contract(route)),
        next_cursor: None,
    }))
}

/// Search your calls
///
/// It also takes up to 4 parameters `label.NAME`, each with the value that the label must have.
#[utoipa::path(get, path = "/_paystile/v1/usage", tag = "usage", params(UsageQuery, PageQuery),
    responses((status = OK, description = "Newest first", body = Page<UsageRow>)))]
async fn list_usage(
    KeyOwner(caller, engine): KeyOwner,
    query: UsageQuery,
    page: PageQuery,
) -> ApiResult<Json<Page<UsageRow>>> {
    Ok(Json(engine.usage().search(own_usage(&engine, caller.customer_id(), query)?, page.paging()?).await?))
}

/// Export your calls
///
/// It takes `label.NAME` as a search does.
#[utoipa::path(get, path = "/_paystile/v1/usage.csv", tag = "usage", params(UsageQuery, Format),
    responses((status = OK, description = "Every matching row", body = String, content_type = "text/csv")))]
async fn export_usage(
    KeyOwner(caller, engine): KeyOwner,
    ExportQuery(query, format): ExportQuery<UsageQuery>,
    page: PageQuery,
) -> ApiResult<Response> {
    let filter = own_usage(&engine, caller.customer_id(), query)?;
    Ok(format.apply(usage::export(engine, filter, page).await?))
}

/// Read one of your calls
#[utoipa::path(get, path = "/_paystile/v1/usage/{id}", tag = "usage",
    params(("id" = String, Path, description = "The `X-Transaction-Id` of its receipt")),
    responses((status = OK, description = "Its row", body = UsageRow)))]
async fn show_usage(KeyOwner(caller, engine): KeyOwner, Id(id): Id<UsageId>) -> ApiResult<Json<UsageRow>> {
    Ok(Json(own_row(&engine, caller.customer_id(), id).await?))
}
