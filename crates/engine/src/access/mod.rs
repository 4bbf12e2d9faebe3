//! How a request reaches the books: for whom, under which permits and quotas, and on the store's threads.

mod permits;

use std::sync::Arc;

use futures_util::future::OptionFuture;

use self::permits::{PermitPool, Permits};
use crate::books::quota::{FreeRequest, Spending, TimeBudget};
use crate::books::{Books, Threads};
use crate::model::{Actor, CustomerId, Problem, StoreError};
use crate::redis::SharedLimits;

#[derive(Clone)]
pub(crate) struct Access {
    pub books: Arc<Books>,
    pub shared_limits: Option<Arc<SharedLimits>>,
    /// The origin of the rate limits' time.
    pub opened: std::time::Instant,
    permits: Arc<Permits>,
    requester: Requester,
    _threads: Arc<Threads>,
}

#[derive(Clone)]
enum Requester {
    Operator,
    Anonymous,
    Customer(CustomerId, Arc<FreeRequest>),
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
            requester: Requester::Operator,
            _threads: Arc::new(threads),
        }
    }

    pub fn for_anonymous(&self) -> Self {
        Self { requester: Requester::Anonymous, ..self.clone() }
    }

    pub fn for_customer(&self, customer: CustomerId) -> Result<Self, Problem> {
        let request = self.books.quotas.of(customer).begin_request()?;
        Ok(Self { requester: Requester::Customer(customer, Arc::new(request)), ..self.clone() })
    }

    /// Counts a new key, if it is the customer who makes it.
    pub fn count_new_key(&self) -> Result<(), Problem> {
        match &self.requester {
            Requester::Customer(_, request) => request.quota.count_new_key(self.opened.elapsed()),
            _ => Ok(()),
        }
    }

    /// Runs a change that the requester makes.
    pub async fn write<T: Send + 'static, F: StoreTask<T>>(
        &self,
        work: impl FnOnce(Arc<Books>, Actor) -> F,
    ) -> Result<T, Problem> {
        let actor = match self.requester {
            Requester::Operator => Actor::Operator,
            Requester::Anonymous => Actor::Anonymous,
            Requester::Customer(customer, _) => Actor::Customer(customer),
        };
        self.run(|books| work(books, actor)).await
    }

    /// Runs a short read, or background work.
    pub async fn run<T: Send + 'static, F: StoreTask<T>>(
        &self,
        work: impl FnOnce(Arc<Books>) -> F,
    ) -> Result<T, Problem> {
        let (pool, budget) = match &self.requester {
            Requester::Operator => (&self.permits.operator, None),
            Requester::Anonymous => (&self.permits.customers, None),
            Requester::Customer(_, request) => (&self.permits.customers, Some(&request.quota.request_time)),
        };
        self.run_on(pool, budget, work).await
    }

    /// Runs a read that may go through much of a table.
    pub async fn run_report<T: Send + 'static, F: StoreTask<T>>(
        &self,
        work: impl FnOnce(Arc<Books>) -> F,
    ) -> Result<T, Problem> {
        let (pool, budget) = match &self.requester {
            Requester::Operator => (&self.permits.operator_reports, None),
            Requester::Anonymous => (&self.permits.customer_reports, None),
            Requester::Customer(_, request) => {
                request.count_as_report()?;
                (&self.permits.customer_reports, Some(&request.quota.report_time))
            }
        };
        self.run_on(pool, budget, work).await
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
