//! Charges that the operator makes, for work that is measured after its call.

use paystile_ledger::{Credits, GrantKind};
use serde::Deserialize;
use serde_json::json;
use utoipa::ToSchema;

use crate::access::Access;
use crate::model::{Action, CustomerId, Problem, UsageRow, audit, text};
use crate::store::{Connection, charges, grants, usage};

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ChargeRequest {
    #[schema(value_type = u64, minimum = 1, maximum = 9_007_199_254_740_991_u64)]
    pub credits: Credits,
    /// Makes the request safe to repeat: a customer is charged once for one reference. The customer sees it.
    #[schema(min_length = 1, max_length = 255)]
    pub reference: String,
    /// The name of the route that reports count it under.
    pub route: Option<String>,
    /// The customer sees it.
    #[schema(min_length = 1, max_length = 500)]
    pub reason: Option<String>,
}

pub struct Charged {
    pub row: UsageRow,
    /// False when an earlier request with the same reference made the charge.
    pub is_new: bool,
}

#[derive(Clone, Copy)]
pub struct Charges<'a>(pub(crate) &'a Access);

impl Charges<'_> {
    pub async fn create(self, customer: CustomerId, request: ChargeRequest) -> Result<Charged, Problem> {
        let ChargeRequest { credits, reference, route, reason } = request;
        if credits.is_zero() {
            return Err(Problem::invalid("credits", "must be at least 1"));
        }
        let reference = text::line("reference", &reference, 255)?;
        let reason = text::optional_line("reason", reason.as_deref(), 500)?;
        self.0
            .write(|books, actor| async move {
                let mut transaction = books.transact_on(&actor, customer).await?;
                let plan = transaction.account(customer)?.plan.clone();
                // Before the route is checked, since the config may have changed since the first request.
                match earlier(&mut transaction.connection, customer, &reference).await? {
                    Some(row) if row.price == credits => return Ok(Charged { row, is_new: false }),
                    Some(_) => return Err(charges::conflict().into()),
                    None => {}
                }
                route
                    .iter()
                    .try_for_each(|route| books.rules.load().require_route("route", route).map(drop))?;
                let id = books.ids.usage(transaction.now, fastrand::u32(..));
                let row = UsageRow::of_charge(
                    id,
                    customer,
                    reference,
                    plan,
                    route.as_deref().unwrap_or(UsageRow::NO_ROUTE).into(),
                );
                let mut row = UsageRow { price: credits, reason: reason.map(Into::into), ..row };
                transaction.settle_whole(&mut row).await?;
                charges::insert(&mut transaction.connection, &row).await?;
                let new = json!({"id": id, "credits": credits, "reference": row.idempotency_key, "route": route, "reason": row.reason});
                transaction.record(Action::Charge, customer, audit::created(new));
                transaction.commit().await?;
                Ok(Charged { row, is_new: true })
            })
            .await
    }
}

/// The row that has this reference, even if retention has deleted it from the log.
async fn earlier(
    connection: &mut Connection,
    customer: CustomerId,
    reference: &str,
) -> Result<Option<UsageRow>, Problem> {
    let Some(row) = charges::by_reference(connection, customer, reference).await? else { return Ok(None) };
    if let Some(logged) = usage::rows(connection, &[row.id]).await?.pop() {
        return Ok(Some(logged));
    }
    let refund = grants::by_reference(connection, customer, GrantKind::Refund, &row.id.to_string()).await?;
    let refunded = refund.as_ref().map_or(Credits::ZERO, |grant| grant.credits);
    Ok(Some(UsageRow { refunded_at: refund.map(|grant| grant.created_at), refunded, ..row }))
}
