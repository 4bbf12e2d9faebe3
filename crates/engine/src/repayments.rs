//! What invoiced customers owe, and their payments towards it.

use paystile_ledger::{Command, Credits, Money, Repayment, RepaymentKind};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use crate::access::Access;
use crate::model::page::TextCursor;
use crate::model::{Action, Code, CustomerId, Page, Paging, Problem, RepaymentRecord, text};
use crate::store::{accounts, repayments};

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RepaymentRequest {
    /// At most what the customer owes.
    #[schema(value_type = u64, minimum = 1, maximum = 9_007_199_254_740_991_u64)]
    pub credits: Credits,
    /// Such as an invoice's number. It makes the request safe to repeat.
    #[schema(min_length = 1, max_length = 255)]
    pub reference: String,
    /// What was paid, in the currency's smallest unit. It is sold and earned today.
    #[schema(value_type = Option<u64>, maximum = 10_000_000_000_000_u64)]
    pub amount: Option<Money>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Repaid {
    #[serde(flatten)]
    pub repayment: RepaymentRecord,
    /// What the customer owes now.
    #[schema(value_type = u64)]
    pub owed: Credits,
    /// False when an earlier request with the same reference made the repayment.
    #[serde(skip)]
    pub is_new: bool,
}

pub struct Debts {
    pub total: i64,
    /// The largest first.
    pub largest: Vec<(CustomerId, Credits)>,
}

#[derive(Clone, Copy)]
pub struct Repayments<'a>(pub(crate) &'a Access);

impl Repayments<'_> {
    pub async fn create(self, customer: CustomerId, request: RepaymentRequest) -> Result<Repaid, Problem> {
        let (credits, reference) = (request.credits, text::line("reference", &request.reference, 255)?);
        let amount = self.0.books.rules.load().check_amount(request.amount)?;
        self.0
            .write(|books, actor| async move {
                let mut transaction = books.transact_on(&actor, customer).await?;
                let owed = transaction.account(customer)?.account.standing().owed;
                if let Some(first) =
                    repayments::by_reference(&mut transaction.connection, customer, &reference).await?
                {
                    if (first.credits, first.amount) == (credits, amount) {
                        return Ok(Repaid { repayment: first, owed, is_new: false });
                    }
                    let detail =
                        "This reference belongs to a repayment of another amount. Use a new reference.";
                    return Err(Problem::new(Code::ReferenceConflict, detail).with("field", "reference"));
                }
                let new =
                    Repayment { kind: RepaymentKind::Payment, credits, amount, reference: reference.clone() };
                transaction.decide(customer, Command::Repay(new))?;
                let old = json!({"owed": owed});
                let (owed, created_at) =
                    (transaction.account(customer)?.account.standing().owed, transaction.now);
                let new = json!({"credits": credits, "amount": amount, "reference": reference, "owed": owed});
                transaction.record(Action::Repay, customer, json!({"old": old, "new": new}));
                transaction.commit().await?;
                let repayment =
                    RepaymentRecord { customer_id: customer, reference, credits, amount, created_at };
                Ok(Repaid { repayment, owed, is_new: true })
            })
            .await
    }

    pub async fn list(self, customer: CustomerId, paging: Paging) -> Result<Page<RepaymentRecord>, Problem> {
        let (before, limit) = (paging.after::<TextCursor>()?.map(|cursor| cursor.0), paging.rows_to_read());
        self.0
            .run(|books| async move {
                let mut connection = books.reader().await?;
                crate::customers::existing(&mut connection, customer).await?;
                let found = repayments::list(&mut connection, customer, before, limit).await?;
                Ok(paging.page(found, |repayment| TextCursor(repayment.reference.clone())))
            })
            .await
    }

    /// With the `most` customers who owe the most.
    pub async fn debts(self, most: usize) -> Result<Debts, Problem> {
        self.0
            .run_report(|books| async move {
                let (total, largest) = accounts::debts(&mut books.usage_reader().await?, most).await?;
                Ok(Debts { total, largest })
            })
            .await
    }
}
