//! The one place where a price is decided: facts about a call go in, and an exact number of credits comes out.

mod contract;
mod tariff;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use contract::Contract;
pub use tariff::{InvalidTariff, Tariff, UnitCount, UnitRate};

use crate::{CapId, ChargeOn, Credits, Quote};

/// How one customer's call to one route is priced.
#[derive(Clone, Debug, Default)]
pub struct Price {
    pub fixed: Credits,
    /// What a metered route adds to the fixed part.
    pub tariff: Option<Arc<Tariff>>,
    pub charge_on: ChargeOn,
}

/// What is known of the work that the upstream did for a call.
#[derive(Clone, Copy)]
pub enum Work<'a> {
    None,
    /// It may have done any amount.
    Unmeasured,
    Measured(&'a Measurement),
}

pub struct Measurement {
    /// One for each of the tariff's rates. `None` where the response had no figure.
    pub counts: Vec<Option<UnitCount>>,
    /// False if figures may be missing because the response was not read to its end.
    pub is_complete: bool,
}

/// What a call costs if it is charged.
#[derive(Debug, PartialEq, Eq)]
pub struct Cost {
    pub credits: Credits,
    /// The counts that the cost comes from, by unit name.
    pub units: Option<BTreeMap<String, u64>>,
    pub is_fallback: bool,
}

impl Price {
    /// What the check before the call needs to know.
    pub fn quote(&self, cap: Option<CapId>) -> Quote {
        Quote { price: self.fixed, metered_max: self.tariff.as_ref().map(|tariff| tariff.max()), cap }
    }

    pub fn cost(&self, work: Work<'_>) -> Cost {
        let Some(tariff) = self.tariff.as_ref().filter(|_| !matches!(work, Work::None)) else {
            return Cost { credits: self.fixed, units: None, is_fallback: false };
        };
        if let Work::Measured(Measurement { counts, is_complete }) = work
            && let Some(credits) = tariff.price(self.fixed, counts, *is_complete)
        {
            let named = tariff.rates().iter().zip(counts);
            let units = named.filter_map(|(rate, count)| Some((rate.name.clone(), count.as_ref()?.get())));
            return Cost { credits, units: Some(units.collect()), is_fallback: false };
        }
        Cost { credits: tariff.fallback(), units: None, is_fallback: true }
    }
}
