//! Customers, keys and accounts in memory.
//!
//! On SQLite this holds everyone and is the truth. On PostgreSQL it is a cache that only speeds up a yes.

use std::sync::atomic::{AtomicI64, AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use compact_str::CompactString;
use http::HeaderValue;
use parking_lot::Mutex;
use paystile_ledger::{Account, CapId, Day, HeldUp, Holds, Moment};
use sha2::{Digest, Sha256};
use tokio::sync::Notify;

use crate::rate_limit::RateState;
use crate::{CustomerId, CustomerStatus, KeyId};

/// How long a cached yes is believed, counted from before it was read. Other nodes' changes show within it.
const TRUSTED_FOR: Duration = Duration::from_millis(900);

/// Well below the queues to the database, so that one customer cannot fill them.
pub(crate) const MOST_PENDING: u32 = 4096;

pub(crate) type Map<K, V> = papaya::HashMap<K, V, foldhash::fast::RandomState>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct KeyHash(pub [u8; 32]);

impl KeyHash {
    pub fn of(key: &[u8]) -> Self {
        Self(Sha256::digest(key).into())
    }
}

/// A customer as the store has it at one version of the account.
pub(crate) struct StoredMember {
    pub account: StoredAccount,
    pub status: CustomerStatus,
    pub external_id: Option<String>,
    pub keys: Vec<LiveKey>,
}

pub(crate) struct StoredAccount {
    pub customer: CustomerId,
    /// Rises with every change to the customer, its keys or its credits.
    pub version: i64,
    pub plan: CompactString,
    pub account: Account,
    /// The size of every response that was ever stored for the customer.
    pub response_bytes: u64,
}

/// A key that has not been revoked.
pub(crate) struct LiveKey {
    pub id: KeyId,
    pub hash: KeyHash,
    pub routes: Option<Vec<String>>,
    pub cap: Option<CapId>,
    pub expires_at: Option<Moment>,
}

/// All that a call needs to know of its key and customer, apart from the credits.
pub(crate) struct Pass {
    pub key: LiveKey,
    pub plan: CompactString,
    pub status: CustomerStatus,
    pub customer_header: HeaderValue,
    pub plan_header: Option<HeaderValue>,
    pub external_id_header: Option<HeaderValue>,
    pub read_at: Instant,
    pub member: Arc<Member>,
}

impl Pass {
    pub fn is_fresh(&self, now: Instant) -> bool {
        now.saturating_duration_since(self.read_at) < TRUSTED_FOR
    }
}

pub(crate) struct Member {
    pub id: CustomerId,
    pub state: Mutex<MemberState>,
    /// Wakes the calls that wait for holds.
    pub credits_changed: Notify,
    /// The calls that have not been admitted yet, or never will be.
    pending: AtomicU32,
    /// The end of a day on which the customer has caused too many free rows.
    pub refused_until: AtomicI64,
}

/// Counts toward a customer's pending calls until it is dropped.
pub(crate) struct Pending(Arc<Member>);

impl Member {
    pub fn has_room_for_a_call(&self) -> bool {
        self.pending.load(Ordering::Relaxed) < MOST_PENDING
    }

    pub fn count_pending(self: &Arc<Self>) -> Pending {
        self.pending.fetch_add(1, Ordering::Relaxed);
        Pending(Arc::clone(self))
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.0.pending.fetch_sub(1, Ordering::Relaxed);
    }
}

#[derive(Default)]
pub(crate) struct MemberState {
    pub plan: CompactString,
    pub holds: Holds,
    pub account: Account,
    /// While a SQLite transaction is changing the account, charges wait.
    pub pauses: u32,
    pub free_calls: FreeCalls,
    /// For each thing that calls wait for, the lock that lets them try one at a time, in order.
    pub wait_queues: Vec<(HeldUp, Weak<tokio::sync::Mutex<()>>)>,
    pub rate: RateState,
    pub in_flight: u32,
    account_stamp: Stamp,
    keys_stamp: Stamp,
    key_hashes: Vec<KeyHash>,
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

/// The version that is cached, and when it was put there.
#[derive(Default)]
struct Stamp(Option<(i64, Instant)>);

impl Stamp {
    /// Reads may finish out of order, so a lower version is taken only from a read that began later, as after
    /// a restore or a failover.
    fn advance(&mut self, version: i64, read_at: Instant) -> bool {
        let newer = self.0.is_none_or(|(cached, cached_at)| version >= cached || read_at > cached_at);
        if newer {
            self.0 = Some((version, Instant::now()));
        }
        newer
    }
}

#[derive(Default)]
pub(crate) struct Directory {
    members: Map<CustomerId, Arc<Member>>,
    passes: Map<KeyHash, Arc<Pass>>,
}

impl Directory {
    pub fn pass(&self, hash: &KeyHash) -> Option<Arc<Pass>> {
        self.passes.pin().get(hash).cloned()
    }

    pub fn member(&self, id: CustomerId) -> Option<Arc<Member>> {
        self.members.pin().get(&id).cloned()
    }

    /// Drops a key that a read begun at `read_at` did not find.
    pub fn forget_if_older(&self, hash: &KeyHash, read_at: Instant) {
        let _ = self.passes.pin().remove_if(hash, |_, pass| pass.read_at < read_at);
    }

    pub fn install_account(&self, stored: StoredAccount, read_at: Instant) -> Arc<Member> {
        let id = stored.customer;
        let new_member = || {
            Arc::new(Member {
                id,
                state: Mutex::default(),
                credits_changed: Notify::new(),
                pending: AtomicU32::new(0),
                refused_until: AtomicI64::new(0),
            })
        };
        let member = Arc::clone(self.members.pin().get_or_insert_with(id, new_member));
        let mut state = member.state.lock();
        if state.account_stamp.advance(stored.version, read_at) {
            state.account = stored.account;
            state.plan = stored.plan;
        }
        drop(state);
        member
    }

    pub fn install(&self, stored: StoredMember, read_at: Instant) {
        let (version, plan) = (stored.account.version, stored.account.plan.clone());
        let member = self.install_account(stored.account, read_at);
        let mut state = member.state.lock();
        if !state.keys_stamp.advance(version, read_at) {
            return;
        }
        let passes = self.passes.pin();
        let mut hashes: Vec<KeyHash> = stored.keys.iter().map(|key| key.hash).collect();
        hashes.sort_unstable();
        for revoked in state.key_hashes.iter().filter(|hash| hashes.binary_search(hash).is_err()) {
            passes.remove(revoked);
        }
        state.key_hashes = hashes;
        let header = |text: &str| HeaderValue::from_bytes(text.as_bytes()).ok();
        let Some(customer_header) = header(&member.id.to_string()) else { return };
        for key in stored.keys {
            let pass = Pass {
                key,
                plan_header: header(&plan),
                plan: plan.clone(),
                status: stored.status,
                customer_header: customer_header.clone(),
                external_id_header: stored.external_id.as_deref().and_then(header),
                read_at,
                member: Arc::clone(&member),
            };
            passes.insert(pass.key.hash, Arc::new(pass));
        }
    }
}
