//! One key and one account in memory. Local books hold a million of each, so what few of them need is in boxes.

use std::sync::atomic::{AtomicI64, AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::Instant;

use compact_str::CompactString;
use http::HeaderValue;
use once_cell::race::OnceBox;
use parking_lot::Mutex;
use paystile_ledger::{Account, CapId, Day, HeldUp, Hold, Holds, Moment};
use tokio::sync::Notify;
use tokio::sync::futures::Notified;

use super::versions::Versions;
use crate::model::{CustomerId, CustomerStatus, KeyHash, KeyId, Prices, RateState};

/// Well below the queues to the database, so that one customer cannot fill them.
pub(crate) const MOST_WAITING: u32 = 4096;

/// All that a call needs to know of its key and customer, apart from the credits.
pub(crate) struct CachedKey {
    pub id: KeyId,
    pub hash: KeyHash,
    pub plan: Arc<CachedPlan>,
    pub status: CustomerStatus,
    pub external_id: Option<CompactString>,
    pub account: Arc<CachedAccount>,
    pub(super) conditions: Option<Box<Conditions>>,
    /// Which read of the customer's keys this came from.
    pub(super) generation: u32,
}

/// A key's limits, and its customer's own prices.
pub(crate) struct Conditions {
    pub routes: Option<Vec<String>>,
    pub cap: Option<CapId>,
    pub expires_at: Option<Moment>,
    pub prices: Option<Arc<Prices>>,
}

/// One for all the customers on a plan.
pub(crate) struct CachedPlan {
    pub name: CompactString,
    pub header: Option<HeaderValue>,
}

impl CachedKey {
    pub fn conditions(&self) -> &Conditions {
        static NONE: Conditions = Conditions { routes: None, cap: None, expires_at: None, prices: None };
        self.conditions.as_deref().unwrap_or(&NONE)
    }

    /// Whether it may allow a call on shared books.
    pub fn is_fresh(&self, now: Instant) -> bool {
        let state = self.account.state.lock();
        state.versions.as_ref().is_some_and(|versions| versions.trusts_keys(self.generation, now))
    }
}

impl Conditions {
    pub(super) fn boxed_if_any(self) -> Option<Box<Self>> {
        let none = matches!(self, Self { routes: None, cap: None, expires_at: None, prices: None });
        (!none).then(|| Box::new(self))
    }
}

pub(crate) struct CachedAccount {
    pub id: CustomerId,
    pub state: Mutex<AccountState>,
    /// Wakes the calls that wait for holds. The first of them makes it.
    credits_changed: OnceBox<Notify>,
    /// The calls that have not been admitted yet, or never will be.
    waiting: AtomicU32,
    /// The end of a day on which the customer has caused too many free rows.
    pub refused_until: AtomicI64,
}

/// Counts one of a customer's calls as waiting to be admitted, until it is dropped.
pub(crate) struct WaitingSlot(Arc<CachedAccount>);

impl CachedAccount {
    pub(super) fn new(id: CustomerId, plan: Arc<CachedPlan>) -> Self {
        let (account, pauses, activity, versions, keys) = Default::default();
        Self {
            id,
            state: Mutex::new(AccountState { plan, account, pauses, activity, versions, keys }),
            credits_changed: OnceBox::new(),
            waiting: AtomicU32::new(0),
            refused_until: AtomicI64::new(0),
        }
    }

    /// A call takes it before it looks at the holds, so that it misses no change.
    pub fn credits_changed(&self) -> Notified<'_> {
        self.credits_changed.get_or_init(Box::default).notified()
    }

    pub fn wake_waiting_calls(&self) {
        self.credits_changed.get().into_iter().for_each(Notify::notify_waiters);
    }

    pub fn has_room_for_a_call(&self) -> bool {
        self.waiting.load(Ordering::Relaxed) < MOST_WAITING
    }

    pub fn take_waiting_slot(self: &Arc<Self>) -> WaitingSlot {
        self.waiting.fetch_add(1, Ordering::Relaxed);
        WaitingSlot(Arc::clone(self))
    }
}

impl Drop for WaitingSlot {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Ordering::Relaxed);
    }
}

/// A hold in memory that belongs to no call. It ends when it is dropped.
pub(crate) struct OwnHold(pub Arc<CachedAccount>, pub Hold);

impl Drop for OwnHold {
    fn drop(&mut self) {
        self.0.state.lock().activity().holds.release(self.1);
        self.0.wake_waiting_calls();
    }
}

pub(crate) struct AccountState {
    pub plan: Arc<CachedPlan>,
    pub account: Account,
    /// While a SQLite transaction is changing the account, charges wait.
    pub pauses: u32,
    pub activity: Option<Box<Activity>>,
    /// On shared books only.
    pub(super) versions: Option<Box<Versions>>,
    pub(super) keys: Box<[Weak<CachedKey>]>,
}

/// What this node keeps about a customer's calls. A paid call with no hold and no limit needs none of it.
#[derive(Default)]
pub(crate) struct Activity {
    pub holds: Holds,
    pub free_calls: FreeCalls,
    /// For each thing that calls wait for, the lock that lets them try one at a time, in order.
    pub wait_queues: Vec<(HeldUp, Weak<tokio::sync::Mutex<()>>)>,
    pub rate: RateState,
    pub in_flight: u32,
}

impl AccountState {
    pub fn activity(&mut self) -> &mut Activity {
        self.activity.get_or_insert_default()
    }
}

/// The uncharged calls that this node has seen on one day.
#[derive(Default)]
pub(crate) struct FreeCalls {
    day: Day,
    pub refusals_and_replays: u32,
    pub others: u32,
    pub kept_past_the_limit: u32,
}

impl FreeCalls {
    pub fn on(&mut self, day: Day) -> &mut Self {
        if self.day < day {
            *self = Self { day, ..Self::default() };
        }
        self
    }
}
