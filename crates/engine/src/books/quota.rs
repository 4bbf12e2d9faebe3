//! Bounds on the database work that one customer can cause for free, on each node.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until};

use super::cache::Map;
use crate::model::{Code, CustomerId, Problem, RateLimit, RateState};

const MOST_REQUESTS: usize = 128;
const MOST_REPORTS: usize = 4;
const CHANGES_AN_HOUR: u32 = 60;

/// A time budget allows one part in this many of the time.
const SHARE: u32 = 4;
/// This much work goes at full speed.
const BURST: Duration = Duration::from_millis(250);
/// A free call shares its time at the database with other calls, so that time is estimated from its size.
const FREE_CALL: Duration = Duration::from_millis(1);
const STORED_BYTE: Duration = Duration::from_nanos(50);

/// Only customers who have caused free work have an entry.
#[derive(Default)]
pub(crate) struct Quotas(Map<CustomerId, Arc<Quota>>);

pub(crate) struct Quota {
    requests: Arc<Semaphore>,
    reports: Arc<Semaphore>,
    changes: Mutex<RateState>,
    pub request_time: Arc<TimeBudget>,
    pub report_time: Arc<TimeBudget>,
    pub free_calls: Arc<TimeBudget>,
}

/// One request to the customers' API or the portal, counted until it is dropped.
pub(crate) struct FreeRequest {
    pub quota: Arc<Quota>,
    _counted: OwnedSemaphorePermit,
    /// Kept to the end, so that an export is never refused between two pages.
    report: OnceLock<OwnedSemaphorePermit>,
}

/// Runs one customer's work one piece at a time, and delays it once it has had its share of the time.
pub(crate) struct TimeBudget {
    running: Arc<tokio::sync::Mutex<()>>,
    /// When the whole burst is back.
    refilled_at: Mutex<Instant>,
    max_delay: Duration,
}

/// Charges its budget for the time until it is dropped.
pub(crate) struct Spending {
    budget: Arc<TimeBudget>,
    started: Instant,
    _running: OwnedMutexGuard<()>,
}

impl Quotas {
    pub fn find(&self, customer: CustomerId) -> Option<Arc<Quota>> {
        self.0.pin().get(&customer).cloned()
    }

    pub fn of(&self, customer: CustomerId) -> Arc<Quota> {
        let new = || Quota {
            requests: Arc::new(Semaphore::new(MOST_REQUESTS)),
            reports: Arc::new(Semaphore::new(MOST_REPORTS)),
            changes: Mutex::default(),
            request_time: TimeBudget::new(Duration::from_secs(1)),
            report_time: TimeBudget::new(Duration::from_secs(10)),
            free_calls: TimeBudget::new(Duration::from_secs(1)),
        };
        Arc::clone(self.0.pin().get_or_insert_with(customer, || Arc::new(new())))
    }
}

impl Quota {
    pub fn begin_request(self: Arc<Self>) -> Result<FreeRequest, Problem> {
        let counted = one_of(&self.requests, MOST_REQUESTS, "requests about your account")?;
        Ok(FreeRequest { quota: self, _counted: counted, report: OnceLock::new() })
    }

    /// Counts a free call that writes more than a usage row, such as a claim or a stored response.
    pub fn count_free_call(&self, stored_bytes: usize) {
        self.free_calls.spend(FREE_CALL + STORED_BYTE * u32::try_from(stored_bytes).unwrap_or(u32::MAX));
    }

    /// `now` is the time since any fixed origin.
    pub fn count_change(&self, now: Duration) -> Result<(), Problem> {
        let limit = RateLimit::new(CHANGES_AN_HOUR, Duration::from_hours(1));
        match limit.map(|limit| limit.check(&mut self.changes.lock(), now)) {
            Some(decision) if !decision.allowed() => {
                let detail = format!(
                    "You can make {CHANGES_AN_HOUR} changes to keys and users an hour. Try again in a minute."
                );
                Err(Problem::new(Code::RateLimited, detail).retry_after(decision.retry_after))
            }
            _ => Ok(()),
        }
    }
}

impl FreeRequest {
    pub fn count_as_report(&self) -> Result<(), Problem> {
        if self.report.get().is_none() {
            drop(self.report.set(one_of(&self.quota.reports, MOST_REPORTS, "searches or exports")?));
        }
        Ok(())
    }
}

fn one_of(permits: &Arc<Semaphore>, most: usize, what: &str) -> Result<OwnedSemaphorePermit, Problem> {
    Arc::clone(permits).try_acquire_owned().map_err(|_| {
        Problem::new(Code::RateLimited, format!("You can run {most} {what} at once. Wait for one to finish."))
    })
}

impl TimeBudget {
    fn new(max_delay: Duration) -> Arc<Self> {
        Arc::new(Self { running: Arc::default(), refilled_at: Mutex::new(Instant::now()), max_delay })
    }

    /// Returns at once unless more than the burst has been spent.
    pub async fn wait(&self) {
        let allowed_at = self.refilled_at.lock().checked_sub(BURST * SHARE);
        if let Some(allowed_at) = allowed_at.filter(|&at| at > Instant::now()) {
            sleep_until(allowed_at).await;
        }
    }

    pub async fn acquire(self: &Arc<Self>) -> Spending {
        let running = Arc::clone(&self.running).lock_owned().await;
        self.wait().await;
        Spending { budget: Arc::clone(self), started: Instant::now(), _running: running }
    }

    fn spend(&self, time: Duration) {
        let (now, mut refilled_at) = (Instant::now(), self.refilled_at.lock());
        *refilled_at = (now.max(*refilled_at) + time * SHARE).min(now + BURST * SHARE + self.max_delay);
    }
}

impl Spending {
    /// Leaves out the time so far, which went on waiting for other customers.
    pub fn restart(&mut self) {
        self.started = Instant::now();
    }
}

impl Drop for Spending {
    fn drop(&mut self) {
        self.budget.spend(self.started.elapsed());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn after_its_burst_a_customer_gets_its_share_of_the_time() {
        let (budget, start) = (TimeBudget::new(Duration::from_secs(10)), Instant::now());
        let work = async |pieces| {
            for _ in 0..pieces {
                let _spending = budget.acquire().await;
                tokio::time::sleep(BURST / 25).await;
            }
            start.elapsed()
        };
        assert_eq!(work(25).await, BURST);
        assert_eq!(work(2500).await.div_duration_f32(BURST * 100).round(), SHARE as f32);
    }
}
