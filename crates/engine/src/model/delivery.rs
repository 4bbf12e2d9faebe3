use paystile_ledger::Moment;
use serde::Serialize;
use utoipa::ToSchema;

use super::{CustomerId, DeliveryId, Letter};

paystile_ledger::named_enum! {
    #[derive(ToSchema)]
    DeliveryStatus {
        /// No try has ended yet.
        Pending = "pending",
        /// It will be tried again.
        Failing = "failing",
        /// It waits for the operator.
        Failed = "failed",
    }
}

/// One message on its way to one destination.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Delivery {
    #[schema(value_type = String)]
    pub id: DeliveryId,
    pub destination: String,
    /// Sent as `webhook-id`.
    pub message_id: String,
    #[serde(rename = "type")]
    pub topic: String,
    /// What is sent, byte for byte.
    pub body: String,
    /// `pending`, `failing` (it will be tried again) or `failed` (it will not).
    pub status: DeliveryStatus,
    pub failures: u32,
    pub last_error: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Moment,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub next_attempt_at: Option<Moment>,
    #[serde(skip)]
    pub(crate) leased_until: Moment,
}

/// A mail that has not been sent. Its text and its link are never shown.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct MailDelivery {
    #[schema(value_type = String)]
    pub id: DeliveryId,
    /// Such as `mail.confirmation`.
    #[serde(rename = "type")]
    pub topic: String,
    #[schema(value_type = Option<String>)]
    pub customer_id: Option<CustomerId>,
    pub status: DeliveryStatus,
    pub failures: u32,
    pub last_error: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Moment,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub next_attempt_at: Option<Moment>,
}

impl Delivery {
    pub(crate) fn letter(&self) -> Option<Letter> {
        serde_json::from_str(&self.body).ok()
    }
}

impl From<Delivery> for MailDelivery {
    fn from(delivery: Delivery) -> Self {
        let customer_id = delivery.letter().and_then(|letter| letter.customer());
        let Delivery { id, topic, status, failures, last_error, created_at, next_attempt_at, .. } = delivery;
        Self { id, topic, customer_id, status, failures, last_error, created_at, next_attempt_at }
    }
}

#[derive(Clone, Debug, Default)]
pub struct DeliveryFilter {
    pub destination: Option<String>,
    pub status: Option<DeliveryStatus>,
}

pub struct DeliveryCount {
    pub destination: String,
    pub status: DeliveryStatus,
    pub count: u64,
}
