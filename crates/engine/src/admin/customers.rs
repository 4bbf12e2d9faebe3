use std::collections::HashMap;

use paystile_ledger::{Command, Credits, GrantKind, InviteCode, Moment, NewGrant};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::text;
use crate::engine::Core;
use crate::store::{Connection, customers, sign_ins};
use crate::{Code, CustomerId, Engine, Page, Paging, Problem, Rules};

/// How often `"auto"` picks again after losing a race for a code.
const AUTO_CODE_TRIES: usize = 20;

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
    pub invite_code: Option<String>,
    pub status: CustomerStatus,
    #[schema(value_type = u64)]
    pub balance: Credits,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Moment,
}

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCustomer {
    pub name: String,
    pub email: Option<String>,
    /// The customer's id in the operator's own system.
    pub external_id: Option<String>,
    pub plan: Option<String>,
    /// Digits, or `auto` for a free code.
    pub invite_code: Option<String>,
    /// The opening balance.
    #[schema(value_type = Option<u64>)]
    pub credits: Option<Credits>,
}

/// A field that is left out stays as it is; `null` clears an optional one.
#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct CustomerChange {
    #[serde(deserialize_with = "text::present")]
    #[schema(nullable = false)]
    pub name: Option<String>,
    #[serde(deserialize_with = "text::present")]
    pub email: Option<Option<String>>,
    #[serde(deserialize_with = "text::present")]
    pub external_id: Option<Option<String>>,
    #[serde(deserialize_with = "text::present")]
    #[schema(nullable = false)]
    pub plan: Option<String>,
    #[serde(deserialize_with = "text::present")]
    pub invite_code: Option<Option<String>>,
    #[serde(deserialize_with = "text::present")]
    #[schema(nullable = false)]
    pub status: Option<CustomerStatus>,
}

#[derive(Clone, Debug, Default)]
pub struct CustomerFilter {
    /// Any part of a name or e-mail address, or a whole invite code.
    pub q: Option<String>,
    pub plan: Option<String>,
    pub external_id: Option<String>,
}

impl CustomerFilter {
    pub(super) fn check(&self) -> Result<(), Problem> {
        text::optional_line("q", self.q.as_deref().filter(|q| !q.trim().is_empty()), 255).map(drop)
    }
}

impl CustomerChange {
    fn wants_auto_code(&self) -> bool {
        matches!(&self.invite_code, Some(Some(code)) if code.trim() == "auto")
    }

    /// The one place that validates a customer's fields. An `auto` code is left for the caller to pick.
    fn apply_to(&self, customer: &mut Customer, rules: &Rules) -> Result<(), Problem> {
        if let Some(name) = &self.name {
            customer.name = text::line("name", name, 200)?;
        }
        if let Some(email) = &self.email {
            customer.email = text::email(email.as_deref())?;
        }
        if let Some(external_id) = &self.external_id {
            customer.external_id = text::optional_line("external_id", external_id.as_deref(), 255)?;
        }
        if let Some(plan) = &self.plan {
            if !rules.plans.contains_key(plan) {
                let known = rules.plans.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
                return Err(Problem::invalid(
                    "plan",
                    format_args!("must be one of the config's plans: {known}"),
                ));
            }
            customer.plan.clone_from(plan);
        }
        if let Some(code) = self.invite_code.as_ref().filter(|_| !self.wants_auto_code()) {
            let code = code.as_deref().map(|code| InviteCode::parse(code, rules.invite_digits)).transpose();
            customer.invite_code =
                code.map_err(|why| Problem::invalid("invite_code", why))?.map(|code| code.to_string());
        }
        customer.status = self.status.unwrap_or(customer.status);
        Ok(())
    }
}

impl From<NewCustomer> for CustomerChange {
    fn from(new: NewCustomer) -> Self {
        Self {
            name: Some(new.name),
            email: Some(new.email),
            external_id: Some(new.external_id),
            plan: new.plan,
            invite_code: Some(new.invite_code),
            status: None,
        }
    }
}

impl Engine {
    pub async fn create_customer(&self, new: NewCustomer) -> Result<Customer, Problem> {
        let credits = new.credits.unwrap_or_default();
        let change = CustomerChange::from(new);
        self.run(
            |core| async move { until_code_is_won(&change, || core.create_customer(&change, credits)).await },
        )
        .await
    }

    pub async fn change_customer(&self, id: CustomerId, change: CustomerChange) -> Result<Customer, Problem> {
        self.run(|core| async move { until_code_is_won(&change, || core.change_customer(id, &change)).await })
            .await
    }

    pub async fn customer_names(&self, ids: Vec<CustomerId>) -> Result<HashMap<CustomerId, String>, Problem> {
        self.run(|core| async move {
            Ok(customers::names(&mut core.store.peek().await?, ids).await?.into_iter().collect())
        })
        .await
    }

    pub async fn customer(&self, id: CustomerId) -> Result<Customer, Problem> {
        self.run(|core| async move {
            let mut connection = core.store.read().await?;
            let mut found = [existing(&mut connection, id).await?];
            drop(connection);
            core.fill_balances(&mut found).await?;
            let [customer] = found;
            Ok(customer)
        })
        .await
    }

    /// Searches the database alone.
    pub async fn customers(&self, filter: CustomerFilter, paging: Paging) -> Result<Page<Customer>, Problem> {
        let before = paging.after()?;
        filter.check()?;
        self.run(|core| async move {
            let mut connection = core.store.read().await?;
            let mut found =
                customers::search(&mut connection, &filter, before, paging.rows_to_read()).await?;
            drop(connection);
            core.fill_balances(&mut found).await?;
            Ok(paging.page(found, |customer| customer.id))
        })
        .await
    }
}

impl Core {
    async fn create_customer(&self, fields: &CustomerChange, credits: Credits) -> Result<Customer, Problem> {
        let mut customer = Customer {
            id: CustomerId(self.new_record_id()),
            name: String::new(),
            email: None,
            external_id: None,
            plan: "default".to_owned(),
            invite_code: None,
            status: CustomerStatus::Active,
            balance: Credits::ZERO,
            created_at: self.now(),
        };
        fields.apply_to(&mut customer, &self.rules.load())?;
        let mut transaction = self.transact(&[]).await?;
        if fields.wants_auto_code() {
            customer.invite_code = Some(self.free_invite_code(&mut transaction.connection).await?);
        }
        customers::insert(&mut transaction.connection, std::slice::from_ref(&customer)).await?;
        transaction.open_account(customer.id, &customer.plan);
        customer.balance = transaction.decide(customer.id, Command::CatchUp)?.balance;
        if !credits.is_zero() {
            let reason = Some("Opening balance".to_owned());
            let grant =
                NewGrant { kind: GrantKind::Manual, credits, reason, reference: None, expires_at: None };
            customer.balance = transaction.decide(customer.id, Command::Grant(grant))?.balance;
        }
        transaction.commit().await?;
        Ok(customer)
    }

    async fn change_customer(&self, id: CustomerId, change: &CustomerChange) -> Result<Customer, Problem> {
        let mut transaction = self.transact(&[id]).await?;
        let mut customer = existing(&mut transaction.connection, id).await?;
        change.apply_to(&mut customer, &self.rules.load())?;
        if change.wants_auto_code() {
            customer.invite_code = Some(self.free_invite_code(&mut transaction.connection).await?);
        }
        customers::update(&mut transaction.connection, &customer).await?;
        if customer.status == CustomerStatus::Suspended {
            sign_ins::delete_all_of(&mut transaction.connection, id).await?;
        }
        transaction.touch(id);
        // What the old plan owes is granted first, as any earlier read would have done.
        transaction.decide(id, Command::CatchUp)?;
        transaction.set_plan(id, &customer.plan);
        customer.balance = transaction.decide(id, Command::CatchUp)?.balance;
        transaction.commit().await?;
        Ok(customer)
    }

    /// Only a courtesy: the unique constraint decides.
    async fn free_invite_code(&self, connection: &mut Connection) -> Result<String, Problem> {
        const AT_A_TIME: u64 = 500;
        let digits = self.rules.load().invite_digits;
        let count = InviteCode::count(digits);
        let start = fastrand::u64(..count);
        for offset in (0..count).step_by(AT_A_TIME as usize) {
            let mut codes: Vec<String> = (0..AT_A_TIME)
                .map(|step| InviteCode::nth(start + offset + step, digits).to_string())
                .collect();
            let taken = customers::invite_codes_among(connection, codes.clone()).await?;
            codes.retain(|code| !taken.contains(code));
            if let Some(code) = fastrand::choice(codes) {
                return Ok(code);
            }
        }
        Err(Problem::new(Code::Conflict, "Every invite code is taken. Raise `invites.digits`.")
            .with("field", "invite_code"))
    }
}

async fn until_code_is_won<F>(change: &CustomerChange, attempt: impl Fn() -> F) -> Result<Customer, Problem>
where
    F: Future<Output = Result<Customer, Problem>>,
{
    for _ in 1..AUTO_CODE_TRIES {
        match attempt().await {
            Err(problem) if problem.code() == Code::InviteCodeTaken && change.wants_auto_code() => {}
            finished => return finished,
        }
    }
    attempt().await
}

pub(super) async fn existing(connection: &mut Connection, id: CustomerId) -> Result<Customer, Problem> {
    customers::get(connection, id).await?.ok_or_else(|| Problem::not_found("customer"))
}

impl Core {
    pub(super) async fn fill_balances(&self, customers: &mut [Customer]) -> Result<(), Problem> {
        let balances =
            self.balances(&customers.iter().map(|customer| customer.id).collect::<Vec<_>>()).await?;
        for customer in customers {
            customer.balance = balances.get(&customer.id).copied().unwrap_or_default();
        }
        Ok(())
    }
}
