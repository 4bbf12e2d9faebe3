//! Prices that a plan or a customer has in place of a route's own.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Format, Price};
use crate::Credits;

/// What is left out stays as it was.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Contract {
    /// The fixed part of the price.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>)]
    pub price: Option<Credits>,
    /// Credits for the unit's `per`, by unit name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, u64>)]
    pub rates: BTreeMap<String, Credits>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>)]
    pub max: Option<Credits>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>)]
    pub fallback: Option<Credits>,
}

/// Each message continues a sentence that starts with the contract's name.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidContract {
    #[error("can set only `price`, because the route is not metered")]
    NotMetered,
    #[error("has a rate for `{name}`, which is no unit of the route; its units are {known}")]
    UnknownUnit { name: String, known: String },
    #[error("is above the route's `metered.max`, which no call can cost more than")]
    PriceAboveMax,
    #[error("has a `max` of 0; it must be at least 1")]
    ZeroMax,
    #[error("has a `fallback` above its `max`")]
    FallbackAboveMax,
}

impl Contract {
    pub fn fixed(price: Credits) -> Self {
        Self { price: Some(price), ..Self::default() }
    }

    fn changes_tariff(&self) -> bool {
        !self.rates.is_empty() || self.max.is_some() || self.fallback.is_some()
    }
}

impl Price {
    pub fn check(&self, contract: &Contract) -> Result<(), InvalidContract> {
        let Some(tariff) = &self.tariff else {
            return if contract.changes_tariff() { Err(InvalidContract::NotMetered) } else { Ok(()) };
        };
        let names = Vec::from_iter(tariff.units.iter().map(|unit| unit.name.as_str()));
        let max = contract.max.unwrap_or(tariff.max());
        match contract.rates.keys().find(|name| !names.contains(&name.as_str())) {
            Some(name) => Err(InvalidContract::UnknownUnit { name: name.clone(), known: names.join(", ") }),
            None if max.is_zero() => Err(InvalidContract::ZeroMax),
            None if contract.price.unwrap_or(self.fixed) > max => Err(InvalidContract::PriceAboveMax),
            None if contract.fallback > Some(max) => Err(InvalidContract::FallbackAboveMax),
            None => Ok(()),
        }
    }

    /// A customer's contract outlives the config that it was checked against, so this applies whatever still fits.
    pub fn with(mut self, contract: &Contract) -> Self {
        self.fixed = contract.price.unwrap_or(self.fixed);
        let must_change =
            |tariff: &&mut Arc<super::Tariff>| contract.changes_tariff() || tariff.max() < self.fixed;
        if let Some(tariff) = self.tariff.as_mut().filter(must_change).map(Arc::make_mut) {
            tariff.limits.max = contract.max.unwrap_or(tariff.limits.max).max(self.fixed).max(Credits::ONE);
            tariff.limits.fallback = contract.fallback.or(tariff.limits.fallback);
            for unit in &mut tariff.units {
                unit.follows_input &= !contract.rates.contains_key(&unit.name);
                let rate = contract.rates.get(if unit.follows_input { Format::INPUT } else { &unit.name });
                unit.credits = rate.copied().unwrap_or(unit.credits);
            }
        }
        self
    }
}
