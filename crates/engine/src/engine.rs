//! Opens the parts of the engine, and hands them out.

use std::sync::Arc;

use paystile_ledger::{Calendar, Day, Moment};

use crate::access::Access;
use crate::audit::Audit;
use crate::books::{Books, Status};
use crate::call::Calls;
use crate::charges::Charges;
use crate::customers::{Customers, SearchIndex};
use crate::grants::Grants;
use crate::idempotency::Idempotency;
use crate::keys::Keys;
use crate::mail::Mail;
use crate::model::{Actor, CustomerId, Operator, Problem, Rules, StoreError, Visitor};
use crate::operators::Operators;
use crate::outbox::Outbox;
use crate::payments::Payments;
use crate::people::People;
use crate::redis::{RedisStatus, SharedLimits};
use crate::refunds::Refunds;
use crate::repayments::Repayments;
use crate::settings::Settings;
use crate::signups::Signups;
use crate::submissions::Submissions;
use crate::support::Support;
use crate::usage::Usage;
use crate::users::Users;

/// A handle on the books. Clones share one store; it works from any runtime.
#[derive(Clone)]
pub struct Engine(Access);

impl Engine {
    /// Opens the database, migrates it, and finishes what the last run left. The handle acts as root.
    pub async fn open(settings: Settings) -> Result<Self, StoreError> {
        let connections = settings.books.connections;
        let (books, threads) = Books::open(settings.books).await?;
        let mut shared_limits = None;
        if let Some(server) = settings.redis {
            let starting = books.tasks.spawn(SharedLimits::start(server, books.tasks.closing.clone()));
            shared_limits = Some(starting.await.map_err(StoreError::other)?);
        }
        Ok(Self(Access::new(books, threads, connections, shared_limits)))
    }

    /// Saves what is pending. Call it once no call is running.
    pub async fn close(&self) {
        Arc::clone(&self.0.books).close().await;
    }

    /// A handle for a visitor who is not known yet. Its work never delays the operator's.
    pub fn for_anonymous(&self) -> Self {
        Self(self.0.for_anonymous())
    }

    /// A handle for one request of a customer's, held to that customer's quotas.
    pub fn for_customer(&self, customer: CustomerId) -> Result<Self, Problem> {
        self.0.for_customer(customer).map(Self)
    }

    /// A handle whose changes are recorded as this operator's.
    pub fn for_operator(&self, operator: Operator) -> Self {
        Self(self.0.acting_as(Actor::Operator(Arc::new(operator))))
    }

    /// The same request of a customer's, with the rights of this visitor. Its changes are recorded as theirs.
    pub fn for_visitor(&self, visitor: Arc<Visitor>) -> Self {
        Self(self.0.acting_as(Actor::Visitor(visitor)))
    }

    pub fn calls(&self) -> Calls<'_> {
        Calls(&self.0)
    }

    pub fn customers(&self) -> Customers<'_> {
        Customers(&self.0)
    }

    pub fn search_index(&self) -> SearchIndex<'_> {
        SearchIndex(&self.0)
    }

    pub fn keys(&self) -> Keys<'_> {
        Keys(&self.0)
    }

    pub fn grants(&self) -> Grants<'_> {
        Grants(&self.0)
    }

    pub fn charges(&self) -> Charges<'_> {
        Charges(&self.0)
    }

    pub fn refunds(&self) -> Refunds<'_> {
        Refunds(&self.0)
    }

    pub fn repayments(&self) -> Repayments<'_> {
        Repayments(&self.0)
    }

    pub fn payments(&self) -> Payments<'_> {
        Payments(&self.0)
    }

    pub fn usage(&self) -> Usage<'_> {
        Usage(&self.0)
    }

    pub fn people(&self) -> People<'_> {
        People(&self.0)
    }

    pub fn users(&self) -> Users<'_> {
        Users(&self.0)
    }

    pub fn signups(&self) -> Signups<'_> {
        Signups(&self.0)
    }

    pub fn mail(&self) -> Mail<'_> {
        Mail(&self.0)
    }

    pub fn operators(&self) -> Operators<'_> {
        Operators(&self.0)
    }

    pub fn audit(&self) -> Audit<'_> {
        Audit(&self.0)
    }

    pub fn submissions(&self) -> Submissions<'_> {
        Submissions(&self.0)
    }

    pub fn support(&self) -> Support<'_> {
        Support(&self.0)
    }

    pub fn idempotency(&self) -> Idempotency<'_> {
        Idempotency(&self.0)
    }

    pub fn outbox(&self) -> Outbox<'_> {
        Outbox(&self.0)
    }

    /// Refuses rules that lack a plan which a customer is on, or that change the currency of booked money.
    pub async fn set_rules(&self, rules: Rules) -> Result<(), StoreError> {
        Arc::clone(&self.0.books).set_rules(rules).await
    }

    /// The time in the books. It stands still rather than go back.
    pub fn now(&self) -> Moment {
        self.0.books.now()
    }

    /// When the days of the books start.
    pub fn calendar(&self) -> Calendar {
        self.0.books.calendar()
    }

    pub fn today(&self) -> Day {
        self.0.books.today()
    }

    /// What the clock says, for comparing with other machines.
    pub fn wall_time(&self) -> Moment {
        self.0.books.clock.wall_time()
    }

    /// Whether a priced call would be admitted and its charge stored.
    pub async fn is_ready(&self) -> bool {
        self.0.books.is_ready().await
    }

    pub fn status(&self) -> Status {
        self.0.books.status()
    }

    /// `None` without Redis.
    pub fn redis_status(&self) -> Option<RedisStatus> {
        self.0.shared_limits.as_deref().map(SharedLimits::status)
    }

    /// Wraps a task that the gateway cannot do without, so that a panic in it shows in [`Self::dead_task`].
    pub fn supervise<F: Future<Output = ()>>(
        &self,
        name: &'static str,
        work: F,
    ) -> impl Future<Output = ()> + use<F> {
        self.0.books.tasks.clone().supervise(name, work)
    }

    /// The name of a task that has panicked. Only a restart brings it back.
    pub fn dead_task(&self) -> Option<&'static str> {
        self.0.books.tasks.dead_task()
    }
}
