use axum::Json;
use axum::extract::State;
use paystile_engine::{Action, Engine, Page, Problem};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::api::ApiResult;
use crate::api::extract::{Body, Id, Query, Unfiltered};
use crate::api::staff::Staff;
use crate::app::App;
use crate::upstream::Upstream;

pub fn routes() -> Routes {
    Routes::default()
        .add(&[Action::Read], routes!(list_upstreams))
        .add(&[Action::SwitchBreaker], routes!(switch_breaker))
}

/// An upstream as this node sees it.
#[derive(Serialize, ToSchema)]
pub struct UpstreamStatus {
    pub name: String,
    pub breaker: BreakerStatus,
    pub in_flight: usize,
    /// Calls that wait for a slot in the bulkhead.
    pub waiting: usize,
    pub max_concurrent_calls: usize,
    pub servers: Vec<ServerStatus>,
}

#[derive(Serialize, ToSchema)]
pub struct ServerStatus {
    /// Without its path, which may hold a secret.
    pub url: String,
    pub healthy: bool,
    pub in_flight: usize,
}

#[derive(Serialize, ToSchema)]
pub struct BreakerStatus {
    /// `closed`, `open`, `half_open` or `forced_open`.
    pub state: &'static str,
    /// In percent. Null until the window has its minimum number of calls.
    pub failure_rate: Option<f32>,
}

#[derive(Clone, Copy, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SwitchPosition {
    Closed,
    ForcedOpen,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct BreakerSwitch {
    state: SwitchPosition,
}

fn status(upstream: &Upstream) -> UpstreamStatus {
    UpstreamStatus {
        name: upstream.config.name.clone(),
        breaker: BreakerStatus {
            state: upstream.breaker.state().as_str(),
            failure_rate: upstream.breaker.failure_rate(),
        },
        in_flight: upstream.bulkhead.in_flight(),
        waiting: upstream.bulkhead.waiting(),
        max_concurrent_calls: upstream.config.protection.bulkhead.max_concurrent_calls,
        servers: Vec::from_iter(upstream.servers.all().iter().map(|server| ServerStatus {
            url: server.config.origin(),
            healthy: server.is_healthy(),
            in_flight: server.in_flight(),
        })),
    }
}

pub fn statuses(app: &App) -> Vec<UpstreamStatus> {
    app.snapshot.load().upstreams.iter().map(status).collect()
}

pub async fn switch(
    app: &App,
    engine: &Engine,
    name: &str,
    position: SwitchPosition,
) -> Result<UpstreamStatus, Problem> {
    let snapshot = app.snapshot.load_full();
    let upstream = snapshot.upstreams.iter().find(|upstream| upstream.config.name == name);
    let upstream = upstream.ok_or_else(|| Problem::not_found("upstream"))?;
    let details =
        json!({"id": name, "old": {"state": upstream.breaker.state().as_str()}, "new": {"state": position}});
    engine.audit().record(Action::SwitchBreaker, details).await?;
    match position {
        SwitchPosition::Closed => upstream.breaker.close(),
        SwitchPosition::ForcedOpen => upstream.breaker.force_open(),
    }
    Ok(status(upstream))
}

/// List this node's upstreams
#[utoipa::path(get, path = "/v1/upstreams", tag = "upstreams",
    responses((status = OK, description = "In the config's order", body = Page<UpstreamStatus>)))]
async fn list_upstreams(State(app): Shared, _: Query<Unfiltered>) -> Json<Page<UpstreamStatus>> {
    Json(Page { items: statuses(&app), next_cursor: None })
}

/// Force this node's breaker open, or close it
#[utoipa::path(post, path = "/v1/upstreams/{name}/breaker", tag = "upstreams", params(("name" = String, Path)),
    request_body = BreakerSwitch, responses((status = OK, description = "The upstream", body = UpstreamStatus)))]
async fn switch_breaker(
    State(app): Shared,
    Staff(engine): Staff,
    Id(name): Id<String>,
    Body(BreakerSwitch { state }): Body<BreakerSwitch>,
) -> ApiResult<Json<UpstreamStatus>> {
    Ok(Json(switch(&app, &engine, &name, state).await?))
}
