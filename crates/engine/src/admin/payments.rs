//! Money that came in. Each paid session is kept, and is granted at most once.

use paystile_ledger::{Command, Credits, GrantKind, Moment, NewGrant};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::page::id_filter;
use crate::store::payments;
use crate::transaction::Transaction;
use crate::{Code, CustomerId, Engine, GrantId, Page, Paging, PaymentId, Problem};

paystile_ledger::named_enum! {
    #[derive(ToSchema)]
    PaymentStatus {
        Granted = "granted",
        Unmatched = "unmatched",
        Dismissed = "dismissed",
    }
}

/// What Stripe says of a Checkout Session that was paid.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct PaidSession {
    pub session_id: String,
    pub client_reference_id: Option<String>,
    pub payment_link_id: Option<String>,
    /// Stripe's refunds and disputes name this.
    pub payment_intent_id: Option<String>,
    /// The payer's.
    pub email: Option<String>,
    /// In the currency's smallest unit.
    pub amount: Option<i64>,
    pub currency: Option<String>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Payment {
    #[schema(value_type = String)]
    pub id: PaymentId,
    pub status: PaymentStatus,
    /// Why it was not granted when it came: `unknown_customer`, `unknown_pack`, `balance_full` or `no_payment_required`.
    pub reason: Option<String>,
    #[schema(value_type = Option<String>)]
    pub customer_id: Option<CustomerId>,
    #[schema(value_type = Option<u64>)]
    pub credits: Option<Credits>,
    #[schema(value_type = Option<String>)]
    pub grant_id: Option<GrantId>,
    #[serde(flatten)]
    pub session: PaidSession,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Moment,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Assignment {
    pub customer_id: String,
    /// By default those of the pack that was bought.
    #[schema(value_type = Option<u64>, minimum = 1, maximum = 9_007_199_254_740_991_u64)]
    pub credits: Option<Credits>,
}

#[derive(Clone, Debug, Default)]
pub struct PaymentFilter {
    pub customer: Option<String>,
    pub status: Option<PaymentStatus>,
}

impl Engine {
    /// `credits` are those of the session's pack, if it has one. `None` for a session that was received before.
    /// One that needed no payment is left to the operator, who alone knows whether it should give credits.
    pub async fn receive_payment(
        &self,
        session: PaidSession,
        credits: Option<Credits>,
        needed_payment: bool,
    ) -> Result<Option<Payment>, Problem> {
        let named: Option<CustomerId> = session.client_reference_id.as_deref().and_then(|id| id.parse().ok());
        self.run(|core| async move {
            let mut transaction = core.transact(named.as_slice()).await?;
            let mut payment = Payment {
                id: PaymentId(core.new_record_id()),
                status: PaymentStatus::Unmatched,
                reason: None,
                customer_id: named.filter(|&customer| transaction.account(customer).is_ok()),
                credits,
                grant_id: None,
                session,
                created_at: transaction.now,
            };
            let reason = match (payment.customer_id, credits) {
                _ if !needed_payment => Some("no_payment_required"),
                (None, _) => Some("unknown_customer"),
                (_, None) => Some("unknown_pack"),
                (Some(customer), Some(credits)) => {
                    transaction.grant_payment(&mut payment, customer, credits).err().map(|_| "balance_full")
                }
            };
            payment.reason = reason.map(str::to_owned);
            if !payments::insert(&mut transaction.connection, &payment).await? {
                return Ok(None);
            }
            transaction.commit().await?;
            Ok(Some(payment))
        })
        .await
    }

    pub async fn payments(&self, filter: PaymentFilter, paging: Paging) -> Result<Page<Payment>, Problem> {
        let before = paging.after()?;
        let Ok(customer) = id_filter(filter.customer.as_deref()) else { return Ok(Page::default()) };
        self.run(|core| async move {
            let mut connection = core.store.peek().await?;
            let found =
                payments::list(&mut connection, customer, filter.status, before, paging.rows_to_read())
                    .await?;
            Ok(paging.page(found, |payment| payment.id))
        })
        .await
    }

    /// Grants a payment that is unmatched, or was dismissed.
    pub async fn assign_payment(&self, id: PaymentId, assignment: Assignment) -> Result<Payment, Problem> {
        let no_customer = || Problem::invalid("customer_id", "must be the id of a customer");
        let customer: CustomerId = assignment.customer_id.trim().parse().map_err(|_| no_customer())?;
        self.run(|core| async move {
            let mut transaction = core.transact(&[customer]).await?;
            let mut payment = transaction.ungranted_payment(id).await?;
            transaction.account(customer).map_err(|_| no_customer())?;
            let credits = assignment.credits.or(payment.credits);
            let credits = credits
                .ok_or_else(|| Problem::invalid("credits", "is required, as this payment matched no pack"))?;
            transaction.grant_payment(&mut payment, customer, credits)?;
            payments::update(&mut transaction.connection, &payment).await?;
            transaction.commit().await?;
            Ok(payment)
        })
        .await
    }

    /// Takes a payment off the unmatched list, and grants nothing.
    pub async fn dismiss_payment(&self, id: PaymentId) -> Result<Payment, Problem> {
        self.run(|core| async move {
            let mut transaction = core.transact(&[]).await?;
            let payment =
                Payment { status: PaymentStatus::Dismissed, ..transaction.ungranted_payment(id).await? };
            payments::update(&mut transaction.connection, &payment).await?;
            transaction.commit().await?;
            Ok(payment)
        })
        .await
    }
}

impl Transaction<'_> {
    async fn ungranted_payment(&mut self, id: PaymentId) -> Result<Payment, Problem> {
        let payment =
            payments::lock(&mut self.connection, id).await?.ok_or_else(|| Problem::not_found("payment"))?;
        match payment.grant_id {
            Some(grant) => Err(Problem::new(
                Code::Conflict,
                format!(
                    "This payment is granted already. To take its credits back, delete the grant {grant}."
                ),
            )),
            None => Ok(payment),
        }
    }

    fn grant_payment(
        &mut self,
        payment: &mut Payment,
        customer: CustomerId,
        credits: Credits,
    ) -> Result<(), Problem> {
        let reference = Some(payment.session.session_id.clone());
        let grant = NewGrant { kind: GrantKind::Payment, credits, reason: None, reference, expires_at: None };
        self.decide(customer, Command::Grant(grant))?;
        payment.grant_id = Some(GrantId { customer, number: self.account(customer)?.account.grants_made() });
        (payment.status, payment.customer_id, payment.credits) =
            (PaymentStatus::Granted, Some(customer), Some(credits));
        Ok(())
    }
}
