//! The events that Stripe sends when a customer has paid.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use paystile_engine::{Code, PaidSession, Problem};
use serde_json::{Value, json};

use crate::api::ApiResult;
use crate::api::extract::{parse_json, read_body};
use crate::app::App;

const LARGEST_EVENT: usize = 1 << 20;
const LONGEST_TEXT: usize = 255;

/// The first may still be unpaid; the money then comes with the second.
const PAYING_EVENTS: [&str; 2] = ["checkout.session.completed", "checkout.session.async_payment_succeeded"];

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
    let site = app.site.load_full();
    let Some(stripe) = &site.config.stripe else {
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
        app.engine.receive_payment(session, pack.map(|pack| pack.credits), needed_payment).await?
    else {
        return Ok("repeated");
    };
    if let Some(reason) = &payment.reason {
        tracing::warn!(payment = %payment.id, reason, "a payment is unmatched; see `paystile payment list`");
    }
    Ok(payment.status.as_str())
}

/// The session, and whether it needed a payment. Only its id and `payment_status` are required: money must not be
/// turned away for an odd field.
fn finished_session(event: &Value) -> Result<Option<(PaidSession, bool)>, Problem> {
    if is_thin(event) {
        let detail = "This is a thin event, which does not say what was paid. \
            In Stripe, choose snapshot events for this endpoint.";
        return Err(Problem::new(Code::InvalidRequest, detail));
    }
    let session = &event["data"]["object"];
    if !PAYING_EVENTS.iter().any(|name| event["type"] == *name) {
        return Ok(None);
    }
    let needed_payment = match session["payment_status"].as_str() {
        Some("paid") => true,
        Some("no_payment_required") => false,
        Some("unpaid") => return Ok(None),
        _ => {
            return Err(Problem::invalid(
                "data.object.payment_status",
                "must be paid, unpaid or no_payment_required",
            ));
        }
    };
    let session = PaidSession {
        session_id: text(&session["id"]).ok_or_else(|| Problem::invalid("data.object.id", "is required"))?,
        client_reference_id: text(&session["client_reference_id"]),
        payment_link_id: text(&session["payment_link"]),
        payment_intent_id: text(&session["payment_intent"]),
        email: text(&session["customer_details"]["email"]),
        amount: session["amount_total"].as_i64(),
        currency: text(&session["currency"]),
    };
    Ok(Some((session, needed_payment)))
}

fn is_thin(event: &Value) -> bool {
    event["object"] == "v2.core.event"
        || event["type"].as_str().is_some_and(|name| name.starts_with("v1.") || name.starts_with("v2."))
}

/// As both databases can store it.
fn text(value: &Value) -> Option<String> {
    let letters = value.as_str().filter(|text| !text.is_empty())?.chars().take(LONGEST_TEXT);
    Some(
        letters
            .map(|letter| if letter.is_control() { char::REPLACEMENT_CHARACTER } else { letter })
            .collect(),
    )
}
