//! What goes into the outbox: letters, and events in the shape that Standard Webhooks gives a body.

use paystile_ledger::{Event, Moment};
use serde_json::{Value, json};

use super::{CustomerId, GrantId, Letter, MAIL, Payment, Subscription, UsageRow};

#[derive(Clone, Debug)]
pub struct Message {
    /// The same on every try and at every destination, so that a receiver can tell a repeat.
    pub(crate) id: String,
    pub(crate) topic: &'static str,
    pub(crate) at: Moment,
    pub(crate) body: String,
}

impl Message {
    pub fn breaker_opened(upstream: &str, state: &str, at: Moment) -> Self {
        Self::new("breaker.opened", at, json!({"upstream": upstream, "state": state}))
    }

    pub fn breaker_closed(upstream: &str, at: Moment) -> Self {
        Self::new("breaker.closed", at, json!({"upstream": upstream, "state": "closed"}))
    }

    pub(crate) fn call_unknown(row: &UsageRow, at: Moment) -> Self {
        Self::new("call.unknown", at, json!(row))
    }

    pub(crate) fn payment_received(payment: &Payment, at: Moment) -> Self {
        Self::new("payment.received", at, json!(payment))
    }

    pub(crate) fn payment_reversed(payment: &Payment, at: Moment) -> Self {
        Self::new("payment.reversed", at, json!(payment))
    }

    pub(crate) fn subscription_changed(subscription: &Subscription, customer_plan: &str, at: Moment) -> Self {
        let mut data = json!(subscription);
        data["customer_plan"] = customer_plan.into();
        Self::new("subscription.changed", at, data)
    }

    pub(crate) fn of_account(customer: CustomerId, at: Moment, event: &Event) -> Self {
        let (topic, mut data) = match *event {
            Event::Granted { number, kind, credits, balance } => {
                let grant = GrantId { customer, number };
                (
                    "credits.granted",
                    json!({"grant_id": grant, "kind": kind, "credits": credits, "balance": balance}),
                )
            }
            Event::Low { balance, threshold } => {
                ("balance.low", json!({"balance": balance, "threshold": threshold}))
            }
            Event::Depleted => ("balance.depleted", json!({"balance": 0})),
            Event::LimitReached { credit_limit, owed } => {
                ("credit_limit.reached", json!({"credit_limit": credit_limit, "owed": owed}))
            }
        };
        data["customer_id"] = json!(customer);
        Self::new(topic, at, data)
    }

    pub(crate) fn of_letter(letter: &Letter, at: Moment) -> Self {
        Self::with_body(letter.topic(), at, &json!(letter))
    }

    /// Letters go only to the mail server, and events only to webhooks.
    pub(crate) fn goes_to(&self, destination: &str) -> bool {
        self.topic.starts_with("mail.") == (destination == MAIL)
    }

    fn new(topic: &'static str, at: Moment, data: Value) -> Self {
        Self::with_body(topic, at, &json!({"type": topic, "timestamp": at, "data": data}))
    }

    fn with_body(topic: &'static str, at: Moment, body: &Value) -> Self {
        Self { id: format!("msg_{:016x}{:016x}", at.0, fastrand::u64(..)), topic, at, body: body.to_string() }
    }
}
