//! The links that customers follow to pay.

use paystile_engine::CustomerId;
use paystile_ledger::Credits;
use serde::Serialize;

use crate::config::{CUSTOMER_PARAMETER, Config};

#[derive(Serialize)]
pub struct BuyLink {
    pub label: String,
    pub credits: Credits,
    pub url: String,
}

/// The packs on offer, each with a URL that credits this customer.
pub fn buy_links(config: &Config, customer: CustomerId) -> Vec<BuyLink> {
    let packs = config.stripe.iter().flat_map(|stripe| &stripe.packs);
    let links = packs.filter_map(|pack| {
        let mut url = pack.url.clone()?;
        url.query_pairs_mut().append_pair(CUSTOMER_PARAMETER, &customer.to_string());
        Some(BuyLink { label: pack.label.clone(), credits: pack.credits, url: url.into() })
    });
    links.collect()
}

/// Where to buy credits: the Payment Link if there is exactly one, else the portal.
pub fn top_up_url(config: &Config, public_url: &str, customer: CustomerId) -> String {
    match <[BuyLink; 1]>::try_from(buy_links(config, customer)) {
        Ok([only]) => only.url,
        Err(_) => format!("{public_url}/_paystile/"),
    }
}
