//! What each of Stripe's events changes.

use paystile_ledger::{Credits, Moment};
use serde_json::json;

use crate::books::Transaction;
use crate::model::{
    Action, CustomerId, Message, PaidSession, Payment, PaymentId, PaymentKind, Problem, Reversal, StoreError,
    SubscriptionStatus, audit,
};
use crate::store::{Connection, payment_sources, payments, reversals, subscriptions};

/// The facts of one of Stripe's events.
#[derive(Clone, Debug)]
pub enum PaymentEvent {
    /// A Checkout Session has finished. `credits` and `plan` are those of its pack.
    Checkout {
        session: PaidSession,
        credits: Option<Credits>,
        plan: Option<String>,
        needed_payment: bool,
        created_at: Moment,
    },
    /// `sources` are the payment intents and charges that paid it, as far as the event names them.
    InvoicePaid {
        invoice: PaidSession,
        sources: Vec<String>,
    },
    InvoicePaidBy {
        invoice_id: String,
        source_id: String,
    },
    /// `charge_id` is there if the reversal's source is that charge's intent.
    Reversal {
        reversal: Reversal,
        charge_id: Option<String>,
    },
    Subscription {
        id: String,
        status: SubscriptionStatus,
        at: Moment,
    },
}

#[derive(Debug)]
pub enum Received {
    /// A payment that was not known before.
    Payment(Box<Payment>),
    /// Any other news.
    Recorded,
    Repeated,
}

impl Received {
    fn recorded_if(is_news: bool) -> Self {
        if is_news { Self::Recorded } else { Self::Repeated }
    }
}

impl PaymentEvent {
    pub fn is_about_subscriptions(&self) -> bool {
        matches!(self, Self::InvoicePaid { .. } | Self::InvoicePaidBy { .. } | Self::Subscription { .. })
    }

    fn for_audit_log(&self) -> (Action, serde_json::Value) {
        match self {
            Self::Checkout { session, plan: Some(plan), .. } => (
                Action::ChangeSubscription,
                json!({"subscription_id": session.subscription_id, "plan": plan}),
            ),
            Self::Checkout { session: paid, .. } | Self::InvoicePaid { invoice: paid, .. } => {
                (Action::ReceivePayment, json!({"session_id": paid.session_id}))
            }
            Self::InvoicePaidBy { invoice_id, source_id } => {
                (Action::LinkPayment, json!({"session_id": invoice_id, "source_id": source_id}))
            }
            Self::Reversal { reversal: Reversal { id, source_id, kind, stage, amount, .. }, .. } => (
                Action::ReversePayment,
                json!({"id": id, "source_id": source_id, "kind": kind, "stage": stage, "amount": amount}),
            ),
            Self::Subscription { id, status, .. } => {
                (Action::ChangeSubscription, json!({"subscription_id": id, "status": status}))
            }
        }
    }

    pub(super) fn named_customer(&self) -> Option<CustomerId> {
        let Self::Checkout { session, .. } = self else { return None };
        session.client_reference_id.as_deref()?.parse().ok()
    }

    /// The only customer whose account the event can change.
    pub(super) async fn customer(
        &self,
        connection: &mut Connection,
    ) -> Result<Option<CustomerId>, StoreError> {
        Ok(match self {
            Self::Checkout { .. } => self.named_customer(),
            Self::InvoicePaid { invoice: PaidSession { subscription_id: Some(id), .. }, .. }
            | Self::Subscription { id, .. } => subscriptions::get(connection, id).await?.customer_id,
            Self::InvoicePaid { .. } => None,
            Self::InvoicePaidBy { invoice_id, .. } => {
                payments::of_session(connection, invoice_id).await?.and_then(|paid| paid.customer_id)
            }
            Self::Reversal { reversal, .. } => {
                payments::of_source(connection, &reversal.source_id).await?.and_then(|paid| paid.customer_id)
            }
        })
    }
}

impl Transaction<'_> {
    /// An event that is news gets a row in the audit log. `id` is for the payment, if the event brings a new one.
    pub(super) async fn take_and_record(
        &mut self,
        event: PaymentEvent,
        customer: Option<CustomerId>,
        id: PaymentId,
    ) -> Result<Received, Problem> {
        let account = |transaction: &Self| {
            let stored = transaction.account(customer?).ok()?;
            Some(json!({"plan": stored.plan, "balance": stored.account.balance()}))
        };
        let ((action, facts), old) = (event.for_audit_log(), account(self));
        let received = self.take_event(event, id).await?;
        let details = match &received {
            Received::Repeated => return Ok(received),
            Received::Payment(payment) => audit::created(payment.for_audit_log()),
            Received::Recorded => json!({"event": facts, "old": old, "new": account(self)}),
        };
        self.record(action, customer.filter(|_| old.is_some()), details);
        Ok(received)
    }

    async fn take_event(&mut self, event: PaymentEvent, id: PaymentId) -> Result<Received, Problem> {
        let customer = self.live_customer(event.named_customer());
        if let PaymentEvent::Checkout { session: paid, .. } | PaymentEvent::InvoicePaid { invoice: paid, .. } =
            &event
            && payments::of_session(&mut self.connection, &paid.session_id).await?.is_some()
        {
            return Ok(Received::Repeated);
        }
        let is_erased =
            customer.is_none() && event.named_customer().is_some_and(|id| self.account(id).is_ok());
        match event {
            PaymentEvent::Checkout { mut session, credits, plan, needed_payment, created_at } => {
                session.email.take_if(|_| is_erased);
                let payment = Payment::new(id, PaymentKind::Checkout, session, self.now);
                let payment = Payment { customer_id: customer, credits, ..payment };
                match plan {
                    Some(plan) => self.take_subscription(payment, plan, created_at).await,
                    None => self.take_purchase(payment, needed_payment).await,
                }
            }
            PaymentEvent::InvoicePaid { invoice, sources } => {
                self.take_invoice(Payment::new(id, PaymentKind::Invoice, invoice, self.now), &sources).await
            }
            PaymentEvent::InvoicePaidBy { invoice_id, source_id } => {
                self.take_source(&invoice_id, &source_id).await.map(Received::recorded_if)
            }
            PaymentEvent::Reversal { reversal, charge_id } => {
                self.take_reversal(reversal, charge_id.as_deref()).await.map(Received::recorded_if)
            }
            PaymentEvent::Subscription { id, status, at } => {
                self.take_status(&id, status, at).await.map(Received::recorded_if)
            }
        }
    }

    /// One that needed no payment is left to the operator, who alone knows whether it should give credits.
    async fn take_purchase(
        &mut self,
        mut payment: Payment,
        needed_payment: bool,
    ) -> Result<Received, Problem> {
        let reason = match (payment.customer_id, payment.credits) {
            _ if !needed_payment => Some("no_payment_required"),
            (None, _) => Some("unknown_customer"),
            (_, None) => Some("unknown_pack"),
            (Some(customer), credits) => {
                self.grant_payment(&mut payment, customer, credits).err().map(|_| "balance_full")
            }
        };
        self.keep_session(payment, reason).await
    }

    /// The session grants nothing, since the first invoice has an event of its own.
    async fn take_subscription(
        &mut self,
        payment: Payment,
        plan: String,
        started_at: Moment,
    ) -> Result<Received, Problem> {
        let Some(mut subscription) = self.subscription_of(&payment.session).await? else {
            return self.keep_session(payment, Some("no_subscription")).await;
        };
        if subscription.plan.is_some() {
            return Ok(Received::Repeated);
        }
        (subscription.plan, subscription.credits) = (Some(plan), payment.credits);
        subscription.started_at = Some(started_at);
        if let Some(customer) = payment.customer_id {
            self.attach_subscription(subscription, customer).await?;
            return Ok(Received::Recorded);
        }
        subscriptions::save(&mut self.connection, &subscription).await?;
        let payment = Payment { kind: PaymentKind::Subscription, credits: None, ..payment };
        self.keep_session(payment, Some("unknown_customer")).await
    }

    async fn keep_session(
        &mut self,
        mut payment: Payment,
        reason: Option<&str>,
    ) -> Result<Received, Problem> {
        payment.reason = reason.map(str::to_owned);
        if let Some(intent) = &payment.session.payment_intent_id {
            // Stripe may make an invoice for the session too, but the credits are the session's.
            payment_sources::set(&mut self.connection, intent, &payment.session.session_id).await?;
        }
        self.keep_new(payment).await
    }

    async fn take_invoice(&mut self, mut invoice: Payment, sources: &[String]) -> Result<Received, Problem> {
        let paid = &mut invoice.session;
        for source in sources {
            payment_sources::add(&mut self.connection, source, &paid.session_id).await?;
        }
        paid.payment_intent_id = payment_sources::intent_of(&mut self.connection, &paid.session_id).await?;
        self.match_invoice(&mut invoice).await?;
        self.keep_new(invoice).await
    }

    async fn keep_new(&mut self, mut payment: Payment) -> Result<Received, Problem> {
        let now = self.now;
        self.announce(|| Message::payment_received(&payment, now));
        self.reconcile_and_save(&mut payment).await?;
        Ok(Received::Payment(Box::new(payment)))
    }

    async fn take_source(&mut self, invoice_id: &str, source_id: &str) -> Result<bool, Problem> {
        if !payment_sources::add(&mut self.connection, source_id, invoice_id).await? {
            return Ok(false);
        }
        if let Some(mut invoice) = payments::of_session(&mut self.connection, invoice_id).await? {
            invoice.session.payment_intent_id =
                payment_sources::intent_of(&mut self.connection, invoice_id).await?;
            self.reconcile_and_save(&mut invoice).await?;
        }
        Ok(true)
    }

    async fn take_reversal(&mut self, reversal: Reversal, charge_id: Option<&str>) -> Result<bool, Problem> {
        let payment = payments::of_source(&mut self.connection, &reversal.source_id).await?;
        let mut is_news = false;
        if let Some(charge_id) = charge_id {
            is_news = payment_sources::add(&mut self.connection, charge_id, &reversal.source_id).await?;
        }
        let known = reversals::get(&mut self.connection, &reversal.id).await?;
        let merged = match &known {
            Some(known) => known.merged(reversal),
            None => reversal,
        };
        if known.as_ref() != Some(&merged) {
            reversals::save(&mut self.connection, &merged).await?;
            is_news = true;
        }
        if let Some(mut payment) = payment.filter(|_| is_news) {
            self.reconcile_and_save(&mut payment).await?;
        }
        Ok(is_news)
    }
}
