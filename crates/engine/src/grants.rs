use paystile_ledger::{Command, Credits, GrantKind, Moment, Money, NewGrant};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use crate::access::Access;
use crate::books::Transaction;
use crate::model::page::id_filter;
use crate::model::{Action, CustomerId, Grant, GrantId, Page, Paging, Problem, UsageRow, audit, text};
use crate::store::grants;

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
    #[schema(value_type = u64, minimum = 1, maximum = 9_007_199_254_740_991_u64)]
    pub credits: Credits,
    #[schema(min_length = 1, max_length = 500)]
    pub reason: Option<String>,
    /// Makes the request safe to repeat: one reference is granted once.
    #[schema(min_length = 1, max_length = 255)]
    pub reference: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Moment>,
    /// What was paid for it, in the currency's smallest unit. It is earned as the credits are spent.
    #[schema(value_type = Option<u64>, maximum = 10_000_000_000_000_u64)]
    pub amount: Option<Money>,
}

#[derive(Clone, Debug, Default)]
pub struct GrantFilter {
    pub customer: Option<String>,
    pub kind: Option<GrantKind>,
    pub from: Option<Moment>,
    /// Exclusive.
    pub to: Option<Moment>,
}

/// Grants and their expiry.
#[derive(Clone, Copy)]
pub struct Grants<'a>(pub(crate) &'a Access);

impl Grants<'_> {
    pub async fn create(self, customer: CustomerId, request: GrantRequest) -> Result<Granted, Problem> {
        let new = NewGrant {
            kind: GrantKind::Manual,
            credits: request.credits,
            reason: text::optional_line("reason", request.reason.as_deref(), 500)?,
            reference: text::optional_line("reference", request.reference.as_deref(), 255)?,
            expires_at: request.expires_at,
            amount: self.0.books.rules.load().check_amount(request.amount)?,
        };
        self.0
            .write(|books, actor| async move {
                let mut transaction = books.transact_on(&actor, customer).await?;
                let granted = transaction.grant_once(customer, new).await?;
                if granted.is_new {
                    transaction.record(Action::Grant, customer, audit::created(&granted));
                }
                transaction.commit().await?;
                Ok(granted)
            })
            .await
    }

    pub async fn list(self, filter: GrantFilter, paging: Paging) -> Result<Page<Grant>, Problem> {
        let before = paging.after()?;
        let Ok(customer) = id_filter(filter.customer.as_deref()) else { return Ok(Page::default()) };
        self.0
            .run(|books| async move {
                let (kind, limit, books) = (filter.kind, paging.rows_to_read(), &books);
                let read = || async move {
                    grants::list(
                        &mut books.usage_reader().await?,
                        customer,
                        kind,
                        (filter.from, filter.to),
                        before,
                        limit,
                    )
                    .await
                };
                // Listed again once the owners of what is listed have caught up.
                let owners: Vec<_> =
                    read().await?.iter().map(|grant| grant.customer_id).chain(customer).collect();
                books.standings(&owners).await?;
                Ok(paging.page(read().await?, |grant| grant.id))
            })
            .await
    }

    /// How many of a customer's credits expire when, soonest first.
    pub async fn expiring(self, customer: CustomerId) -> Result<Vec<(Moment, Credits)>, Problem> {
        self.0
            .run(|books| async move {
                Ok(grants::expiring(&mut books.usage_reader().await?, customer, books.now()).await?)
            })
            .await
    }

    pub async fn get(self, id: GrantId) -> Result<Grant, Problem> {
        self.0
            .run(|books| async move {
                books.standings(&[id.customer]).await?;
                grants::get(&mut books.usage_reader().await?, id)
                    .await?
                    .ok_or_else(|| Problem::not_found("grant"))
            })
            .await
    }

    /// The grant that refunded this call alone.
    pub async fn of_refund(self, call: &UsageRow) -> Result<Option<Grant>, Problem> {
        let (customer, reference) = (call.customer_id, call.id.to_string());
        self.0
            .read(move |connection| {
                Box::pin(async move {
                    grants::by_reference(connection, customer, GrantKind::Refund, &reference).await
                })
            })
            .await
    }

    /// Expires what is left of a grant now, and returns how much that was.
    pub async fn expire(self, id: GrantId, reason: Option<String>) -> Result<Credits, Problem> {
        let reason = text::optional_line("reason", reason.as_deref(), 500)?;
        self.0
            .write(|books, actor| async move {
                let mut transaction = books.transact_on(&actor, id.customer).await?;
                grants::get(&mut transaction.connection, id).await?.ok_or_else(|| Problem::not_found("grant"))?;
                let before = transaction.decide(id.customer, Command::CatchUp)?.balance;
                let after = transaction.decide(id.customer, Command::Expire { number: id.number })?.balance;
                let taken = before.saturating_sub(after);
                if !taken.is_zero() {
                    grants::mark_withdrawn(&mut transaction.connection, id, reason.as_deref(), transaction.now).await?;
                    let details = json!({"id": id, "old": {"remaining": taken}, "new": {"remaining": 0}, "reason": reason});
                    transaction.record(Action::ExpireGrant, id.customer, details);
                }
                transaction.commit().await?;
                Ok(taken)
            })
            .await
    }

    /// Expires grants and renews allowances of some idle customers, so that the books and webhooks have them on
    /// time. Returns for how many.
    pub async fn catch_up_some(self) -> Result<u64, Problem> {
        self.0.run(|books| async move { books.catch_up_some().await }).await
    }
}

impl Transaction<'_> {
    /// A repeat of an earlier grant returns that one. The same reference with other credits or money is left for the
    /// unique constraint to refuse.
    pub(crate) async fn grant_once(
        &mut self,
        customer: CustomerId,
        new: NewGrant,
    ) -> Result<Granted, Problem> {
        if let Some(reference) = &new.reference
            && let Some(grant) =
                grants::by_reference(&mut self.connection, customer, new.kind, reference).await?
            && (grant.credits, grant.amount) == (new.credits, new.amount)
        {
            return Ok(Granted {
                grant,
                balance: self.decide(customer, Command::CatchUp)?.balance,
                is_new: false,
            });
        }
        let changes = self.decide(customer, Command::Grant(new))?;
        let grant =
            Grant::last_made(customer, &changes.movements).ok_or_else(|| Problem::not_found("grant"))?;
        Ok(Granted { grant, balance: changes.balance, is_new: true })
    }
}
