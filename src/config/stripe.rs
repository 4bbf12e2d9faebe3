//! `[stripe]`

use std::collections::BTreeMap;

use paystile_ledger::Credits;
use url::Url;

use super::plans::Plan;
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
    /// Where customers manage their subscriptions.
    pub portal_url: Option<Url>,
    /// Whether test events are refused.
    pub livemode: bool,
}

impl Stripe {
    pub fn sells_subscriptions(&self) -> bool {
        self.packs.iter().any(|pack| pack.plan.is_some())
    }
}

#[derive(Debug, Clone)]
pub struct Pack {
    pub payment_link_id: String,
    /// A pack without a URL is not shown to customers, but payments for it still grant credits.
    pub url: Option<Url>,
    /// Only a subscription may have none.
    pub credits: Option<Credits>,
    /// Makes the pack a subscription.
    pub plan: Option<String>,
    pub label: String,
    /// Whether the operator wrote `label`. Pages say a default one in the reader's language.
    pub has_own_label: bool,
}

pub fn read(root: &Table<'_>, plans: &BTreeMap<String, Plan>) -> Result<Option<Stripe>, ConfigError> {
    root.optional("stripe", |value| {
        let table = value.table(&["webhook_secret", "packs", "portal_url", "livemode"])?;
        let secret = table.required("webhook_secret", "give the signing secret of the endpoint in Stripe")?;
        Ok(Stripe {
            key: secret.parsed(|text| SigningKey::new(text.trim().as_bytes()).ok_or("cannot be empty"))?,
            packs: table.optional("packs", |list| read_packs(list, plans))?.unwrap_or_default(),
            portal_url: table.optional("portal_url", |value| value.parsed(webhooks::parse_url))?,
            livemode: table.optional("livemode", Value::boolean)?.unwrap_or(false),
        })
    })
}

fn read_packs(list: &Value<'_>, plans: &BTreeMap<String, Plan>) -> Result<Vec<Pack>, ConfigError> {
    let mut links = Vec::new();
    list.list(|value| {
        let table = value.table(&["payment_link_id", "url", "credits", "plan", "label"])?;
        let link = table.required("payment_link_id", "give the Payment Link's id")?;
        let payment_link_id = link.string()?.trim().to_owned();
        if !payment_link_id.starts_with("plink_") {
            return Err(link.error("expected a Payment Link's id, which starts with `plink_`"));
        }
        if links.contains(&payment_link_id) {
            return Err(link.error("another pack has this Payment Link"));
        }
        links.push(payment_link_id.clone());
        let credits = table.optional("credits", Value::credits)?;
        let plan = table.optional("plan", |value| read_plan(value, plans))?;
        let label = match (credits, plan) {
            (Some(Credits::ZERO), _) => return Err(table.error("credits", "must be at least 1")),
            (None, None) => {
                let hint = "missing; give the credits that one payment buys, or the `plan` of a subscription";
                return Err(table.error("credits", hint));
            }
            (Some(_), Some((_, plan))) if plan.rules.terms.allowance.is_some() => {
                let why = "cannot be given, as the plan has an allowance; remove one of the two";
                return Err(table.error("credits", why));
            }
            (_, Some((_, plan))) => plan.title.clone(),
            (Some(credits), None) => format!("{credits} credits"),
        };
        let own_label = table.optional("label", Value::string)?;
        Ok(Pack {
            payment_link_id,
            url: table.optional("url", |value| value.parsed(parse_link))?,
            credits,
            plan: plan.map(|(name, _)| name.clone()),
            has_own_label: own_label.is_some(),
            label: own_label.unwrap_or(label),
        })
    })
}

fn read_plan<'a>(
    value: &Value<'_>,
    plans: &'a BTreeMap<String, Plan>,
) -> Result<(&'a String, &'a Plan), ConfigError> {
    plans.get_key_value(&value.string()?).ok_or_else(|| {
        let known = Vec::from_iter(plans.keys().map(String::as_str)).join(", ");
        value.error(format!("there is no such plan; expected one of: {known}"))
    })
}

fn parse_link(text: &str) -> Result<Url, &'static str> {
    let url = webhooks::parse_url(text)?;
    if url.query_pairs().any(|(name, _)| name == CUSTOMER_PARAMETER) {
        return Err("leave out `client_reference_id`; Paystile adds each customer's own");
    }
    Ok(url)
}
