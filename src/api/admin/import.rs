use std::convert::Infallible;

use axum::Json;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::{FutureExt, stream};
use http::HeaderMap;
use http::header::{ACCEPT, CONTENT_TYPE};
use paystile_engine::{Action, Import, Imported, Problem};
use serde_json::json;
use tokio::sync::watch;
use utoipa_axum::routes;

use super::Routes;
use crate::api::ApiResult;
use crate::api::extract::{parse_json, read_body};
use crate::api::staff::Staff;

pub const LARGEST_IMPORT: usize = 64 << 20;
const JSON_LINES: &str = "application/x-ndjson";

pub fn routes() -> Routes {
    Routes::default().add(&[Action::ImportCustomers], routes!(import_customers))
}

/// Add many customers and their keys, all or none
///
/// The body is at most 64 MiB. With `Accept: application/x-ndjson`, the answer is lines of `{"written": N}`,
/// and then the result or the problem.
#[utoipa::path(post, path = "/v1/customers/import", tag = "customers", request_body = Import,
    responses((status = OK, description = "How many were added", content((Imported = "application/json"), (String = "application/x-ndjson")))))]
async fn import_customers(Staff(engine): Staff, headers: HeaderMap, body: Body) -> ApiResult<Response> {
    let body = read_body(body, LARGEST_IMPORT).await?;
    // Parsing up to 64 MiB would block this thread, which also accepts connections.
    let parsing = tokio::task::spawn_blocking(move || parse_json::<Import>(&body));
    let import = parsing.await.map_err(|_| Problem::store_unavailable())??;
    let (progress, written) = watch::channel(0);
    let importing = async move { engine.customers().import(import, progress).await }.boxed();
    if headers.get(ACCEPT).is_none_or(|accepted| accepted != JSON_LINES) {
        return Ok(Json(importing.await?).into_response());
    }
    let lines = stream::unfold(Some((importing, written)), |running| async move {
        let (mut importing, mut written) = running?;
        let (line, running) = tokio::select! {
            biased;
            result = &mut importing => (last_line(result), None),
            Ok(()) = written.changed() => {
                let rows = *written.borrow_and_update();
                (json!({"written": rows}).to_string(), Some((importing, written)))
            }
        };
        Some((Ok::<_, Infallible>(line + "\n"), running))
    });
    Ok(([(CONTENT_TYPE, JSON_LINES)], Body::from_stream(lines)).into_response())
}

fn last_line(result: Result<Imported, Problem>) -> String {
    match result {
        Ok(imported) => json!(imported).to_string(),
        Err(problem) => String::from_utf8_lossy(problem.into_response().body()).into_owned(),
    }
}
