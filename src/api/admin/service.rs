//! Health and metrics.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::extract::State;
use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;
use paystile_engine::{Action, Code, Problem};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::api::ApiResult;
use crate::app::App;

pub fn open_routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new().routes(routes!(health)).routes(routes!(readiness))
}

pub fn guarded_routes() -> Routes {
    Routes::default().add(&[Action::ReadMetrics], routes!(metrics))
}

/// Whether the process and its background tasks are alive
#[utoipa::path(get, path = "/healthz", tag = "service", responses((status = OK, description = "It is", body = String)))]
async fn health(State(app): Shared) -> ApiResult<&'static str> {
    let Some(task) = app.engine.dead_task() else { return Ok("ok\n") };
    Err(Problem::new(Code::StoreUnavailable, format!("The task {task:?} has died. Restart this node."))
        .into())
}

/// Whether to send calls to this node
#[utoipa::path(get, path = "/readyz", tag = "service", responses((status = OK, description = "Yes", body = String)))]
async fn readiness(State(app): Shared) -> ApiResult<&'static str> {
    if app.is_stopping.load(Ordering::Relaxed) {
        Err(Problem::new(Code::StoreUnavailable, "This node is shutting down. Use another.").into())
    } else if app.engine.is_ready().await {
        Ok("ok\n")
    } else {
        Err(Problem::store_unavailable().into())
    }
}

/// Metrics
#[utoipa::path(get, path = "/metrics", tag = "service",
    responses((status = OK, description = "Prometheus text", body = String)))]
async fn metrics(State(app): Shared) -> impl IntoResponse {
    let snapshot = app.snapshot.load();
    let upstreams = snapshot.upstreams.iter().map(|one| (&*one.config.name, &one.breaker, &one.bulkhead));
    ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], crate::metrics::render(&app.metrics, &app.engine, upstreams))
}
