mod erasure;
mod import;
mod search_index;

use std::collections::HashMap;
use std::sync::Arc;

use foldhash::HashSet;
pub use import::{Import, ImportRow, Imported};
use paystile_ledger::{Command, Credits, GrantKind, InviteCode, Movement, NewGrant};
pub use search_index::{IndexQuery, SearchIndex, UnsentCustomers};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::access::Access;
use crate::books::{Books, Transaction};
use crate::model::prices::GivenPrice;
use crate::model::{
    Action, Actor, Code, Customer, CustomerFilter, CustomerId, CustomerStatus, Page, Paging, Prices, Problem,
    Rules, audit, prices, text,
};
use crate::store::customers::{self, Unique};
use crate::store::{Connection, grants, sign_ins};

const DEFAULT_PLAN: &str = "default";

/// How often `"auto"` picks again after losing a race for a code.
const AUTO_CODE_TRIES: usize = 20;

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCustomer {
    #[schema(min_length = 1, max_length = 200)]
    pub name: String,
    #[schema(min_length = 1, max_length = 254)]
    pub email: Option<String>,
    /// The customer's id in the operator's own system.
    #[schema(min_length = 1, max_length = 255)]
    pub external_id: Option<String>,
    pub plan: Option<String>,
    /// Digits, or `auto` for a free code.
    pub invite_code: Option<String>,
    /// The opening balance.
    #[schema(value_type = Option<u64>, maximum = 9_007_199_254_740_991_u64)]
    pub credits: Option<Credits>,
    /// How much the customer may owe.
    #[schema(value_type = Option<u64>, maximum = 9_007_199_254_740_991_u64)]
    pub credit_limit: Option<Credits>,
}

/// A field that is left out stays as it is; `null` clears an optional one.
#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct CustomerChange {
    #[serde(deserialize_with = "text::present")]
    #[schema(nullable = false, min_length = 1, max_length = 200)]
    pub name: Option<String>,
    #[serde(deserialize_with = "text::present")]
    #[schema(min_length = 1, max_length = 254)]
    pub email: Option<Option<String>>,
    #[serde(deserialize_with = "text::present")]
    #[schema(min_length = 1, max_length = 255)]
    pub external_id: Option<Option<String>>,
    #[serde(deserialize_with = "text::present")]
    #[schema(nullable = false)]
    pub plan: Option<String>,
    #[serde(deserialize_with = "text::present")]
    pub invite_code: Option<Option<String>>,
    #[serde(deserialize_with = "text::present")]
    #[schema(nullable = false)]
    pub status: Option<CustomerStatus>,
    /// By route name. It replaces all of the customer's own prices.
    #[serde(deserialize_with = "prices::present")]
    #[schema(value_type = Option<BTreeMap<String, GivenPrice>>)]
    pub prices: Option<Option<Prices>>,
    /// How much the customer may owe. A limit below what is owed stops new debt.
    #[serde(deserialize_with = "text::present")]
    #[schema(value_type = u64, nullable = false, maximum = 9_007_199_254_740_991_u64)]
    pub credit_limit: Option<Credits>,
}

impl CustomerChange {
    fn wants_auto_code(&self) -> bool {
        matches!(&self.invite_code, Some(Some(code)) if code.trim() == "auto")
    }

    /// What an operator must be allowed to do to make this change.
    fn actions(&self) -> impl Iterator<Item = Action> {
        let Self { name, email, external_id, plan, invite_code, status, prices, credit_limit } = self;
        let details =
            [name.is_some(), email.is_some(), external_id.is_some(), invite_code.is_some(), status.is_some()];
        let terms = [plan.is_some(), prices.is_some(), credit_limit.is_some()];
        let details = details.contains(&true).then_some(Action::ChangeCustomer);
        details.into_iter().chain(terms.contains(&true).then_some(Action::SetTerms))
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
            // A live subscription keeps its own plan in force.
            customer.base_plan.as_mut().unwrap_or(&mut customer.plan).clone_from(plan);
        }
        if let Some(code) = self.invite_code.as_ref().filter(|_| !self.wants_auto_code()) {
            let code = code.as_deref().map(|code| InviteCode::parse(code, rules.invite_digits)).transpose();
            customer.invite_code =
                code.map_err(|why| Problem::invalid("invite_code", why))?.map(|code| code.to_string());
        }
        if let Some(given) = &self.prices {
            given.iter().try_for_each(|given| prices::check(given, rules))?;
            customer.prices = given.clone().filter(|given| !given.is_empty());
        }
        customer.credit_limit = self.credit_limit.unwrap_or(customer.credit_limit);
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
            prices: None,
            credit_limit: new.credit_limit,
        }
    }
}

/// Customers and their details.
#[derive(Clone, Copy)]
pub struct Customers<'a>(pub(crate) &'a Access);

impl Customers<'_> {
    pub async fn create(self, new: NewCustomer) -> Result<Customer, Problem> {
        let credits = new.credits.unwrap_or_default();
        if !credits.is_zero() {
            self.0.actor.require(Action::Grant)?;
        }
        if new.plan.as_ref().is_some_and(|plan| plan != DEFAULT_PLAN)
            || new.credit_limit.is_some_and(|limit| !limit.is_zero())
        {
            self.0.actor.require(Action::SetTerms)?;
        }
        let change = CustomerChange::from(new);
        self.0
            .write(|books, actor| async move {
                until_code_is_won(&change, || insert(&books, &actor, &change, credits)).await
            })
            .await
    }

    pub async fn change(self, id: CustomerId, change: CustomerChange) -> Result<Customer, Problem> {
        change.actions().try_for_each(|action| self.0.actor.require(action))?;
        self.0
            .write(|books, actor| async move {
                until_code_is_won(&change, || update(&books, &actor, id, &change)).await
            })
            .await
    }

    pub async fn names(self, ids: Vec<CustomerId>) -> Result<HashMap<CustomerId, String>, Problem> {
        self.0.read(|connection| Box::pin(customers::names(connection, ids))).await
    }

    pub async fn get(self, id: CustomerId) -> Result<Customer, Problem> {
        let customer = self.get_even_if_erased(id).await?;
        if customer.erased_at.is_some() { Err(Problem::erased()) } else { Ok(customer) }
    }

    pub async fn get_even_if_erased(self, id: CustomerId) -> Result<Customer, Problem> {
        self.0
            .run(|books| async move {
                let mut connection = books.reader().await?;
                let mut found = [existing(&mut connection, id).await?];
                drop(connection);
                fill_balances(&books, &mut found).await?;
                let [customer] = found;
                Ok(customer)
            })
            .await
    }

    /// A code can be guessed, so it tells nothing but the plan.
    pub async fn plan_of_invite(self, code: &str) -> Result<Option<String>, Problem> {
        let code = InviteCode::parse(code, self.0.books.rules.load().invite_digits)
            .map_err(|why| Problem::invalid("code", why))?;
        self.0.read(|connection| Box::pin(customers::plan_of_invite(connection, code))).await
    }

    /// Searches the database alone.
    pub async fn list(self, filter: CustomerFilter, paging: Paging) -> Result<Page<Customer>, Problem> {
        let before = paging.after()?;
        filter.check()?;
        let needs_a_scan = filter.needs_a_scan();
        let search = |books: Arc<Books>| async move {
            let mut connection = books.reader().await?;
            let mut found =
                customers::search(&mut connection, &filter, None, before, paging.rows_to_read()).await?;
            drop(connection);
            fill_balances(&books, &mut found).await?;
            Ok(paging.page(found, |customer| customer.id))
        };
        if needs_a_scan { self.0.run_report(search).await } else { self.0.run(search).await }
    }
}

pub(crate) fn describe_customer(books: &Books, fields: &CustomerChange) -> Result<Customer, Problem> {
    let mut customer = Customer {
        id: CustomerId(books.new_record_id()),
        name: String::new(),
        email: None,
        external_id: None,
        plan: DEFAULT_PLAN.to_owned(),
        base_plan: None,
        invite_code: None,
        status: CustomerStatus::Active,
        prices: None,
        balance: Credits::ZERO,
        credit_limit: Credits::ZERO,
        owed: Credits::ZERO,
        created_at: books.now(),
        erased_at: None,
    };
    fields.apply_to(&mut customer, &books.rules.load())?;
    Ok(customer)
}

async fn insert(
    books: &Books,
    actor: &Actor,
    fields: &CustomerChange,
    credits: Credits,
) -> Result<Customer, Problem> {
    let _plans_stay = books.plan_lock.read().await;
    let mut customer = describe_customer(books, fields)?;
    let mut transaction = books.transact(actor, &[]).await?;
    if fields.wants_auto_code() {
        customer.invite_code =
            free_invite_codes(books, &mut transaction.connection, 1, HashSet::default()).await?.pop();
    }
    customers::insert(&mut transaction.connection, std::slice::from_ref(&customer)).await?;
    customer.balance = transaction.open_with(&customer, credits)?;
    transaction.record(Action::CreateCustomer, customer.id, audit::created(&customer));
    transaction.commit().await?;
    Ok(customer)
}

async fn update(
    books: &Books,
    actor: &Actor,
    id: CustomerId,
    change: &CustomerChange,
) -> Result<Customer, Problem> {
    let _plans_stay = books.plan_lock.read().await;
    let mut transaction = books.transact_on(actor, id).await?;
    let mut customer = existing(&mut transaction.connection, id).await?;
    customer.set_standing(transaction.account(id)?.account.standing());
    let old = customer.clone();
    change.apply_to(&mut customer, &books.rules.load())?;
    if change.wants_auto_code() {
        customer.invite_code =
            free_invite_codes(books, &mut transaction.connection, 1, HashSet::default()).await?.pop();
    }
    customers::update(&mut transaction.connection, &customer).await?;
    if let Some(details) = audit::changed(&old, &customer) {
        transaction.record(Action::ChangeCustomer, id, details);
    }
    if customer.status == CustomerStatus::Suspended {
        sign_ins::delete_all_of(&mut transaction.connection, id).await?;
    }
    transaction.touch(id);
    transaction.move_to_plan(id, &customer.plan).await?;
    if let Some(limit) = change.credit_limit {
        transaction.decide(id, Command::SetCreditLimit(limit))?;
    }
    customer.set_standing(transaction.catch_up(id)?);
    transaction.commit().await?;
    Ok(customer)
}

/// Picks `wanted` codes, none of them in `spoken_for`. Only a courtesy: the unique constraint decides.
async fn free_invite_codes(
    books: &Books,
    connection: &mut Connection,
    wanted: usize,
    mut spoken_for: HashSet<String>,
) -> Result<Vec<String>, Problem> {
    const AT_A_TIME: usize = 500;
    let digits = books.rules.load().invite_digits;
    let count = InviteCode::count(digits);
    // Guesses first, so that one code tells nothing of the next; then every code, so that none is missed.
    let guesses: Vec<u64> = (0..2 * wanted + AT_A_TIME).map(|_| fastrand::u64(..count)).collect();
    let start = fastrand::u64(..count);
    let mut numbers = guesses.into_iter().chain(start..start + count).peekable();
    let mut free = Vec::new();
    while numbers.peek().is_some() {
        let codes: Vec<String> = numbers
            .by_ref()
            .take(AT_A_TIME)
            .map(|number| InviteCode::nth(number, digits).to_string())
            .collect();
        spoken_for.extend(customers::taken(connection, Unique::InviteCode, &codes).await?);
        free.extend(codes.into_iter().filter(|code| spoken_for.insert(code.clone())));
        if free.len() >= wanted {
            free.truncate(wanted);
            return Ok(free);
        }
    }
    Err(Problem::new(Code::Conflict, "Every invite code is taken. Raise `invites.digits`.")
        .with("field", "invite_code"))
}

impl Transaction<'_> {
    /// Gives the account the plan's terms and its allowance. The customer's own row is left to the caller.
    pub(crate) async fn move_to_plan(&mut self, customer: CustomerId, plan: &str) -> Result<(), Problem> {
        // What the old plan owes is granted first, as any earlier read would have done.
        let renewal = self.decide(customer, Command::CatchUp)?;
        if self.account(customer)?.plan == plan {
            return Ok(());
        }
        self.set_plan(customer, plan);
        let Some(every) = self.rules().terms(plan).allowance.as_ref().map(|allowance| allowance.every) else {
            return Ok(());
        };
        let end = self.account(customer)?.account.allowance_end(every);
        let unsaved = renewal.movements.iter().filter_map(|movement| match movement {
            Movement::Granted { grant, .. } if grant.expires_at == Some(end) => Some(grant.credits),
            _ => None,
        });
        let granted =
            unsaved.chain(grants::allowances_until(&mut self.connection, customer, end).await?).sum();
        self.decide(customer, Command::TopUp { granted }).map(drop)
    }

    /// Opens the account of a customer that this transaction inserted. Returns the balance.
    pub(crate) fn open_with(&mut self, customer: &Customer, credits: Credits) -> Result<Credits, Problem> {
        self.open_account(customer.id, &customer.plan);
        if !customer.credit_limit.is_zero() {
            self.decide(customer.id, Command::SetCreditLimit(customer.credit_limit))?;
        }
        let allowance = self.decide(customer.id, Command::CatchUp)?.balance;
        if credits.is_zero() {
            return Ok(allowance);
        }
        let reason = Some(NewGrant::OPENING_BALANCE.to_owned());
        let grant = NewGrant { reason, ..NewGrant::new(GrantKind::Manual, credits) };
        Ok(self.decide(customer.id, Command::Grant(grant))?.balance)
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

pub(crate) async fn existing(connection: &mut Connection, id: CustomerId) -> Result<Customer, Problem> {
    customers::get(connection, id).await?.ok_or_else(|| Problem::not_found("customer"))
}

async fn fill_balances(books: &Books, customers: &mut [Customer]) -> Result<(), Problem> {
    let standings =
        books.standings(&customers.iter().map(|customer| customer.id).collect::<Vec<_>>()).await?;
    for customer in customers {
        customer.set_standing(standings.get(&customer.id).copied().unwrap_or_default());
    }
    Ok(())
}
