//! Divides the database's connections among kinds of work, so that no kind waits for another.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::model::Problem;

const MAX_WAIT: Duration = Duration::from_secs(10);
/// Each report ahead in the queue may take many seconds, and an export must not fail half way.
const MAX_WAIT_FOR_REPORTS: Duration = Duration::from_mins(5);

pub(crate) struct Permits {
    pub replays: PermitPool,
    pub operator: PermitPool,
    pub operator_reports: PermitPool,
    pub customers: PermitPool,
    pub customer_reports: PermitPool,
}

#[derive(Clone)]
pub(crate) struct PermitPool {
    permits: Arc<Semaphore>,
    max_wait: Duration,
}

impl Permits {
    /// Of 16 connections they take 13. The rest store charges, look keys up and renew the node's lease.
    pub fn new(connections: usize) -> Self {
        let pool = |sixteenths: usize, max_wait| PermitPool {
            permits: Arc::new(Semaphore::new((connections * sixteenths / 16).max(1))),
            max_wait,
        };
        let operator_reports = pool(3, MAX_WAIT_FOR_REPORTS);
        Self {
            replays: pool(2, MAX_WAIT),
            operator: pool(4, MAX_WAIT),
            customers: pool(2, MAX_WAIT),
            // Two reports at once would leave too little of a very small pool.
            customer_reports: if connections < 4 {
                operator_reports.clone()
            } else {
                pool(2, MAX_WAIT_FOR_REPORTS)
            },
            operator_reports,
        }
    }
}

impl PermitPool {
    pub async fn acquire(&self) -> Result<OwnedSemaphorePermit, Problem> {
        let permit = tokio::time::timeout(self.max_wait, Arc::clone(&self.permits).acquire_owned()).await;
        permit.ok().and_then(Result::ok).ok_or_else(Problem::store_unavailable)
    }
}
