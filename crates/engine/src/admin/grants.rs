use paystile_ledger::{Command, Credits, GrantKind, Moment, NewGrant};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::text;
use crate::page::id_filter;
use crate::store::grants;
use crate::transaction::Transaction;
use crate::{CustomerId, Engine, GrantId, Page, Paging, Problem};

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Grant {
    #[schema(value_type = String)]
    pub id: GrantId,
    #[schema(value_type = String)]
    pub customer_id: CustomerId,
    /// `manual`, `allowance`, `payment` or `refund`.
    #[schema(value_type = String)]
    pub kind: GrantKind,
    #[schema(value_type = u64)]
    pub credits: Credits,
    #[schema(value_type = u64)]
    pub remaining: Credits,
    pub reason: Option<String>,
    pub reference: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Moment,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Granted {
    #[serde(flatten)]
    pub grant: Grant,
    /// The customer's balance now.
    #[schema(value_type = u64)]
    pub balance: Credits,
    /// False when an earlier request with the same reference made the grant.
    #[serde(skip)]
    pub is_new: bool,
}

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GrantRequest {
    #[schema(value_type = u64, minimum = 1)]
    pub credits: Credits,
    pub reason: Option<String>,
    /// Makes the request safe to repeat: one reference is granted once.
    pub reference: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct GrantFilter {
    pub customer: Option<String>,
    pub kind: Option<GrantKind>,
}

impl Engine {
    pub async fn grant(&self, customer: CustomerId, request: GrantRequest) -> Result<Granted, Problem> {
        let new = NewGrant {
            kind: GrantKind::Manual,
            credits: request.credits,
            reason: text::optional_line("reason", request.reason.as_deref(), 500)?,
            reference: text::optional_line("reference", request.reference.as_deref(), 255)?,
        };
        self.run(|core| async move {
            let mut transaction = core.transact(&[customer]).await?;
            let granted = transaction.grant_once(customer, new).await?;
            transaction.commit().await?;
            Ok(granted)
        })
        .await
    }

    pub async fn grants(&self, filter: GrantFilter, paging: Paging) -> Result<Page<Grant>, Problem> {
        let before = paging.after()?;
        let Ok(customer) = id_filter(filter.customer.as_deref()) else { return Ok(Page::default()) };
        self.run(|core| async move {
            let mut connection = core.store.read().await?;
            let found =
                grants::list(&mut connection, customer, filter.kind, before, paging.rows_to_read()).await?;
            Ok(paging.page(found, |grant| grant.id))
        })
        .await
    }
}

impl Transaction<'_> {
    /// A repeat of an earlier grant returns that one. The same reference with another amount is left for the
    /// unique constraint to refuse.
    async fn grant_once(&mut self, customer: CustomerId, new: NewGrant) -> Result<Granted, Problem> {
        if let Some(reference) = &new.reference
            && let Some(grant) =
                grants::by_reference(&mut self.connection, customer, new.kind, reference).await?
            && grant.credits == new.credits
        {
            return Ok(Granted { grant, balance: self.account(customer)?.account.balance(), is_new: false });
        }
        let balance = self.decide(customer, Command::Grant(new.clone()))?.balance;
        let grant = Grant {
            id: GrantId { customer, number: self.account(customer)?.account.grants_made() },
            customer_id: customer,
            kind: new.kind,
            credits: new.credits,
            remaining: new.credits,
            reason: new.reason,
            reference: new.reference,
            created_at: self.now,
        };
        Ok(Granted { grant, balance, is_new: true })
    }
}
