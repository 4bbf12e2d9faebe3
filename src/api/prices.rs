//! A customer's prices, as the customers' API and the pages show them.

use std::collections::BTreeMap;

use paystile_ledger::{Condition, Contract, Credits, Measure, Side, SocketRate, Tariff};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::config::Config;

#[derive(Serialize, ToSchema)]
pub struct Price {
    pub route: String,
    /// Null for any method.
    pub method: Option<String>,
    pub path: String,
    /// What a request must say to take this route. Each has one of `json`, `header`, `query` and `form`, and may
    /// list the values that fit in `equals`.
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "conditions")]
    #[schema(value_type = Vec<Object>)]
    pub when: Vec<Condition>,
    /// For a metered route, this is the fixed part of the price.
    #[schema(value_type = u64)]
    pub price: Credits,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metered: Option<MeteredPrice>,
    /// There if a call may become a WebSocket.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub websocket: Option<SocketPrice>,
}

/// `credits` as each period begins, besides `price`.
#[derive(Serialize, ToSchema)]
pub struct SocketPrice {
    #[schema(value_type = u64)]
    pub credits: Credits,
    /// Null if time is free.
    pub per_ms: Option<u64>,
}

impl From<SocketRate> for SocketPrice {
    fn from(rate: SocketRate) -> Self {
        Self {
            credits: rate.credits,
            per_ms: rate.next_period(1).and_then(|per| per.as_millis().try_into().ok()),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct MeteredPrice {
    #[schema(value_type = u64)]
    pub max: Credits,
    #[schema(value_type = u64)]
    pub fallback: Credits,
    #[serde(skip)]
    pub has_fallback: bool,
    #[serde(skip)]
    pub counts_tokens: bool,
    /// Left out at its default, `max`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>)]
    pub hold: Option<Credits>,
    /// Left out at its default, 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>)]
    pub min_balance: Option<Credits>,
    pub units: Vec<UnitPrice>,
}

#[derive(Serialize, ToSchema)]
pub struct UnitPrice {
    pub name: String,
    #[schema(value_type = u64)]
    pub credits: Credits,
    pub per: u64,
    /// `request`. Left out for the response.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub from: Option<Side>,
    /// `length`, `bytes` or `seconds`. Left out for a value.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub measure: Option<Measure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<u64>,
}

impl From<&Tariff> for MeteredPrice {
    fn from(tariff: &Tariff) -> Self {
        let units = tariff.units().iter().filter(|unit| unit.can_count()).map(|unit| UnitPrice {
            name: unit.name.clone(),
            credits: unit.credits,
            per: unit.per.get(),
            from: Some(unit.from).filter(|&from| from != Side::Response),
            measure: Some(unit.measure).filter(|&measure| measure != Measure::Value),
            default: unit.default.map(|count| count.get()),
        });
        Self {
            max: tariff.max(),
            fallback: tariff.fallback(),
            has_fallback: tariff.needs_figures(),
            counts_tokens: tariff.format().is_some(),
            hold: Some(tariff.hold()).filter(|&hold| hold != tariff.max()),
            min_balance: Some(tariff.min_balance()).filter(|&least| least != Credits::ONE),
            units: units.collect(),
        }
    }
}

/// As the config has them.
fn conditions<S: Serializer>(when: &[Condition], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(when.iter().map(|Condition { selector, equals }| {
        let name = match selector.pointers() {
            [] | [_] => json!(selector.name()),
            pointers => Value::from_iter(pointers.iter().map(|pointer| pointer.as_str())),
        };
        let equals = (!equals.is_empty()).then(|| ("equals", json!(equals)));
        BTreeMap::from_iter([(selector.kind(), name)].into_iter().chain(equals))
    }))
}

/// The routes that a plan may call, at that plan's prices or the customer's own.
pub fn price_list<'a>(
    config: &Config,
    plan: &str,
    contract: impl Fn(&str) -> Option<&'a Contract>,
) -> Vec<Price> {
    let routes = config.routes.all().iter().filter(|route| !route.public && route.allows(plan));
    let prices = routes.map(|route| {
        let price = route.price_for(plan, contract(&route.name));
        Price {
            route: route.name.to_string(),
            method: route.method.as_ref().map(ToString::to_string),
            path: route.path.clone(),
            when: route.when.clone(),
            price: price.fixed,
            websocket: route.websocket.map(SocketPrice::from),
            metered: price.tariff.as_deref().map(MeteredPrice::from),
        }
    });
    prices.collect()
}
