//! The links that customers follow to pay.

use paystile_engine::CustomerId;
use paystile_ledger::Credits;
use serde::Serialize;

use crate::config::{CUSTOMER_PARAMETER, Config};

/// A Payment Link that credits this customer.
#[derive(Serialize, utoipa::ToSchema)]
pub struct BuyLink {
    pub label: String,
    #[serde(skip)]
    pub has_own_label: bool,
    /// Only a subscription may have none.
    #[schema(value_type = Option<u64>, required)]
    pub credits: Option<Credits>,
    /// The plan of a subscription.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
    pub url: String,
}

/// The packs on offer, each with a URL that credits this customer.
pub fn buy_links(config: &Config, customer: CustomerId) -> Vec<BuyLink> {
    let packs = config.stripe.iter().flat_map(|stripe| &stripe.packs);
    let links = packs.filter_map(|pack| {
        let mut url = pack.url.clone()?;
        url.query_pairs_mut().append_pair(CUSTOMER_PARAMETER, &customer.to_string());
        Some(BuyLink {
            label: pack.label.clone(),
            has_own_label: pack.has_own_label,
            credits: pack.credits,
            plan: pack.plan.clone(),
            url: url.into(),
        })
    });
    links.collect()
}

/// Where customers manage their subscriptions.
pub fn portal_url(config: &Config) -> Option<String> {
    config.stripe.as_ref()?.portal_url.as_ref().map(ToString::to_string)
}

/// Where to buy credits: the Payment Link if there is exactly one, else the portal. It is never a subscription's
/// link, as the customer may have subscribed already.
pub fn top_up_url(config: &Config, public_url: &str, customer: CustomerId) -> String {
    match <[BuyLink; 1]>::try_from(buy_links(config, customer)) {
        Ok([only]) if only.plan.is_none() => only.url,
        _ => format!("{public_url}/_paystile/"),
    }
}
