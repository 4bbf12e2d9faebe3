//! Reads a finished Checkout Session from one of Stripe's events.

use paystile_engine::{Code, PaidSession, Problem};
use serde_json::Value;

const LONGEST_TEXT: usize = 255;

/// With a delayed payment method the first event is unpaid, and the second confirms the payment.
const PAYING_EVENTS: [&str; 2] = ["checkout.session.completed", "checkout.session.async_payment_succeeded"];

/// The session, and whether it needed a payment. Only its id and `payment_status` are required, so that an
/// unexpected field cannot lose a payment.
pub fn finished_session(event: &Value) -> Result<Option<(PaidSession, bool)>, Problem> {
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

/// A string field, shortened and without control characters, so that both databases accept it.
fn text(value: &Value) -> Option<String> {
    let letters = value.as_str().filter(|text| !text.is_empty())?.chars().take(LONGEST_TEXT);
    Some(
        letters
            .map(|letter| if letter.is_control() { char::REPLACEMENT_CHARACTER } else { letter })
            .collect(),
    )
}
