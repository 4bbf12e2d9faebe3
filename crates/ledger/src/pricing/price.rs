//! The terms on which one call is priced, and what they say before the call.

use std::sync::Arc;

use super::{Side, Tariff, UnitCount, Unpriceable};
use crate::{CapId, ChargeOn, Condition, Credits, Quote, RequestFacts};

/// How one customer's call to one route is priced.
#[derive(Clone, Debug, Default)]
pub struct Price {
    pub fixed: Credits,
    /// The fixed part of what a served call costs the operator.
    pub own_cost: Credits,
    /// What a metered route adds to the fixed part.
    pub tariff: Option<Arc<Tariff>>,
    pub charge_on: ChargeOn,
    /// A response that meets any of these is free. `None` stands for an event stream that ends in an error.
    pub free_if: Option<Arc<[Condition]>>,
    pub on_hangup: OnHangup,
    /// Set by [`Self::for_request`].
    pub request: Option<Box<RequestCounts>>,
}

crate::named_enum! {
    /// What happens at the upstream when the caller leaves.
    #[derive(Default)]
    OnHangup {
        #[default]
        Finish = "finish",
        Cancel = "cancel",
    }
}

#[derive(Clone, Debug)]
pub struct RequestCounts {
    /// One for each of the tariff's units, and `None` for those of the response.
    pub(super) counts: Vec<Option<UnitCount>>,
    /// Of those counts, with the fixed part.
    pub(super) cost: Credits,
    pub(super) prompt_length: u64,
}

impl Price {
    pub fn flat(fixed: Credits) -> Self {
        Self { fixed, ..Self::default() }
    }

    /// Whether every call costs nothing.
    pub fn is_free(&self) -> bool {
        self.fixed.is_zero() && self.tariff.is_none()
    }

    /// Whether some of the cost is known only after the call.
    pub fn depends_on_response(&self) -> bool {
        self.tariff.as_ref().is_some_and(|tariff| tariff.depends_on_response())
    }

    pub fn is_estimated_if_cancelled(&self) -> bool {
        self.on_hangup == OnHangup::Cancel
            && self.tariff.as_ref().is_some_and(|tariff| tariff.format().is_some())
    }

    /// The price of a call whose request is known.
    pub fn for_request(&self, request: &RequestFacts) -> Result<Self, Unpriceable<'_>> {
        let Some(tariff) = &self.tariff else { return Ok(self.clone()) };
        let counts =
            tariff.units.iter().map(|unit| (unit.from == Side::Request).then(|| unit.count_in(request)));
        let counts = counts.map(Option::transpose).collect::<Result<Vec<_>, _>>()?;
        let cost = tariff.sum(self.fixed, &counts).filter(|cost| *cost <= tariff.max());
        let cost = cost.ok_or(Unpriceable::AboveMax(tariff.max()))?;
        let request = RequestCounts { counts, cost, prompt_length: request.prompt_length };
        Ok(Self { request: Some(Box::new(request)), ..self.clone() })
    }

    /// What the check before the call needs to know.
    pub fn quote(&self, cap: Option<CapId>) -> Quote {
        let (price, tariff) = (self.known(), self.tariff.as_deref());
        let hold =
            |tariff: &Tariff| if tariff.depends_on_response() { tariff.hold().max(price) } else { price };
        Quote {
            price,
            min_balance: tariff.map_or(Credits::ZERO, Tariff::min_balance),
            metered_hold: tariff.map(hold),
            cap,
        }
    }

    /// Whether some call would cost more at this price than at `other`.
    pub fn may_exceed(&self, other: &Self) -> bool {
        let most = self.tariff.as_ref().map_or(self.fixed, |tariff| tariff.max());
        let others_least =
            other.tariff.as_ref().map_or(other.fixed, |tariff| tariff.fallback().min(other.fixed));
        let costs_more = match (&self.tariff, &other.tariff) {
            _ if most <= others_least => false,
            (Some(own), Some(others)) => self.fixed > other.fixed || own.may_exceed(others),
            _ => true,
        };
        let charges_more_often = || {
            other.free_if.as_ref().is_some_and(|free_if| !free_if.is_empty() && other.free_if != self.free_if)
                || (200..500).any(|status| self.charge_on.covers(status) && !other.charge_on.covers(status))
        };
        costs_more || !self.is_free() && charges_more_often()
    }
}
