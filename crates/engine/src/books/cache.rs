//! Keys and accounts in memory.
//!
//! On local books this has every account, and charges are decided against it. On shared books it is a cache, which
//! can admit a call but never refuse one.

use std::sync::atomic::{AtomicI64, AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use compact_str::CompactString;
use http::HeaderValue;
use parking_lot::Mutex;
use paystile_ledger::{Account, Day, HeldUp, Hold, Holds};
use tokio::sync::Notify;

use crate::model::{
    CustomerId, CustomerStatus, KeyHash, LiveKey, Prices, RateState, StoredAccount, StoredCustomer,
};

/// How long a cached account may allow calls, counted from the start of its read. Other nodes' changes show within it.
const TRUSTED_FOR: Duration = Duration::from_millis(900);

/// Well below the queues to the database, so that one customer cannot fill them.
pub(crate) const MOST_WAITING: u32 = 4096;

pub(crate) type Map<K, V> = papaya::HashMap<K, V, foldhash::fast::RandomState>;

/// All that a call needs to know of its key and customer, apart from the credits.
pub(crate) struct CachedKey {
    pub key: LiveKey,
    pub plan: CompactString,
    pub status: CustomerStatus,
    pub prices: Option<Arc<Prices>>,
    pub customer_header: HeaderValue,
    pub plan_header: Option<HeaderValue>,
    pub external_id_header: Option<HeaderValue>,
    pub read_at: Instant,
    pub account: Arc<CachedAccount>,
}

impl CachedKey {
    pub fn is_fresh(&self, now: Instant) -> bool {
        now.saturating_duration_since(self.read_at) < TRUSTED_FOR
    }
}

pub(crate) struct CachedAccount {
    pub id: CustomerId,
    pub state: Mutex<AccountState>,
    /// Wakes the calls that wait for holds.
    pub credits_changed: Notify,
    /// The calls that have not been admitted yet, or never will be.
    waiting: AtomicU32,
    /// The end of a day on which the customer has caused too many free rows.
    pub refused_until: AtomicI64,
}

/// Counts one of a customer's calls as waiting to be admitted, until it is dropped.
pub(crate) struct WaitingSlot(Arc<CachedAccount>);

impl CachedAccount {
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
pub(super) struct OwnHold(pub Arc<CachedAccount>, pub Hold);

impl Drop for OwnHold {
    fn drop(&mut self) {
        self.0.state.lock().holds.release(self.1);
        self.0.credits_changed.notify_waiters();
    }
}

#[derive(Default)]
pub(crate) struct AccountState {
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
pub(crate) struct AccountCache {
    accounts: Map<CustomerId, Arc<CachedAccount>>,
    keys: Map<KeyHash, Arc<CachedKey>>,
}

impl AccountCache {
    pub fn key(&self, hash: &KeyHash) -> Option<Arc<CachedKey>> {
        self.keys.pin().get(hash).cloned()
    }

    pub fn account(&self, id: CustomerId) -> Option<Arc<CachedAccount>> {
        self.accounts.pin().get(&id).cloned()
    }

    /// Drops a key that a read begun at `read_at` did not find.
    pub fn forget_if_older(&self, hash: &KeyHash, read_at: Instant) {
        let _ = self.keys.pin().remove_if(hash, |_, cached| cached.read_at < read_at);
    }

    pub fn install_account(&self, stored: StoredAccount, read_at: Instant) -> Arc<CachedAccount> {
        let id = stored.customer;
        let new_member = || {
            Arc::new(CachedAccount {
                id,
                state: Mutex::default(),
                credits_changed: Notify::new(),
                waiting: AtomicU32::new(0),
                refused_until: AtomicI64::new(0),
            })
        };
        let account = Arc::clone(self.accounts.pin().get_or_insert_with(id, new_member));
        let mut state = account.state.lock();
        if state.account_stamp.advance(stored.version, read_at) {
            state.account = stored.account;
            state.plan = stored.plan;
        }
        drop(state);
        account
    }

    pub fn install(&self, stored: StoredCustomer, read_at: Instant) {
        let (version, plan) = (stored.account.version, stored.account.plan.clone());
        let account = self.install_account(stored.account, read_at);
        let mut state = account.state.lock();
        if !state.keys_stamp.advance(version, read_at) {
            return;
        }
        let keys = self.keys.pin();
        let mut hashes: Vec<KeyHash> = stored.keys.iter().map(|key| key.hash).collect();
        hashes.sort_unstable();
        for revoked in state.key_hashes.iter().filter(|hash| hashes.binary_search(hash).is_err()) {
            keys.remove(revoked);
        }
        state.key_hashes = hashes;
        let header = |text: &str| HeaderValue::from_bytes(text.as_bytes()).ok();
        let Some(customer_header) = header(&account.id.to_string()) else { return };
        let prices = stored.prices.map(Arc::new);
        for key in stored.keys {
            let cached = CachedKey {
                key,
                plan_header: header(&plan),
                plan: plan.clone(),
                status: stored.status,
                prices: prices.clone(),
                customer_header: customer_header.clone(),
                external_id_header: stored.external_id.as_deref().and_then(header),
                read_at,
                account: Arc::clone(&account),
            };
            keys.insert(cached.key.hash, Arc::new(cached));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::KeyId;

    fn customer(version: i64, keys: &[&str]) -> StoredCustomer {
        let live = |key: &&str| LiveKey {
            id: KeyId(1),
            hash: KeyHash::of(key.as_bytes()),
            routes: None,
            cap: None,
            expires_at: None,
        };
        let plan = version.to_string().into();
        let account = StoredAccount {
            customer: CustomerId(1),
            version,
            plan,
            account: Account::default(),
            response_bytes: 0,
        };
        StoredCustomer {
            account,
            status: CustomerStatus::Active,
            external_id: None,
            prices: None,
            keys: keys.iter().map(live).collect(),
        }
    }

    #[test]
    fn an_older_version_is_taken_only_from_a_read_that_began_later() {
        let (cache, early) = (AccountCache::default(), Instant::now());
        let plan_of = |key: &str| cache.key(&KeyHash::of(key.as_bytes())).map(|key| key.plan.to_string());
        cache.install(customer(1, &["old"]), early);
        cache.install(customer(2, &["new"]), early);
        cache.install(customer(1, &["old"]), early);
        assert_eq!((plan_of("old"), plan_of("new")), (None, Some("2".into())));

        cache.install(customer(1, &["old"]), Instant::now() + Duration::from_millis(1));
        assert_eq!((plan_of("old"), plan_of("new")), (Some("1".into()), None));
    }

    #[test]
    fn a_key_is_forgotten_only_by_a_read_that_began_after_its_own() {
        let (cache, read_at, hash) = (AccountCache::default(), Instant::now(), KeyHash::of(b"key"));
        cache.install(customer(1, &["key"]), read_at);
        cache.forget_if_older(&hash, read_at);
        assert!(
            cache.key(&hash).is_some_and(|key| key.is_fresh(read_at) && !key.is_fresh(read_at + TRUSTED_FOR))
        );
        cache.forget_if_older(&hash, read_at + Duration::from_millis(1));
        assert!(cache.key(&hash).is_none());
    }
}
