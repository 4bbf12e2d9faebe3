//! The endpoint to which Stripe posts its events.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use paystile_engine::{Code, Problem, Received};
use serde_json::{Value, json};

use crate::api::ApiResult;
use crate::api::extract::{parse_json, read_body};
use crate::app::App;
use crate::payments::read_event;

const LARGEST_EVENT: usize = 1 << 20;

/// Stripe sends an event again until it gets a 2xx, so that is answered only once its facts are stored.
pub async fn receive(State(app): State<Arc<App>>, request: Request) -> ApiResult<Json<Value>> {
    let result = take_event(&app, request).await;
    let counted = match &result {
        Ok(result) => result,
        Err(problem) if problem.code().status().is_server_error() => "error",
        Err(_) => "refused",
    };
    app.metrics.stripe_events.with_label_values(&[counted]).inc();
    Ok(Json(json!({"result": result?})))
}

async fn take_event(app: &App, request: Request) -> Result<&'static str, Problem> {
    let snapshot = app.snapshot.load_full();
    let Some(stripe) = &snapshot.config.stripe else {
        return Err(Problem::new(
            Code::NotFound,
            "This gateway takes no payments. Add [stripe] to its config.",
        ));
    };
    let (head, body) = request.into_parts();
    let body = read_body(body, LARGEST_EVENT).await?;
    let signature = head.headers.get("stripe-signature").and_then(|value| value.to_str().ok());
    stripe
        .key
        .verify_stripe(signature.unwrap_or_default(), &body, app.engine.wall_time().timestamp().as_second())
        .map_err(|error| Problem::new(Code::InvalidRequest, error.to_string()))?;

    let Some(event) = read_event(&parse_json(&body)?, stripe, app.engine.now())? else {
        return Ok("ignored");
    };
    // Invoices of a Stripe account that has sold no subscription here are for other things.
    if event.is_about_subscriptions()
        && !stripe.sells_subscriptions()
        && !app.engine.payments().has_subscriptions().await?
    {
        return Ok("ignored");
    }
    let payment = match app.engine.payments().receive(event).await? {
        Received::Payment(payment) => payment,
        Received::Recorded => return Ok("recorded"),
        Received::Repeated => return Ok("repeated"),
    };
    if let Some(reason) = &payment.reason {
        tracing::warn!(payment = %payment.id, reason, "a payment is unmatched; see `paystile payment list`");
    }
    Ok(payment.status.as_str())
}
