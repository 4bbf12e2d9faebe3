//! A customer's own prices, as the operator gives them.

use std::collections::BTreeMap;
use std::fmt;

use paystile_ledger::{Contract, Credits};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use utoipa::ToSchema;

use super::{Problem, Rules};

/// By route name.
pub type Prices = BTreeMap<String, Contract>;

/// As JSON. On PostgreSQL, each node reads an active customer's prices every second.
const MOST_BYTES: usize = 32 << 10;

/// A route's fixed price alone, or a table.
#[derive(ToSchema)]
#[serde(untagged)]
pub(crate) enum GivenPrice {
    #[schema(value_type = u64)]
    Fixed(Credits),
    Table(Contract),
}

// By hand, since an untagged enum would not say what is wrong with a table.
impl<'de> Deserialize<'de> for GivenPrice {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NumberOrTable)
    }
}

struct NumberOrTable;

impl<'de> Visitor<'de> for NumberOrTable {
    type Value = GivenPrice;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a whole number of credits, or an object with price, rates, max or fallback")
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<GivenPrice, E> {
        Credits::new(value).map(GivenPrice::Fixed).map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<GivenPrice, A::Error> {
        Contract::deserialize(MapAccessDeserializer::new(map)).map(GivenPrice::Table)
    }
}

/// Reads a field that is there, and may be `null`.
pub(crate) fn present<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Option<Prices>>, D::Error> {
    let contract = |(route, given)| match given {
        GivenPrice::Fixed(price) => (route, Contract::fixed(price)),
        GivenPrice::Table(contract) => (route, contract),
    };
    let given = Option::<BTreeMap<String, GivenPrice>>::deserialize(deserializer)?;
    Ok(Some(given.map(|prices| prices.into_iter().map(contract).collect())))
}

pub(crate) fn check(prices: &Prices, rules: &Rules) -> Result<(), Problem> {
    if serde_json::to_vec(prices).is_ok_and(|json| json.len() > MOST_BYTES) {
        return Err(Problem::invalid(
            "prices",
            format_args!("must be at most {} KiB of JSON", MOST_BYTES >> 10),
        ));
    }
    prices.iter().try_for_each(|(route, contract)| {
        let checked = rules.require_route("prices", route)?.check(contract);
        checked.map_err(|why| Problem::invalid("prices", format_args!("for {route:?} {why}")))
    })
}
