//! Giving back what calls were charged.

mod bulk;

pub use bulk::BulkRefund;
use paystile_ledger::{Credits, GrantKind, Moment, Outcome, Refund};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use crate::access::Access;
use crate::model::{Action, Code, Grant, Problem, UsageId, audit, text};
pub use crate::store::bulk_refunds::RefundTotals;
use crate::store::usage;
use crate::usage::Usage;

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RefundRequest {
    /// By default, all that the call was charged.
    #[schema(value_type = Option<u64>, minimum = 1, maximum = 9_007_199_254_740_991_u64)]
    pub credits: Option<Credits>,
    #[schema(min_length = 1, max_length = 500)]
    pub reason: Option<String>,
    /// When the refund's grant expires.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Moment>,
}

/// A refund first repays what the customer owes. The fields of a grant are there if any of it is left for one.
#[derive(Debug, Serialize)]
pub struct Refunded {
    #[serde(flatten)]
    pub grant: Option<Grant>,
    /// With what was repaid.
    pub refunded: Credits,
    pub repaid: Credits,
    pub balance: Credits,
    pub owed: Credits,
}

#[derive(Clone, Copy)]
pub struct Refunds<'a>(pub(crate) &'a Access);

impl Refunds<'_> {
    /// A call is refunded once, in whole or in part.
    pub async fn refund(self, call: UsageId, request: RefundRequest) -> Result<Refunded, Problem> {
        let RefundRequest { credits, reason, expires_at } = request;
        let reason = text::optional_line("reason", reason.as_deref(), 500)?;
        let customer = Usage(self.0).get(call).await?.customer_id;
        self.0
            .write(|books, actor| async move {
                let mut transaction = books.transact_on(&actor, customer).await?;
                let row = usage::rows(&mut transaction.connection, &[call]).await?.pop();
                let row = row.ok_or_else(|| Problem::not_found("call"))?;
                if row.outcome == Outcome::Streaming && !row.charged.is_zero() {
                    let detail = "This socket is still open. Refund it once it has closed.";
                    return Err(Problem::new(Code::Conflict, detail).with("reason", "socket_open"));
                }
                let refund = Refund { credits, reason, expires_at, charged: row.charged, ..Refund::default() };
                let (refunded, owed) =
                    (refund.amount(), transaction.account(customer)?.account.standing().owed);
                let new =
                    json!({"id": call, "refunded": refunded, "reason": refund.reason, "expires_at": expires_at});
                transaction.record(Action::RefundCall, customer, audit::created(new));
                let changes =
                    transaction.refund(row, refund)?;
                let now = transaction.account(customer)?.account.standing();
                transaction.commit().await?;
                let grant = Grant::last_made(customer, &changes.movements)
                    .filter(|grant| grant.kind == GrantKind::Refund);
                Ok(Refunded {
                    grant,
                    refunded,
                    repaid: owed.saturating_sub(now.owed),
                    balance: now.balance,
                    owed: now.owed,
                })
            })
            .await
    }
}
