//! Subscriptions set their customers' plans, and their invoices grant credits.

use paystile_ledger::Moment;

use crate::books::Transaction;
use crate::customers::existing;
use crate::model::{
    Code, CustomerId, Message, PaidSession, Payment, Problem, Subscription, SubscriptionStatus,
};
use crate::store::{customers, payments, subscriptions};

impl Transaction<'_> {
    pub(super) async fn subscription_of(
        &mut self,
        paid: &PaidSession,
    ) -> Result<Option<Subscription>, Problem> {
        let Some(id) = &paid.subscription_id else { return Ok(None) };
        Ok(Some(subscriptions::get(&mut self.connection, id).await?))
    }

    /// Gives a subscription its customer, and grants the invoices that came before.
    pub(super) async fn attach_subscription(
        &mut self,
        mut subscription: Subscription,
        customer: CustomerId,
    ) -> Result<(), Problem> {
        let plan = subscription.plan.clone().unwrap_or_default();
        if !self.rules().plans.contains_key(&plan) {
            let detail =
                format!("This subscription is for the plan {plan:?}, which the config no longer has.");
            return Err(Problem::new(Code::Conflict, detail).with("reason", "plan_removed"));
        }
        let newest = subscriptions::newest_live(&mut self.connection, customer).await?;
        let is_overridden = newest.is_some_and(|newest| newest.started_at > subscription.started_at);
        if is_overridden || !subscription.status.is_live() {
            // It gets the allowance that it would have had if its events had come in order.
            let current = self.account(customer)?.plan.clone();
            self.move_to_plan(customer, &plan).await?;
            self.catch_up(customer)?;
            self.set_plan(customer, &current);
        }
        subscription.customer_id = Some(customer);
        subscriptions::save(&mut self.connection, &subscription).await?;
        self.follow_subscriptions(customer, &subscription).await?;
        for mut invoice in payments::unmatched_invoices(&mut self.connection, &subscription.id).await? {
            self.match_invoice(&mut invoice).await?;
            self.reconcile_and_save(&mut invoice).await?;
        }
        Ok(())
    }

    /// Says whether the status was news.
    pub(super) async fn take_status(
        &mut self,
        id: &str,
        status: SubscriptionStatus,
        at: Moment,
    ) -> Result<bool, Problem> {
        let mut subscription = subscriptions::get(&mut self.connection, id).await?;
        let before = subscription.status;
        if !subscription.report(status, at) {
            return Ok(false);
        }
        subscriptions::save(&mut self.connection, &subscription).await?;
        if let Some(customer) = subscription.customer_id.filter(|_| status != before) {
            self.follow_subscriptions(customer, &subscription).await?;
        }
        Ok(true)
    }

    /// Moves the customer to the plan of its newest live subscription, or back to its base plan.
    async fn follow_subscriptions(&mut self, id: CustomerId, changed: &Subscription) -> Result<(), Problem> {
        let mut customer = existing(&mut self.connection, id).await?;
        if customer.erased_at.is_some() {
            return Ok(());
        }
        let base = customer.base_plan.take().unwrap_or_else(|| customer.plan.clone());
        (customer.plan, customer.base_plan) =
            match subscriptions::newest_live(&mut self.connection, id).await?.and_then(|live| live.plan) {
                Some(plan) => (plan, Some(base)),
                None => (base, None),
            };
        customers::update(&mut self.connection, &customer).await?;
        self.touch(id);
        self.move_to_plan(id, &customer.plan).await?;
        self.catch_up(id)?;
        let now = self.now;
        self.announce(|| Message::subscription_changed(changed, &customer.plan, now));
        Ok(())
    }

    /// Grants an invoice that pays for a new period of a known subscription. Any other gets a reason.
    pub(super) async fn match_invoice(&mut self, invoice: &mut Payment) -> Result<(), Problem> {
        invoice.reason = self.grant_invoice(invoice).await?.err().map(str::to_owned);
        Ok(())
    }

    async fn grant_invoice(&mut self, invoice: &mut Payment) -> Result<Result<(), &'static str>, Problem> {
        let Some(subscription) = self.subscription_of(&invoice.session).await? else {
            return Ok(Err("no_subscription"));
        };
        let Some(customer) = subscription.customer_id else { return Ok(Err("unknown_subscription")) };
        invoice.customer_id = Some(customer);
        if self.account(customer)?.is_erased() {
            invoice.session.email = None;
            return Ok(Err("erased_customer"));
        }
        let Some(end) = invoice.session.period_end else { return Ok(Err("no_new_period")) };
        if payments::is_period_granted(&mut self.connection, &subscription.id, end).await? {
            return Ok(Err("no_new_period"));
        }
        invoice.credits = subscription.credits;
        if subscription.credits.is_some() && end <= self.now {
            return Ok(Err("period_over"));
        }
        Ok(self.grant_payment(invoice, customer, subscription.credits).map_err(|_| "balance_full"))
    }
}
