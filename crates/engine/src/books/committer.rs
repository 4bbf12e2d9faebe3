//! Group commit: every request that is waiting goes into one transaction.
//!
//! A batch is tried until it is stored. A commit may land though its answer is lost, so each later try first
//! looks for the rows, under the same account locks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use arc_swap::ArcSwap;
use foldhash::HashSet;
use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use paystile_ledger::{Admission, Outcome, Quote};
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::rejected::{Blocked, Rejected};
use super::settlement::{Settled, Settlement, StoredRows};
use crate::books::{Books, Transaction};
use crate::model::{Actor, ClaimRequest, ClaimResult, CustomerId, Problem, StoreError, UsageId};
use crate::store;
use crate::store::accounts::Locking;

/// A request that is unconfirmed for this long gets 503.
pub(crate) const MAX_WAIT: Duration = Duration::from_secs(5);

/// The queue fills in three stages. First, jobs that leave nothing behind are dropped.
const ANY_JOB_UP_TO: usize = 32_768;
/// Then new calls are refused, so the rest is for the ends of calls in flight, which must not be lost.
const NEW_CALLS_UP_TO: usize = 65_536;
const QUEUE: usize = 1 << 19;

const BATCH: usize = 1000;

/// Much of a commit's cost is fixed. So once this many jobs are about, the next commit waits for two thirds of them,
/// but no longer than `GATHER_FOR`. The other third keeps the workers busy while it is stored.
const GATHER_FROM: usize = 16;
const GATHER_FOR: Duration = Duration::from_millis(3);

const RETRY_EVERY: Duration = Duration::from_millis(100);
/// A node that dies within this time of its last commit has that commit's charges listed as unconfirmed.
const CONFIRM_AFTER: Duration = Duration::from_millis(200);
const TRIES_WHILE_CLOSING: u32 = 3;

/// After a wait for an account has run out, locked accounts are skipped for this long. Not for good: an account
/// that is only busy goes from one waiting node to the next, and is never found free.
const SKIP_FOR: Duration = Duration::from_secs(1);
const LOCKED_RETRY_EVERY: Duration = Duration::from_millis(20);
const MOST_SET_ASIDE: usize = 16 * BATCH;

#[expect(clippy::large_enum_variant, reason = "nearly every request is a settlement")]
pub(crate) enum Request {
    Claim(ClaimRequest),
    Hold(HoldRequest),
    Settle(Settlement),
}

pub(crate) struct HoldRequest {
    pub call: UsageId,
    pub customer: CustomerId,
    pub quote: Quote,
}

pub(crate) enum Reply {
    Claim(ClaimResult),
    Admission(Admission),
    Settled(Settled),
}

pub(crate) struct Job {
    request: Request,
    /// Gone or closed once the caller has been told 503.
    reply: Option<oneshot::Sender<Result<Reply, Problem>>>,
    may_have_landed: bool,
    /// Its account was locked at the last try.
    set_aside: bool,
}

pub(crate) struct Committer {
    queue: mpsc::Sender<Job>,
    locked_out: ArcSwap<HashSet<CustomerId>>,
    blocked: ArcSwap<Blocked>,
    rejections: AtomicU64,
    /// The last group commit failed and is being tried again.
    failing: AtomicBool,
    /// The length of the queue at which `gathered` is notified, or 0.
    wanted: AtomicUsize,
    gathered: Notify,
}

impl Committer {
    pub fn new() -> (Self, mpsc::Receiver<Job>) {
        let (sender, receiver) = mpsc::channel(QUEUE);
        let (locked_out, blocked, rejections, failing, wanted, gathered) = Default::default();
        (Self { queue: sender, locked_out, blocked, rejections, failing, wanted, gathered }, receiver)
    }

    /// Whether a lock on the customer's account has outlasted `MAX_WAIT`, and is still there.
    pub fn is_locked_out(&self, customer: CustomerId) -> bool {
        self.locked_out.load().contains(&customer)
    }

    /// Whether the database has rejected too many of the customer's calls.
    pub fn is_blocked(&self, customer: CustomerId) -> bool {
        self.rejections() > 0 && self.blocked.load().customers.contains(&customer)
    }

    pub(super) fn block(&self, blocked: Blocked) {
        self.blocked.store(Arc::new(blocked));
    }

    pub(super) fn count_rejection(&self) {
        self.rejections.fetch_add(1, Ordering::Relaxed);
    }

    pub fn rejections(&self) -> u64 {
        self.rejections.load(Ordering::Relaxed)
    }

    pub fn takes_new_calls(&self) -> bool {
        !self.failing.load(Ordering::Relaxed)
            && self.queued() < NEW_CALLS_UP_TO
            && !(self.rejections() > 0 && self.blocked.load().everyone)
    }

    fn queued(&self) -> usize {
        QUEUE - self.queue.capacity()
    }

    /// `None` at the deadline, and the call is then free. The same holds if this future is dropped.
    pub async fn ask(&self, request: Request, deadline: Instant) -> Option<Result<Reply, Problem>> {
        let (reply, mut answer) = oneshot::channel();
        self.submit(Job { request, reply: Some(reply), may_have_landed: false, set_aside: false });
        if let Ok(answered) = timeout_at(deadline, &mut answer).await {
            return answered.ok();
        }
        // Closing first leaves no gap in which an answer is sent and not seen.
        answer.close();
        answer.try_recv().ok()
    }

    /// Makes a call free whose charge may be in the journal.
    pub fn give_up_on(&self, settlement: Settlement) {
        self.submit(Job::abandoned(settlement));
    }

    fn submit(&self, job: Job) {
        if job.can_be_dropped() && (self.queued() >= ANY_JOB_UP_TO || self.is_blocked(job.customer())) {
            return;
        }
        if let Err(TrySendError::Full(Job { request: Request::Settle(lost), .. })) = self.queue.try_send(job)
        {
            tracing::error!(
                row = lost.row.to_json(),
                "too many rows are waiting for the database; this one is dropped"
            );
        }
        if (1..=self.queued()).contains(&self.wanted.load(Ordering::Relaxed)) {
            self.gathered.notify_waiters();
        }
    }

    /// Waits briefly for the queue to have so many jobs, without being woken by each.
    async fn gather(&self, jobs: usize) {
        let gathered = self.gathered.notified();
        self.wanted.store(jobs, Ordering::Relaxed);
        if self.queued() < jobs {
            drop(timeout(GATHER_FOR, gathered).await);
        }
        self.wanted.store(0, Ordering::Relaxed);
    }
}

pub(crate) async fn run(books: Arc<Books>, mut queue: mpsc::Receiver<Job>) {
    let mut jobs = Vec::new();
    let (mut failures, mut expected) = (0, 0);
    let mut skip_until = Instant::now();
    let mut rejected = Rejected::new();
    loop {
        rejected.retry_one(&books).await;
        if jobs.is_empty() {
            if expected >= GATHER_FROM {
                books.committer.gather(BATCH.min(expected * 2 / 3)).await;
            }
            let stale = books.unanswered().filter(|list| list.is_stale());
            tokio::select! {
                biased;
                _ = queue.recv_many(&mut jobs, BATCH) => {}
                () = books.tasks.closing.cancelled() => return,
                () = tokio::time::sleep_until(rejected.next_try), if !rejected.is_empty() => continue,
                Some(list) = OptionFuture::from(stale.map(|list| sleep(CONFIRM_AFTER).map(move |()| list))) => {
                    // It is tried again after the same time.
                    drop(list.save(&books).await);
                    continue;
                }
            }
        } else if failures == 0 {
            // What is left waits for a locked account, and other customers' calls go past it.
            let (room, next_try) =
                (BATCH.min(MOST_SET_ASIDE.saturating_sub(jobs.len())), Instant::now() + LOCKED_RETRY_EVERY);
            if let Ok(0) = timeout_at(next_try, queue.recv_many(&mut jobs, room)).await {
                tokio::time::sleep_until(next_try).await;
            }
        }
        let (locking, before) =
            (if Instant::now() < skip_until { Locking::Skip } else { Locking::WaitBriefly }, jobs.len());
        let committed = match commit(&books, &mut jobs, locking).await {
            Err(error) if error.is_rejection() && failures > 0 => {
                rejected.sort_out(&books, &mut jobs, locking).await
            }
            committed => committed,
        };
        expected = before + queue.len();
        match committed {
            Ok(())
                if books.tasks.closing.is_cancelled()
                    && jobs.len() == before
                    && jobs.iter().all(Job::is_locked_out) =>
            {
                return;
            }
            Ok(()) => {
                failures = 0;
                let locked_out = jobs.iter().filter(|job| job.is_locked_out());
                books.committer.locked_out.store(Arc::new(locked_out.map(Job::customer).collect()));
            }
            Err(StoreError::Locked) if locking == Locking::WaitBriefly => {
                skip_until = Instant::now() + SKIP_FOR;
            }
            Err(error) => {
                failures += 1;
                // No account was waited for, so a whole table is locked, and that is no chance failure.
                if let StoreError::Locked = error {
                    failures = failures.max(2);
                    skip_until = Instant::now() + SKIP_FOR;
                }
                if u32::is_power_of_two(failures) {
                    tracing::error!(%error, failures, "charges could not be stored; trying again");
                }
                if books.tasks.closing.is_cancelled() && failures >= TRIES_WHILE_CLOSING {
                    return;
                }
            }
        }
        // One failure may be only a connection that died while it was idle.
        books.committer.failing.store(failures > 1, Ordering::Relaxed);
        if failures > 1 {
            sleep(RETRY_EVERY).await;
        }
    }
}

/// Leaves in `jobs` what is still to do.
pub(crate) async fn commit(books: &Books, jobs: &mut Vec<Job>, locking: Locking) -> Result<(), StoreError> {
    let customers: Vec<_> = jobs.iter().map(Job::customer).collect();
    let transaction = books.transact_with(&Actor::System, &customers, locking).await?;
    jobs.iter_mut().for_each(|job| job.set_aside = transaction.skipped.contains(&job.customer()));
    let mut set_aside: Vec<_> = jobs.extract_if(.., |job| job.set_aside).collect();
    let committed = apply_and_commit(books, transaction, jobs).await;
    jobs.append(&mut set_aside);
    committed
}

async fn apply_and_commit(
    books: &Books,
    mut transaction: Transaction<'_>,
    jobs: &mut Vec<Job>,
) -> Result<(), StoreError> {
    // A hold is judged after the charges that release the others.
    jobs.sort_by_key(|job| matches!(job.request, Request::Hold(_)));
    transaction
        .load_claims(&jobs.iter().filter_map(|job| job.request.claim_name()).collect::<Vec<_>>())
        .await?;
    let (mut wanted, mut released, mut holders) = (Vec::new(), Vec::new(), Vec::new());
    for job in jobs.iter_mut() {
        job.reply.take_if(|reply| reply.is_closed());
        match &job.request {
            Request::Settle(settlement) => {
                wanted
                    .extend(settlement.rows_to_read(&transaction, job.may_have_landed).into_iter().flatten());
                released.extend(settlement.releases_hold(job.reply.is_none()).then_some(settlement.row.id));
            }
            Request::Hold(request) => {
                released.extend(job.may_have_landed.then_some(request.call));
                holders.push(request.customer);
            }
            Request::Claim(request) => wanted.extend(job.may_have_landed.then_some(request.call.id)),
        }
    }
    transaction.load_holds(&released, &holders).await?;
    let stored = store::usage::rows(&mut transaction.connection, &wanted).await?;
    let stored: StoredRows = stored.into_iter().map(|row| (row.id, row)).collect();

    let answers: Vec<_> = jobs.iter_mut().map(|job| job.apply(&mut transaction, &stored)).collect();
    transaction.list_as_unanswered(jobs.iter().filter(|job| job.reply.is_some()).filter_map(Job::charge));
    transaction.commit().await?;

    let mut answers = answers.into_iter();
    jobs.retain_mut(|job| {
        let is_unheard =
            job.reply.take().zip(answers.next()).is_some_and(|(reply, answer)| reply.send(answer).is_err());
        // A caller who gave up during the commit was charged without a receipt: go round again to undo that.
        let must_undo =
            is_unheard && matches!(&job.request, Request::Settle(settlement) if settlement.is_billable());
        if !must_undo && let Some((list, call)) = books.unanswered().zip(job.charge()) {
            list.remove(call);
        }
        must_undo
    });
    Ok(())
}

impl Request {
    fn claim_name(&self) -> Option<&str> {
        match self {
            Self::Claim(request) => Some(&request.name),
            Self::Hold(_) => None,
            Self::Settle(settlement) => settlement.claim.as_ref().map(|held| held.name.as_str()),
        }
    }
}

impl Job {
    pub fn abandoned(settlement: Settlement) -> Self {
        Self { request: Request::Settle(settlement), reply: None, may_have_landed: true, set_aside: false }
    }

    pub(super) fn customer(&self) -> CustomerId {
        match &self.request {
            Request::Claim(request) => request.call.customer_id,
            Request::Hold(request) => request.customer,
            Request::Settle(settlement) => settlement.row.customer_id,
        }
    }

    /// The call, if it is to be charged only with a receipt.
    fn charge(&self) -> Option<UsageId> {
        match &self.request {
            Request::Settle(settlement) if settlement.needs_receipt() => Some(settlement.row.id),
            _ => None,
        }
    }

    /// Whether the books stay right if this request is never stored.
    fn can_be_dropped(&self) -> bool {
        match &self.request {
            Request::Settle(settlement) => {
                settlement.row.outcome == Outcome::Refused && !settlement.holds_anything()
            }
            Request::Claim(_) | Request::Hold(_) => true,
        }
    }

    /// Reports it, and has its caller told 503. Returns what is still to be stored.
    pub(super) fn reject(self, error: &StoreError) -> Option<Self> {
        let row = if let Request::Settle(settlement) = &self.request {
            Some(settlement.row.to_json())
        } else {
            None
        };
        tracing::error!(row, customer = %self.customer(), %error, "the database rejects a call; it is free, and is set aside");
        (!self.can_be_dropped()).then_some(Self { reply: None, ..self })
    }

    fn is_locked_out(&self) -> bool {
        self.set_aside && self.reply.as_ref().is_none_or(oneshot::Sender::is_closed)
    }

    fn apply(&mut self, transaction: &mut Transaction<'_>, stored: &StoredRows) -> Result<Reply, Problem> {
        self.may_have_landed = true;
        match &self.request {
            Request::Settle(settlement) => {
                settlement.apply(transaction, stored, self.reply.is_none()).map(Reply::Settled)
            }
            // The call's settlement follows, and gives back whatever an earlier try took.
            _ if self.reply.is_none() => Err(Problem::store_unavailable()),
            Request::Hold(request) => transaction.hold(request).map(Reply::Admission),
            // An earlier try was stored, and a node that saw this node's lease expire has since ended the call.
            Request::Claim(request) if stored.contains_key(&request.call.id) => {
                Err(Problem::store_unavailable())
            }
            Request::Claim(request) => {
                let mut claim = transaction.claim(&request.name, request.call.customer_id);
                let result = claim.take(request, transaction.now)?;
                if let ClaimResult::Run(_) = result {
                    transaction.put_claim(claim);
                }
                Ok(Reply::Claim(result))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::UsageRow;

    fn ended(outcome: Outcome) -> Settlement {
        Settlement::unheld(UsageRow { outcome, ..UsageRow::sample() })
    }

    #[test]
    fn a_long_queue_stops_new_calls_and_still_takes_the_ends_of_those_in_flight() {
        let (committer, _queue) = Committer::new();
        (0..NEW_CALLS_UP_TO).for_each(|_| committer.give_up_on(ended(Outcome::Refused)));
        assert_eq!((committer.queued(), committer.takes_new_calls()), (ANY_JOB_UP_TO, true));

        (0..NEW_CALLS_UP_TO).for_each(|_| committer.give_up_on(ended(Outcome::Served)));
        assert_eq!(
            (committer.queued(), committer.takes_new_calls()),
            (ANY_JOB_UP_TO + NEW_CALLS_UP_TO, false)
        );
    }
}
