use paystile_ledger::{Credits, Moment};
use serde::Serialize;

use super::CustomerId;

paystile_ledger::named_enum! {
    /// Of two that Stripe reports in the same second, the later in this list counts.
    #[derive(PartialOrd, Ord)]
    SubscriptionStatus {
        Trialing = "trialing",
        PastDue = "past_due",
        Unpaid = "unpaid",
        Paused = "paused",
        Active = "active",
        IncompleteExpired = "incomplete_expired",
        Canceled = "canceled",
    }
}

impl SubscriptionStatus {
    pub(crate) fn is_live(self) -> bool {
        matches!(self, Self::Trialing | Self::Active | Self::PastDue)
    }

    pub(crate) fn is_final(self) -> bool {
        matches!(self, Self::IncompleteExpired | Self::Canceled)
    }
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Subscription {
    /// Stripe's.
    pub id: String,
    #[schema(value_type = Option<String>)]
    pub customer_id: Option<CustomerId>,
    /// `None` until its Checkout Session comes.
    pub plan: Option<String>,
    /// What each period's invoice grants.
    #[schema(value_type = Option<u64>)]
    pub credits: Option<Credits>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Moment>,
    /// Of a live one: `trialing`, `active` or `past_due`.
    #[schema(value_type = String)]
    pub status: SubscriptionStatus,
    /// When Stripe reported the status.
    #[serde(skip)]
    pub(crate) status_at: Moment,
}

impl Subscription {
    /// It counts as active until an event says otherwise.
    pub(crate) fn new(id: &str) -> Self {
        Self {
            id: id.to_owned(),
            customer_id: None,
            plan: None,
            credits: None,
            started_at: None,
            status: SubscriptionStatus::Active,
            status_at: Moment(-1),
        }
    }

    /// Takes the status unless a final or a later one is known, and says whether it did.
    pub(crate) fn report(&mut self, status: SubscriptionStatus, at: Moment) -> bool {
        let is_news = (status.is_final(), at, status) > (self.status.is_final(), self.status_at, self.status);
        if is_news {
            (self.status, self.status_at) = (status, at);
        }
        is_news
    }
}
