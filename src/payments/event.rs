//! Reads the facts in one of Stripe's events.

use paystile_engine::{
    Code, PaidSession, PaymentEvent, Problem, Reversal, ReversalKind, ReversalStage, SubscriptionStatus,
};
use paystile_ledger::Moment;
use serde_json::Value;

use super::fields::{id, moment, money, own_id, required_amount, text};
use super::invoice;
use crate::config::Stripe;

/// `None` for an event that changes nothing. `now` stands for a time that the event lacks.
pub fn read_event(event: &Value, stripe: &Stripe, now: Moment) -> Result<Option<PaymentEvent>, Problem> {
    let (name, object) = (event["type"].as_str().unwrap_or_default(), &event["data"]["object"]);
    if event["object"] == "v2.core.event" || name.starts_with("v1.") || name.starts_with("v2.") {
        let detail = "This is a thin event, which does not say what was paid. \
            In Stripe, choose snapshot events for this endpoint.";
        return Err(Problem::new(Code::InvalidRequest, detail));
    }
    let livemode = event["livemode"].as_bool().or(object["livemode"].as_bool());
    if stripe.livemode && livemode != Some(true) {
        let detail = "This is a test event, and the gateway's config has `stripe.livemode = true`.";
        return Err(Problem::new(Code::InvalidRequest, detail));
    }
    let at = moment(&event["created"]).unwrap_or(now);
    match name {
        // With a delayed payment method the first event is unpaid, and the second confirms the payment.
        "checkout.session.completed" | "checkout.session.async_payment_succeeded" => {
            checkout(object, stripe, livemode, at)
        }
        "refund.created" | "refund.updated" | "refund.failed" | "charge.refund.updated" => {
            let has_failed =
                name == "refund.failed" || matches!(object["status"].as_str(), Some("failed" | "canceled"));
            let stage = if has_failed { ReversalStage::Undone } else { ReversalStage::Live };
            reversal(object, ReversalKind::Refund, stage)
        }
        "charge.refunded" => reversal(object, ReversalKind::RefundedTotal, ReversalStage::Live),
        _ if name.starts_with("charge.dispute.") => {
            reversal(object, ReversalKind::Dispute, dispute_stage(name, object))
        }
        "invoice.paid" => invoice::paid(object, livemode),
        "invoice_payment.paid" => Ok(invoice::paid_by(object)),
        _ if name.starts_with("customer.subscription.") => subscription(name, object, at),
        _ => Ok(None),
    }
}

fn checkout(
    session: &Value,
    stripe: &Stripe,
    livemode: Option<bool>,
    at: Moment,
) -> Result<Option<PaymentEvent>, Problem> {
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
    let conversion = &session["currency_conversion"];
    let paid = PaidSession {
        session_id: own_id(session)?,
        client_reference_id: text(&session["client_reference_id"]),
        payment_link_id: id(&session["payment_link"]),
        payment_intent_id: id(&session["payment_intent"]),
        subscription_id: id(&session["subscription"]),
        email: text(&session["customer_details"]["email"]),
        amount: session["amount_total"].as_i64(),
        currency: text(&session["currency"]),
        livemode,
        period_end: None,
        worth: money(&conversion["amount_total"], &conversion["source_currency"])
            .or_else(|| money(&session["amount_total"], &session["currency"])),
    };
    let pack = stripe.packs.iter().find(|pack| Some(&pack.payment_link_id) == paid.payment_link_id.as_ref());
    Ok(Some(PaymentEvent::Checkout {
        session: paid,
        credits: pack.and_then(|pack| pack.credits),
        plan: pack.and_then(|pack| pack.plan.clone()),
        needed_payment,
        created_at: moment(&session["created"]).unwrap_or(at),
    }))
}

fn dispute_stage(event: &str, dispute: &Value) -> ReversalStage {
    match (event, dispute["status"].as_str().unwrap_or_default()) {
        (_, "won") => ReversalStage::Undone,
        // Stripe also reinstates funds when a partly refunded payment's dispute is lost.
        (_, "lost") | ("charge.dispute.funds_withdrawn", _) => ReversalStage::Live,
        ("charge.dispute.funds_reinstated", _) => ReversalStage::Undone,
        (_, status) if status == "prevented" || status.starts_with("warning_") => ReversalStage::Inquiry,
        _ => ReversalStage::Live,
    }
}

/// `None` if it names neither a payment intent nor a charge.
fn reversal(
    object: &Value,
    kind: ReversalKind,
    stage: ReversalStage,
) -> Result<Option<PaymentEvent>, Problem> {
    let (amount, charge) = match kind {
        ReversalKind::RefundedTotal => ("amount_refunded", "id"),
        ReversalKind::Refund | ReversalKind::Dispute => ("amount", "charge"),
    };
    let mut sources = [id(&object["payment_intent"]), id(&object[charge])].into_iter().flatten();
    let Some(source_id) = sources.next() else { return Ok(None) };
    let (amount, currency) = (required_amount(object, amount)?.unsigned_abs(), text(&object["currency"]));
    let reversal = Reversal { id: own_id(object)?, source_id, kind, stage, amount, currency };
    Ok(Some(PaymentEvent::Reversal { reversal, charge_id: sources.next() }))
}

/// `None` for `incomplete`, which comes only before the first payment, and for a status that Stripe adds later.
fn subscription(event: &str, object: &Value, at: Moment) -> Result<Option<PaymentEvent>, Problem> {
    let status = match event {
        "customer.subscription.deleted" => Some(SubscriptionStatus::Canceled),
        _ => object["status"].as_str().and_then(|status| status.parse().ok()),
    };
    let id = own_id(object)?;
    Ok(status.map(|status| PaymentEvent::Subscription { id, status, at }))
}
