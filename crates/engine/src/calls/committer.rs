//! Group commit: every settlement that is waiting goes into one transaction.
//!
//! A batch is tried until it is stored. A commit may land though its answer is lost, so each later try first
//! looks for the rows, under the same account locks.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use foldhash::HashMap;
use paystile_ledger::{Credits, Outcome};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use super::Call;
use crate::engine::Core;
use crate::store::{self, StoreError};
use crate::transaction::Transaction;
use crate::usage::Filing;
use crate::{Code, Problem, UsageId, UsageRow};

const QUEUE: usize = 65_536;
const BATCH: usize = 1000;
const RETRY_EVERY: Duration = Duration::from_millis(100);
const TRIES_WHILE_CLOSING: u32 = 3;

pub(crate) struct Settlement {
    row: UsageRow,
    filing: Filing,
}

impl Settlement {
    pub fn of(call: &Call) -> Self {
        Self { row: call.row.clone(), filing: call.filing }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Settled {
    pub charged: Credits,
    pub forgiven: Credits,
    pub balance: Credits,
}

pub(crate) struct Job {
    settlement: Settlement,
    /// Gone or closed once the caller has been told 503.
    reply: Option<oneshot::Sender<Settled>>,
    may_have_landed: bool,
}

pub(crate) struct Committer(mpsc::Sender<Job>);

impl Committer {
    pub fn new() -> (Self, mpsc::Receiver<Job>) {
        let (sender, receiver) = mpsc::channel(QUEUE);
        (Self(sender), receiver)
    }

    /// `None` at the deadline, and the call is then free. The same holds if this future is dropped.
    pub async fn settle(&self, settlement: Settlement, deadline: Instant) -> Option<Settled> {
        let (reply, mut answer) = oneshot::channel();
        self.submit(Job { settlement, reply: Some(reply), may_have_landed: false });
        if let Ok(answered) = timeout_at(deadline, &mut answer).await {
            return answered.ok();
        }
        // Closing first leaves no gap in which an answer is sent and not seen.
        answer.close();
        answer.try_recv().ok()
    }

    /// Makes a call free whose charge may be in the journal.
    pub fn give_up_on(&self, settlement: Settlement) {
        self.submit(Job { settlement, reply: None, may_have_landed: true });
    }

    fn submit(&self, job: Job) {
        // Half of the queue is kept for calls that reached the upstream.
        if job.settlement.row.outcome != Outcome::Refused || self.0.capacity() > QUEUE / 2 {
            drop(self.0.try_send(job));
        }
    }
}

pub(crate) async fn run(core: Arc<Core>, mut queue: mpsc::Receiver<Job>) {
    let mut jobs = Vec::new();
    let mut failures = 0;
    loop {
        if jobs.is_empty() {
            tokio::select! {
                biased;
                _ = queue.recv_many(&mut jobs, BATCH) => {}
                () = core.closing.cancelled() => return,
            }
        }
        match commit(&core, &mut jobs).await {
            Ok(()) => failures = 0,
            Err(error) => {
                failures += 1;
                if u32::is_power_of_two(failures) {
                    tracing::error!(%error, failures, "charges could not be stored; trying again");
                }
                if core.closing.is_cancelled() && failures >= TRIES_WHILE_CLOSING {
                    return;
                }
            }
        }
        // One failure may be only a connection that died while it was idle.
        core.commits_failing.store(failures > 1, Ordering::Relaxed);
        if failures > 1 {
            tokio::time::sleep(RETRY_EVERY).await;
        }
    }
}

/// Leaves in `jobs` what is still to do.
async fn commit(core: &Core, jobs: &mut Vec<Job>) -> Result<(), StoreError> {
    let customers: Vec<_> = jobs.iter().map(|job| job.settlement.row.customer_id).collect();
    let mut transaction = core.transact(&customers).await?;
    let doubtful: Vec<UsageId> =
        jobs.iter().filter(|job| job.may_have_landed).map(|job| job.settlement.row.id).collect();
    let stored = store::usage::rows(&mut transaction.connection, &doubtful).await?;
    let stored: HashMap<UsageId, UsageRow> = stored.into_iter().map(|row| (row.id, row)).collect();

    let mut answers = Vec::with_capacity(jobs.len());
    for job in jobs.iter_mut() {
        let settled = job.apply(&mut transaction, stored.get(&job.settlement.row.id));
        answers
            .push(settled.inspect_err(|error| tracing::error!(%error, "a call could not be settled")).ok());
        job.may_have_landed = true;
    }
    transaction.commit().await?;

    let mut answers = answers.into_iter();
    jobs.retain_mut(|job| match (job.reply.take(), answers.next().flatten()) {
        // A caller who gave up during the commit was charged without a receipt: go round again to undo that.
        (Some(reply), Some(settled)) => reply.send(settled).is_err() && job.settlement.row.is_billable(),
        _ => false,
    });
    Ok(())
}

impl Job {
    fn apply(
        &mut self,
        transaction: &mut Transaction<'_>,
        stored: Option<&UsageRow>,
    ) -> Result<Settled, Problem> {
        self.reply.take_if(|reply| reply.is_closed());
        let Settlement { row, filing } = &self.settlement;
        let (mut row, mut filing) = (row.clone(), *filing);
        let abandoned = self.reply.is_none();
        if let Some(stored) = stored {
            let still_open =
                stored.outcome == Outcome::Streaming && (abandoned || row.outcome != Outcome::Streaming);
            if !still_open {
                if abandoned && stored.refunded_at.is_none() && !stored.charged.is_zero() {
                    transaction.refund(stored.clone(), Some("The caller got no receipt".to_owned()))?;
                }
                let balance = transaction.account(row.customer_id)?.account.balance();
                return Ok(Settled { charged: stored.charged, forgiven: stored.forgiven, balance });
            }
            filing = Filing::amending(stored);
        }
        if abandoned && row.is_billable() {
            row.status = Code::StoreUnavailable.status().as_u16();
            row.outcome = Outcome::Interrupted;
            row.reason = Some(Code::StoreUnavailable.as_str().into());
        }
        let balance = transaction.settle(&mut row, filing)?;
        Ok(Settled { charged: row.charged, forgiven: row.forgiven, balance })
    }
}

impl UsageRow {
    fn is_billable(&self) -> bool {
        matches!(self.outcome, Outcome::Served | Outcome::Streaming)
    }
}
