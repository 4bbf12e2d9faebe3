use paystile_ledger::{Credits, Moment};
use serde::Serialize;
use utoipa::ToSchema;

use super::{CustomerId, GrantId, PaymentId};

paystile_ledger::named_enum! {
    #[derive(ToSchema)]
    PaymentStatus {
        Granted = "granted",
        Unmatched = "unmatched",
        Dismissed = "dismissed",
    }
}

/// What Stripe says of a Checkout Session that was paid.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct PaidSession {
    pub session_id: String,
    pub client_reference_id: Option<String>,
    pub payment_link_id: Option<String>,
    /// Stripe's refunds and disputes name this.
    pub payment_intent_id: Option<String>,
    /// The payer's.
    pub email: Option<String>,
    /// In the currency's smallest unit.
    pub amount: Option<i64>,
    pub currency: Option<String>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Payment {
    #[schema(value_type = String)]
    pub id: PaymentId,
    pub status: PaymentStatus,
    /// Why it was not granted when it came: `unknown_customer`, `unknown_pack`, `balance_full` or `no_payment_required`.
    pub reason: Option<String>,
    #[schema(value_type = Option<String>)]
    pub customer_id: Option<CustomerId>,
    #[schema(value_type = Option<u64>)]
    pub credits: Option<Credits>,
    #[schema(value_type = Option<String>)]
    pub grant_id: Option<GrantId>,
    #[serde(flatten)]
    pub session: PaidSession,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Moment,
}
