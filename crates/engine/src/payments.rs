//! Money that came in. Each paid session is kept, and is granted at most once.

use paystile_ledger::{Command, Credits, GrantKind, NewGrant};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::access::Access;
use crate::books::Transaction;
use crate::model::page::id_filter;
use crate::model::{
    Actor, Code, CustomerId, GrantId, Page, Paging, PaidSession, Payment, PaymentId, PaymentStatus, Problem,
};
use crate::store::payments;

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

/// Payments through Stripe.
#[derive(Clone, Copy)]
pub struct Payments<'a>(pub(crate) &'a Access);

impl Payments<'_> {
    /// `credits` are those of the session's pack, if it has one. `None` for a session that was received before.
    /// One that needed no payment is left to the operator, who alone knows whether it should give credits.
    pub async fn receive(
        self,
        session: PaidSession,
        credits: Option<Credits>,
        needed_payment: bool,
    ) -> Result<Option<Payment>, Problem> {
        let named: Option<CustomerId> = session.client_reference_id.as_deref().and_then(|id| id.parse().ok());
        self.0
            .run(|books| async move {
                let mut transaction = books.transact(Actor::Stripe, named.as_slice()).await?;
                let mut payment = Payment {
                    id: PaymentId(books.new_record_id()),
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
                    (Some(customer), Some(credits)) => transaction
                        .grant_payment(&mut payment, customer, credits)
                        .err()
                        .map(|_| "balance_full"),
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

    pub async fn list(self, filter: PaymentFilter, paging: Paging) -> Result<Page<Payment>, Problem> {
        let before = paging.after()?;
        let Ok(customer) = id_filter(filter.customer.as_deref()) else { return Ok(Page::default()) };
        let limit = paging.rows_to_read();
        let found = self.0.read(move |connection| {
            Box::pin(payments::list(connection, customer, filter.status, before, limit))
        });
        Ok(paging.page(found.await?, |payment| payment.id))
    }

    /// Grants a payment that is unmatched, or was dismissed.
    pub async fn assign(self, id: PaymentId, assignment: Assignment) -> Result<Payment, Problem> {
        let no_customer = || Problem::invalid("customer_id", "must be the id of a customer");
        let customer: CustomerId = assignment.customer_id.trim().parse().map_err(|_| no_customer())?;
        self.0
            .write(|books, actor| async move {
                let mut transaction = books.transact(actor, &[customer]).await?;
                let mut payment = transaction.ungranted_payment(id).await?;
                transaction.account(customer).map_err(|_| no_customer())?;
                let credits = assignment.credits.or(payment.credits);
                let credits = credits.ok_or_else(|| {
                    Problem::invalid("credits", "is required, as this payment matched no pack")
                })?;
                transaction.grant_payment(&mut payment, customer, credits)?;
                payments::update(&mut transaction.connection, &payment).await?;
                transaction.commit().await?;
                Ok(payment)
            })
            .await
    }

    /// Takes a payment off the unmatched list, and grants nothing.
    pub async fn dismiss(self, id: PaymentId) -> Result<Payment, Problem> {
        self.0
            .write(|books, actor| async move {
                let mut transaction = books.transact(actor, &[]).await?;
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
        let grant = NewGrant { reference, ..NewGrant::new(GrantKind::Payment, credits) };
        self.decide(customer, Command::Grant(grant))?;
        payment.grant_id = Some(GrantId { customer, number: self.account(customer)?.account.grants_made() });
        (payment.status, payment.customer_id, payment.credits) =
            (PaymentStatus::Granted, Some(customer), Some(credits));
        Ok(())
    }
}
