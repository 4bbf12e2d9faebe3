use std::sync::Arc;

use http::HeaderValue;
use paystile_ledger::Contract;

use crate::books::{Books, CachedKey};
use crate::model::{CustomerId, KeyId, Problem};

/// The holder of a valid key.
#[derive(Clone)]
pub struct Caller(pub(crate) Arc<CachedKey>);

impl Caller {
    pub fn customer_id(&self) -> CustomerId {
        self.0.account.id
    }

    pub fn key_id(&self) -> KeyId {
        self.0.id
    }

    pub fn plan(&self) -> &str {
        &self.0.plan.name
    }

    /// The customer's own prices for this route.
    pub fn contract(&self, route: &str) -> Option<&Contract> {
        self.0.conditions().prices.as_ref()?.get(route)
    }

    pub fn customer_header(&self) -> Option<HeaderValue> {
        self.customer_id().header_value()
    }

    pub fn plan_header(&self) -> Option<HeaderValue> {
        self.0.plan.header.clone()
    }

    pub fn external_id_header(&self) -> Option<HeaderValue> {
        HeaderValue::from_bytes(self.0.external_id.as_ref()?.as_bytes()).ok()
    }

    /// Whether the key's scope takes in this route.
    pub fn may_call(&self, route: &str) -> bool {
        self.0.conditions().routes.as_ref().is_none_or(|routes| routes.iter().any(|allowed| allowed == route))
    }

    pub(super) fn has_expired(&self, books: &Books) -> bool {
        self.0.conditions().expires_at.is_some_and(|expiry| expiry <= books.now())
    }

    pub fn require_active(&self) -> Result<(), Problem> {
        self.0.status.require_active()
    }
}
