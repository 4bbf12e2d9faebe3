//! The endpoint to which Stripe posts an event when a customer has paid.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use paystile_engine::{Code, Problem};
use serde_json::{Value, json};

use crate::api::ApiResult;
use crate::api::extract::{parse_json, read_body};
use crate::app::App;
use crate::payments::finished_session;

const LARGEST_EVENT: usize = 1 << 20;

/// Stripe sends an event again until it gets a 2xx, so that is answered only once the payment is stored.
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

    let Some((session, needed_payment)) = finished_session(&parse_json(&body)?)? else {
        return Ok("ignored");
    };
    let pack =
        stripe.packs.iter().find(|pack| Some(&pack.payment_link_id) == session.payment_link_id.as_ref());
    let Some(payment) =
        app.engine.payments().receive(session, pack.map(|pack| pack.credits), needed_payment).await?
    else {
        return Ok("repeated");
    };
    if let Some(reason) = &payment.reason {
        tracing::warn!(payment = %payment.id, reason, "a payment is unmatched; see `paystile payment list`");
    }
    Ok(payment.status.as_str())
}
