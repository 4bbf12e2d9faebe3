use std::collections::BTreeMap;

use axum::Json;
use http::StatusCode;
use paystile_engine::{
    Action, BulkRefund, LabelName, Problem, RefundRequest, RefundTotals, Refunded, UsageFilter, UsageId,
};
use paystile_ledger::{Calendar, GrantKind};
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Routes;
use crate::api::ApiResult;
use crate::api::extract::{Body, Id};
use crate::api::staff::Staff;
use crate::api::usage::{UsageQuery, label_filters};

pub fn routes() -> Routes {
    Routes::default()
        .add(&[Action::RefundCall], routes!(refund_call))
        .add(&[Action::RefundCalls], routes!(refund_calls))
}

/// The optional fields are those of the refund's grant. They are absent if all of it went to what was owed.
#[derive(ToSchema)]
#[schema(as = Refunded)]
#[expect(dead_code, reason = "it only describes what the engine's Refunded writes")]
struct RefundedSchema {
    /// With what was repaid.
    refunded: u64,
    repaid: u64,
    balance: u64,
    owed: u64,
    id: Option<String>,
    customer_id: Option<String>,
    #[schema(inline)]
    kind: Option<GrantKind>,
    credits: Option<u64>,
    remaining: Option<u64>,
    reason: Option<String>,
    reference: Option<String>,
    #[schema(format = DateTime)]
    created_at: Option<String>,
    #[schema(format = DateTime)]
    expires_at: Option<String>,
    expired: Option<u64>,
    amount: Option<u64>,
    unearned: Option<u64>,
    #[schema(format = DateTime)]
    withdrawn_at: Option<String>,
    withdrawal_reason: Option<String>,
}

/// Refund a call, in whole or in part
#[utoipa::path(post, path = "/v1/usage/{id}/refund", tag = "credits", params(("id" = String, Path)),
    request_body = Option<RefundRequest>, responses((status = CREATED, description = "The refund", body = RefundedSchema)))]
async fn refund_call(
    Staff(engine): Staff,
    Id(id): Id<UsageId>,
    Body(request): Body<RefundRequest>,
) -> ApiResult<(StatusCode, Json<Refunded>)> {
    Ok((StatusCode::CREATED, Json(engine.refunds().refund(id, request).await?)))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct BulkRefundRequest {
    /// The parameters of `GET /v1/usage`. It must have `from` and `to`.
    #[schema(value_type = Object)]
    filter: BTreeMap<String, Value>,
    /// Required, except for a dry run. It makes the request safe to repeat, and customers see it.
    #[schema(min_length = 1, max_length = 255)]
    reference: Option<String>,
    #[schema(min_length = 1, max_length = 500)]
    reason: Option<String>,
    /// Only count what would be refunded.
    #[serde(default)]
    dry_run: bool,
}

/// Refund every call that a filter matches
#[utoipa::path(post, path = "/v1/refunds", tag = "credits", request_body = BulkRefundRequest,
    responses((status = OK, description = "What was refunded, or would be", body = RefundTotals)))]
async fn refund_calls(
    Staff(engine): Staff,
    Body(request): Body<BulkRefundRequest>,
) -> ApiResult<Json<RefundTotals>> {
    let BulkRefundRequest { filter, reference, reason, dry_run } = request;
    let filter = usage_filter(filter, &engine.calendar())?;
    if dry_run {
        BulkRefund::check_words(reference.as_deref(), reason.as_deref())?;
        return Ok(Json(engine.refunds().preview(filter).await?));
    }
    let reference = reference.ok_or_else(|| Problem::invalid("reference", "is required"))?;
    Ok(Json(engine.refunds().refund_all(BulkRefund { filter, reference, reason }).await?))
}

/// An empty value is refused. A search ignores one, but here that would refund more than was meant.
fn usage_filter(fields: BTreeMap<String, Value>, calendar: &Calendar) -> Result<UsageFilter, Problem> {
    let refused = |why: &dyn std::fmt::Display| Problem::invalid("filter", format_args!("is refused: {why}"));
    let text = |(name, value)| match value {
        Value::String(text) if !text.is_empty() => Ok((name, text)),
        Value::Number(number) => Ok((name, number.to_string())),
        _ => Err(refused(&format_args!("`{name}` must be a number, or text that is not empty"))),
    };
    let fields: Vec<(String, String)> = fields.into_iter().map(text).collect::<Result<_, _>>()?;
    let (labels, others): (Vec<_>, Vec<_>) =
        fields.into_iter().partition(|(name, _)| name.starts_with(LabelName::PREFIX));
    let query = serde_urlencoded::to_string(others).map_err(|error| refused(&error))?;
    let query: UsageQuery = serde_urlencoded::from_str(&query).map_err(|error| refused(&error))?;
    UsageQuery { labels: label_filters(labels.into_iter())?, ..query }.filter(calendar)
}
