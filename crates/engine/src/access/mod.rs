//! How a request reaches the books: for whom, under which permits and quotas, and on the store's threads.

mod permits;

use std::sync::Arc;

use futures_util::future::{BoxFuture, OptionFuture};
use paystile_ledger::Moment;

use self::permits::{PermitPool, Permits};
use crate::books::quota::{FreeRequest, Spending, TimeBudget};
use crate::books::{Books, Threads};
use crate::model::{Actor, CustomerId, Operator, Problem, StoreError};
use crate::redis::SharedLimits;
use crate::store::Connection;

#[derive(Clone)]
pub(crate) struct Access {
    pub books: Arc<Books>,
    pub shared_limits: Option<Arc<SharedLimits>>,
    /// The origin of the rate limits' time.
    pub opened: std::time::Instant,
    permits: Arc<Permits>,
    pub actor: Actor,
    /// Set when the request is a customer's, whose quotas then apply.
    request: Option<Arc<FreeRequest>>,
    _threads: Arc<Threads>,
}

/// Work that can move to the store's threads.
pub(crate) trait StoreTask<T>: Future<Output = Result<T, Problem>> + Send + 'static {}

impl<T, F: Future<Output = Result<T, Problem>> + Send + 'static> StoreTask<T> for F {}

impl Access {
    pub fn new(
        books: Arc<Books>,
        threads: Threads,
        connections: usize,
        shared_limits: Option<Arc<SharedLimits>>,
    ) -> Self {
        let (permits, opened) = (Arc::new(Permits::new(connections)), std::time::Instant::now());
        Self {
            books,
            shared_limits,
            opened,
            permits,
            actor: Actor::Operator(Arc::new(Operator::root())),
            request: None,
            _threads: Arc::new(threads),
        }
    }

    pub fn for_anonymous(&self) -> Self {
        Self { actor: Actor::Anonymous, request: None, ..self.clone() }
    }

    pub fn for_customer(&self, customer: CustomerId) -> Result<Self, Problem> {
        let request = self.books.quotas.of(customer).begin_request()?;
        Ok(Self { actor: Actor::Anonymous, request: Some(Arc::new(request)), ..self.clone() })
    }

    /// The same request, made by `actor`.
    pub fn acting_as(&self, actor: Actor) -> Self {
        Self { actor, ..self.clone() }
    }

    /// Counts a new or changed key, or an invitation, if it is the customer who makes it.
    pub fn count_change(&self) -> Result<(), Problem> {
        match &self.request {
            Some(request) => request.quota.count_change(self.opened.elapsed()),
            None => Ok(()),
        }
    }

    /// Runs a change that the requester makes.
    pub async fn write<T: Send + 'static, F: StoreTask<T>>(
        &self,
        work: impl FnOnce(Arc<Books>, Actor) -> F,
    ) -> Result<T, Problem> {
        self.run(|books| work(books, self.actor.clone())).await
    }

    /// Runs a change that Paystile makes by itself, in a transaction that touches no account. `work` is given the
    /// time in the books.
    pub async fn write_as_system<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection, Moment) -> BoxFuture<'_, Result<T, StoreError>> + Send + 'static,
    ) -> Result<T, Problem> {
        self.run(|books| async move {
            books.change(&Actor::System, async |connection| work(connection, books.now()).await).await
        })
        .await
    }

    /// Runs a short read on a [`Books::reader`].
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Connection) -> BoxFuture<'_, Result<T, StoreError>> + Send + 'static,
    ) -> Result<T, Problem> {
        self.run(|books| async move { Ok(query(&mut books.reader().await?).await?) }).await
    }

    /// Runs a short read, or background work.
    pub async fn run<T: Send + 'static, F: StoreTask<T>>(
        &self,
        work: impl FnOnce(Arc<Books>) -> F,
    ) -> Result<T, Problem> {
        let pool = match self.actor {
            Actor::Operator(_) => &self.permits.operator,
            _ => &self.permits.customers,
        };
        self.run_on(pool, self.request.as_ref().map(|request| &request.quota.request_time), work).await
    }

    /// Runs a read that may go through much of a table.
    pub async fn run_report<T: Send + 'static, F: StoreTask<T>>(
        &self,
        work: impl FnOnce(Arc<Books>) -> F,
    ) -> Result<T, Problem> {
        if let Some(request) = &self.request {
            request.count_as_report()?;
        }
        let pool = match self.actor {
            Actor::Operator(_) => &self.permits.operator_reports,
            _ => &self.permits.customer_reports,
        };
        self.run_on(pool, self.request.as_ref().map(|request| &request.quota.report_time), work).await
    }

    /// Runs the read of a stored response.
    pub async fn run_replay<T: Send + 'static, F: StoreTask<T>>(
        &self,
        customer: CustomerId,
        work: impl FnOnce(Arc<Books>) -> F,
    ) -> Result<T, Problem> {
        self.run_on(&self.permits.replays, Some(&self.books.quotas.of(customer).free_calls), work).await
    }

    /// Once the work has started, it finishes even if the requester has gone.
    async fn run_on<T: Send + 'static, F: StoreTask<T>>(
        &self,
        pool: &PermitPool,
        budget: Option<&Arc<TimeBudget>>,
        work: impl FnOnce(Arc<Books>) -> F,
    ) -> Result<T, Problem> {
        let mut spending = OptionFuture::from(budget.map(TimeBudget::acquire)).await;
        let permit = pool.acquire().await?;
        spending.iter_mut().for_each(Spending::restart);
        let work = work(Arc::clone(&self.books));
        let finished = self.books.tasks.spawn(async move {
            let _held = (permit, spending);
            work.await
        });
        finished.await.map_err(StoreError::other)?
    }
}
