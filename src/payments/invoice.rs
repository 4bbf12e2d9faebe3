//! Reads invoices, in Stripe's shapes from before and after its API version 2025-03-31.

use paystile_engine::{PaidSession, PaymentEvent, Problem};
use paystile_ledger::Moment;
use serde_json::Value;

use super::fields::{id, moment, money, own_id, required_amount, text};

/// `None` for an invoice of 0, such as a trial's.
pub fn paid(invoice: &Value, livemode: Option<bool>) -> Result<Option<PaymentEvent>, Problem> {
    let amount = required_amount(invoice, "amount_paid")?;
    let paid = PaidSession {
        session_id: own_id(invoice)?,
        subscription_id: id(&invoice["parent"]["subscription_details"]["subscription"])
            .or_else(|| id(&invoice["subscription"])),
        email: text(&invoice["customer_email"]),
        amount: Some(amount),
        currency: text(&invoice["currency"]),
        livemode,
        period_end: period_end(invoice),
        worth: money(&invoice["amount_paid"], &invoice["currency"]),
        ..PaidSession::default()
    };
    let payers = items(&invoice["payments"]).map(|payment| &payment["payment"]).chain([invoice]);
    let sources = payers.flat_map(|payer| [id(&payer["payment_intent"]), id(&payer["charge"])]).flatten();
    Ok((amount > 0).then(|| PaymentEvent::InvoicePaid { invoice: paid, sources: sources.collect() }))
}

/// Reads an invoice payment. `None` for one that was made outside Stripe.
pub fn paid_by(payment: &Value) -> Option<PaymentEvent> {
    let source_id =
        id(&payment["payment"]["payment_intent"]).or_else(|| id(&payment["payment"]["charge"]))?;
    Some(PaymentEvent::InvoicePaidBy { invoice_id: id(&payment["invoice"])?, source_id })
}

/// The latest of the lines' periods, since a metered line is for the period before.
fn period_end(invoice: &Value) -> Option<Moment> {
    if invoice["billing_reason"] == "subscription_threshold" {
        return None;
    }
    let lines = items(&invoice["lines"]).filter(|line| {
        let parent = &line["parent"];
        (line["type"] == "subscription" || parent["type"] == "subscription_item_details")
            && line["proration"] != true
            && parent["subscription_item_details"]["proration"] != true
    });
    lines.filter_map(|line| moment(&line["period"]["end"])).max()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list["data"].as_array().into_iter().flatten()
}
