//! Prices that a plan or a customer has in place of a route's own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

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
