use axum::Json;
use axum::extract::State;
use http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::api::ApiResult;
use crate::search;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(reindex))
}

#[derive(Serialize, ToSchema)]
struct Reindexing {
    /// How many customers are on their way to the index.
    queued: u64,
}

/// Send every customer to the search index again
#[utoipa::path(post, path = "/v1/search-index/reindex", tag = "customers",
    responses((status = ACCEPTED, description = "They are in the outbox", body = Reindexing)))]
async fn reindex(State(app): Shared) -> ApiResult<(StatusCode, Json<Reindexing>)> {
    Ok((StatusCode::ACCEPTED, Json(Reindexing { queued: search::reindex(app.engine.clone()).await? })))
}
