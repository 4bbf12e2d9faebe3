//! A plan's prices, as the customers' API and the pages show them.

use paystile_ledger::Credits;
use serde::Serialize;

use crate::config::Config;
use crate::metering::Metered;

#[derive(Serialize)]
pub struct Price {
    pub route: String,
    /// Null for any method.
    pub method: Option<String>,
    pub path: String,
    /// For a metered route, this is the fixed part of the price.
    pub price: Credits,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metered: Option<MeteredPrice>,
}

#[derive(Serialize)]
pub struct MeteredPrice {
    pub max: Credits,
    pub fallback: Credits,
    pub units: Vec<UnitPrice>,
}

#[derive(Serialize)]
pub struct UnitPrice {
    pub name: String,
    pub credits: Credits,
    pub per: u64,
}

impl From<&Metered> for MeteredPrice {
    fn from(Metered { tariff, sources, .. }: &Metered) -> Self {
        let units = sources.iter().zip(tariff.rates()).map(|(source, rate)| UnitPrice {
            name: source.name().to_owned(),
            credits: rate.credits,
            per: rate.per.get(),
        });
        Self { max: tariff.max(), fallback: tariff.fallback(), units: units.collect() }
    }
}

/// The routes that a plan may call, at that plan's prices.
pub fn price_list(config: &Config, plan: &str) -> Vec<Price> {
    let routes = config.routes.all().iter().filter(|route| !route.public && route.allows(plan));
    let prices = routes.map(|route| Price {
        route: route.name.to_string(),
        method: route.method.as_ref().map(ToString::to_string),
        path: route.path.clone(),
        price: route.price_for(plan),
        metered: route.metered.as_deref().map(MeteredPrice::from),
    });
    prices.collect()
}
