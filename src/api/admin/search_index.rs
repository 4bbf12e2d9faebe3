use axum::Json;
use http::StatusCode;
use paystile_engine::Action;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Routes;
use crate::api::ApiResult;
use crate::api::staff::Staff;
use crate::search;

pub fn routes() -> Routes {
    Routes::default().add(&[Action::Reindex], routes!(reindex))
}

#[derive(Serialize, ToSchema)]
struct Reindexing {
    /// How many customers are on their way to the index.
    queued: u64,
}

/// Send every customer to the search index again
#[utoipa::path(post, path = "/v1/search-index/reindex", tag = "customers",
    responses((status = ACCEPTED, description = "They are in the outbox", body = Reindexing)))]
async fn reindex(Staff(engine): Staff) -> ApiResult<(StatusCode, Json<Reindexing>)> {
    Ok((StatusCode::ACCEPTED, Json(Reindexing { queued: search::reindex(engine).await? })))
}
