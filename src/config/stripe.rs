//! `[stripe]`

use paystile_ledger::Credits;
use url::Url;

use super::table::Table;
use super::value::Value;
use super::{ConfigError, webhooks};
use crate::signature::SigningKey;

/// The query parameter in which a Payment Link takes the customer's id.
pub const CUSTOMER_PARAMETER: &str = "client_reference_id";

#[derive(Debug, Clone)]
pub struct Stripe {
    pub key: SigningKey,
    pub packs: Vec<Pack>,
}

#[derive(Debug, Clone)]
pub struct Pack {
    pub payment_link_id: String,
    /// A pack without a URL is not shown to customers, but payments for it still grant credits.
    pub url: Option<Url>,
    pub credits: Credits,
    pub label: String,
}

pub fn read(root: &Table<'_>) -> Result<Option<Stripe>, ConfigError> {
    root.optional("stripe", |value| {
        let table = value.table(&["webhook_secret", "packs"])?;
        let secret = table.required("webhook_secret", "give the signing secret of the endpoint in Stripe")?;
        Ok(Stripe {
            key: secret.parsed(|text| SigningKey::new(text.trim().as_bytes()).ok_or("cannot be empty"))?,
            packs: table.optional("packs", read_packs)?.unwrap_or_default(),
        })
    })
}

fn read_packs(list: &Value<'_>) -> Result<Vec<Pack>, ConfigError> {
    let mut links = Vec::new();
    list.list(|value| {
        let table = value.table(&["payment_link_id", "url", "credits", "label"])?;
        let link = table.required("payment_link_id", "give the Payment Link's id")?;
        let payment_link_id = link.string()?.trim().to_owned();
        if !payment_link_id.starts_with("plink_") {
            return Err(link.error("expected a Payment Link's id, which starts with `plink_`"));
        }
        if links.contains(&payment_link_id) {
            return Err(link.error("another pack has this Payment Link"));
        }
        links.push(payment_link_id.clone());
        let credits = table.required("credits", "give the credits that one payment buys")?.credits()?;
        if credits.is_zero() {
            return Err(table.error("credits", "must be at least 1"));
        }
        Ok(Pack {
            payment_link_id,
            url: table.optional("url", |value| value.parsed(parse_link))?,
            credits,
            label: table.optional("label", Value::string)?.unwrap_or_else(|| format!("{credits} credits")),
        })
    })
}

fn parse_link(text: &str) -> Result<Url, &'static str> {
    let url = webhooks::parse_url(text)?;
    if url.query_pairs().any(|(name, _)| name == CUSTOMER_PARAMETER) {
        return Err("leave out `client_reference_id`; Paystile adds each customer's own");
    }
    Ok(url)
}
