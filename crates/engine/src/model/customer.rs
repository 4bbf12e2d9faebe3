use std::collections::BTreeMap;

use paystile_ledger::{Contract, Credits, Moment, Standing};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Code, CustomerId, Problem, text};

paystile_ledger::named_enum! {
    #[derive(ToSchema)]
    CustomerStatus { Active = "active", Suspended = "suspended" }
}

impl CustomerStatus {
    pub fn require_active(self) -> Result<(), Problem> {
        match self {
            Self::Active => Ok(()),
            Self::Suspended => Err(Problem::new(
                Code::CustomerSuspended,
                "This account is suspended. Contact the API's operator.",
            )),
        }
    }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Customer {
    #[schema(value_type = String)]
    pub id: CustomerId,
    pub name: String,
    pub email: Option<String>,
    pub external_id: Option<String>,
    pub plan: String,
    /// While a subscription sets `plan`, the plan that the customer returns to when it ends.
    pub base_plan: Option<String>,
    pub invite_code: Option<String>,
    pub status: CustomerStatus,
    /// By route name. They beat the plan's, rate by rate.
    pub prices: Option<BTreeMap<String, Contract>>,
    #[schema(value_type = u64)]
    pub balance: Credits,
    /// How much the customer may owe. Calls use the balance first.
    #[schema(value_type = u64)]
    pub credit_limit: Credits,
    #[schema(value_type = u64)]
    pub owed: Credits,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Moment,
    #[serde(skip)]
    pub erased_at: Option<Moment>,
}

impl Customer {
    pub(crate) fn set_standing(&mut self, standing: Standing) {
        Standing { balance: self.balance, credit_limit: self.credit_limit, owed: self.owed } = standing;
    }
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct CustomerFilter {
    // An invite code matches only whole.
    /// Any part of a name or e-mail address, or an invite code.
    pub q: Option<String>,
    pub plan: Option<String>,
    pub external_id: Option<String>,
}

impl CustomerFilter {
    pub(crate) fn check(&self) -> Result<(), Problem> {
        text::optional_line("q", self.q.as_deref().filter(|q| !q.trim().is_empty()), 255).map(drop)
    }

    /// Whether the database would have to read through the customers.
    pub fn needs_a_scan(&self) -> bool {
        self.external_id.is_none() && self.q.as_deref().is_some_and(|q| !q.trim().is_empty())
    }
}

/// A customer as they are now. The balance is not read.
pub struct IndexDocument {
    pub customer: Customer,
    /// Rises with every change.
    pub version: i64,
    /// Name and e-mail address, folded.
    pub search_text: String,
}
