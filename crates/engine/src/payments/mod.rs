//! Money that came in through Stripe. Each event's facts are stored, and the books then follow from all the
//! facts, so events may repeat and may come in any order.

mod events;
mod granting;
mod subscriptions;

pub use events::{PaymentEvent, Received};
use paystile_ledger::Credits;
use serde::Deserialize;
use utoipa::ToSchema;

use crate::access::Access;
use crate::books::{Books, Transaction};
use crate::model::page::id_filter;
use crate::model::{
    Action, Actor, Code, CustomerId, Page, Paging, Payment, PaymentId, PaymentKind, PaymentStatus, Problem,
    Subscription, audit,
};
use crate::store::{self, payments};

/// How often an event starts again because it concerns another customer than the one that is locked.
const MOST_TRIES: usize = 5;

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
    /// Whether it is unmatched or has an `attention`.
    pub needs_attention: Option<bool>,
}

/// Payments through Stripe.
#[derive(Clone, Copy)]
pub struct Payments<'a>(pub(crate) &'a Access);

impl Payments<'_> {
    pub async fn receive(self, event: PaymentEvent) -> Result<Received, Problem> {
        self.0
            .run(|books| async move {
                let _plans_stay = books.plan_lock.read().await;
                let mut locked = event.named_customer();
                for _ in 0..MOST_TRIES {
                    let mut transaction = begin(&books, &Actor::Stripe, locked).await?;
                    let concerned = event.customer(&mut transaction.connection).await?;
                    if concerned.is_none() || concerned == locked {
                        let received = transaction
                            .take_and_record(event, concerned, PaymentId(books.new_record_id()))
                            .await?;
                        transaction.commit().await?;
                        return Ok(received);
                    }
                    locked = concerned;
                }
                Err(Problem::store_unavailable())
            })
            .await
    }

    pub async fn list(self, filter: PaymentFilter, paging: Paging) -> Result<Page<Payment>, Problem> {
        let before = paging.after()?;
        let Ok(customer) = id_filter(filter.customer.as_deref()) else { return Ok(Page::default()) };
        let limit = paging.rows_to_read();
        let found = self.0.read(move |connection| {
            Box::pin(payments::list(
                connection,
                customer,
                filter.status,
                filter.needs_attention,
                before,
                limit,
            ))
        });
        Ok(paging.page(found.await?, |payment| payment.id))
    }

    /// Whether a pack has ever sold one.
    pub async fn has_subscriptions(self) -> Result<bool, Problem> {
        self.0.read(|connection| Box::pin(store::subscriptions::any_sold(connection))).await
    }

    /// The one that sets the customer's plan.
    pub async fn live_subscription(self, customer: CustomerId) -> Result<Option<Subscription>, Problem> {
        self.0.read(move |connection| Box::pin(store::subscriptions::newest_live(connection, customer))).await
    }

    /// Grants a payment that is unmatched, or was dismissed.
    pub async fn assign(self, id: PaymentId, assignment: Assignment) -> Result<Payment, Problem> {
        let no_customer = || Problem::invalid("customer_id", "must be the id of a customer");
        let customer: CustomerId = assignment.customer_id.trim().parse().map_err(|_| no_customer())?;
        self.0
            .write(|books, actor| async move {
                let _plans_stay = books.plan_lock.read().await;
                let mut transaction = begin(&books, &actor, Some(customer)).await?;
                let mut payment = transaction.payment(id).await?;
                if payment.status == PaymentStatus::Granted {
                    return Err(granted_already(&payment));
                }
                let old = payment.for_audit_log();
                transaction.live_customer(Some(customer)).ok_or_else(no_customer)?;
                transaction.assign_payment(&mut payment, customer, assignment.credits).await?;
                transaction.reconcile_and_save(&mut payment).await?;
                transaction.record_payment(Action::AssignPayment, &old, &payment);
                transaction.commit().await?;
                Ok(payment)
            })
            .await
    }

    /// Takes a payment off the list of those that need attention. It changes no credits and no money.
    pub async fn dismiss(self, id: PaymentId) -> Result<Payment, Problem> {
        self.0
            .write(|books, actor| async move {
                let mut transaction = begin(&books, &actor, None).await?;
                let mut payment = transaction.payment(id).await?;
                let old = payment.for_audit_log();
                match (payment.status, payment.attention.take()) {
                    (PaymentStatus::Granted, None) => return Err(granted_already(&payment)),
                    (PaymentStatus::Granted, Some(_)) => {}
                    _ => payment.status = PaymentStatus::Dismissed,
                }
                payments::save(&mut transaction.connection, &payment).await?;
                transaction.record_payment(Action::DismissPayment, &old, &payment);
                transaction.commit().await?;
                Ok(payment)
            })
            .await
    }
}

async fn begin<'a>(
    books: &'a Books,
    actor: &Actor,
    customer: Option<CustomerId>,
) -> Result<Transaction<'a>, Problem> {
    let mut transaction = books.transact(actor, customer.as_slice()).await?;
    payments::lock_all(&mut transaction.connection).await?;
    Ok(transaction)
}

fn granted_already(payment: &Payment) -> Problem {
    let advice =
        payment.grant_id.map(|grant| format!(" To take its credits back, delete the grant {grant}."));
    Problem::new(Code::Conflict, format!("This payment is granted already.{}", advice.unwrap_or_default()))
        .with("reason", "granted_already")
}

impl Transaction<'_> {
    /// The customer, if it is locked and not erased.
    fn live_customer(&self, customer: Option<CustomerId>) -> Option<CustomerId> {
        customer.filter(|&customer| self.account(customer).is_ok_and(|account| !account.is_erased()))
    }

    fn record_payment(&mut self, action: Action, old: &Payment, new: &Payment) {
        if let Some(details) = audit::changed(old, &new.for_audit_log()) {
            self.record(action, new.customer_id, details);
        }
    }

    async fn payment(&mut self, id: PaymentId) -> Result<Payment, Problem> {
        payments::get(&mut self.connection, id).await?.ok_or_else(|| Problem::not_found("payment"))
    }

    async fn assign_payment(
        &mut self,
        payment: &mut Payment,
        customer: CustomerId,
        credits: Option<Credits>,
    ) -> Result<(), Problem> {
        let subscription = self.subscription_of(&payment.session).await?;
        match (payment.kind, subscription) {
            (PaymentKind::Subscription, Some(_)) if credits.is_some() => {
                Err(Problem::invalid("credits", "must be left out, as a subscription's invoices grant them")
                    .with("reason", "by_invoices"))
            }
            (PaymentKind::Subscription, Some(subscription)) => {
                (payment.status, payment.customer_id) = (PaymentStatus::Granted, Some(customer));
                self.attach_subscription(subscription, customer).await
            }
            (PaymentKind::Invoice, Some(subscription)) if subscription.customer_id.is_some() => {
                self.grant_payment(payment, customer, credits.or(payment.credits))
            }
            _ => {
                let credits = credits.or(payment.credits).ok_or_else(|| {
                    Problem::invalid("credits", "is required, as this payment matched no pack")
                        .with("reason", "no_pack")
                })?;
                self.grant_payment(payment, customer, Some(credits))
            }
        }
    }
}
