//! Keys and accounts in memory.
//!
//! On local books this has every account, and charges are decided against it. On shared books it is a cache, which
//! can admit a call but never refuse one. It decides a charge only once the locked account has shown its revision.

mod entries;
#[cfg(test)]
mod tests;
mod versions;

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Weak};
use std::time::Instant;

use compact_str::CompactString;
pub(crate) use entries::{Activity, CachedAccount, CachedKey, MOST_WAITING, OwnHold, WaitingSlot};
use entries::{CachedPlan, Conditions};
use http::HeaderValue;

use crate::model::{CustomerId, KeyHash, LiveKey, Revision, StoredAccount, StoredCustomer};

pub(crate) type Map<K, V> = papaya::HashMap<K, V, foldhash::fast::RandomState>;

#[derive(Default)]
pub(crate) struct AccountCache {
    /// It has every account and only this process changes them, so it needs no versions.
    is_complete: bool,
    accounts: Map<CustomerId, Arc<CachedAccount>>,
    keys: Map<ByHash, ()>,
    plans: Map<CompactString, Arc<CachedPlan>>,
}

/// Lets the map find a key by its own hash, and keep no second copy of that.
struct ByHash(Arc<CachedKey>);

impl Borrow<KeyHash> for ByHash {
    fn borrow(&self) -> &KeyHash {
        &self.0.hash
    }
}

impl Hash for ByHash {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.hash.hash(hasher);
    }
}

impl PartialEq for ByHash {
    fn eq(&self, other: &Self) -> bool {
        self.0.hash == other.0.hash
    }
}

impl Eq for ByHash {}

impl AccountCache {
    pub fn new(is_complete: bool) -> Self {
        Self { is_complete, ..Self::default() }
    }

    /// Makes room for customers with one key each.
    pub fn reserve(&self, customers: usize) {
        self.accounts.pin().reserve(customers);
        self.keys.pin().reserve(customers);
    }

    pub fn key(&self, hash: &KeyHash) -> Option<Arc<CachedKey>> {
        self.keys.pin().get_key_value(hash).map(|(key, ())| Arc::clone(&key.0))
    }

    pub fn account(&self, id: CustomerId) -> Option<Arc<CachedAccount>> {
        self.accounts.pin().get(&id).cloned()
    }

    pub fn has_account_at(&self, customer: CustomerId, revision: Revision) -> bool {
        self.accounts.pin().get(&customer).is_some_and(|account| {
            account.state.lock().versions.as_ref().is_some_and(|versions| versions.account.is(revision))
        })
    }

    /// A copy of the account, if the cache has it at exactly this revision.
    pub fn account_at(&self, customer: CustomerId, revision: Revision) -> Option<StoredAccount> {
        let accounts = self.accounts.pin();
        let state = accounts.get(&customer)?.state.lock();
        let response_bytes =
            state.versions.as_ref().filter(|versions| versions.account.is(revision))?.response_bytes;
        let (plan, account) = (state.plan.name.clone(), state.account.clone());
        Some(StoredAccount { customer, revision, plan, account, response_bytes })
    }

    /// Drops a key that a read begun at `read_at` did not find.
    pub fn forget_if_older(&self, hash: &KeyHash, read_at: Instant) {
        let Some(key) = self.key(hash) else { return };
        let state = key.account.state.lock();
        if state.versions.as_ref().is_some_and(|versions| versions.keys_are_older_than(read_at)) {
            self.keys.pin().remove(hash);
        }
    }

    /// Takes in an account whose details and keys a transaction left alone. It began at `began_at`, and found the
    /// account at `locked`.
    pub fn install_change(&self, stored: StoredAccount, locked: Revision, began_at: Instant) {
        let committed = stored.revision;
        let account = self.install_account(stored, began_at);
        if let Some(versions) = &mut account.state.lock().versions {
            versions.confirm_keys(locked, committed, began_at);
        }
    }

    pub fn install(&self, stored: StoredCustomer, read_at: Instant) {
        let (revision, plan) = (stored.account.revision, self.plan(&stored.account.plan));
        let account = self.install_account(stored.account, read_at);
        let mut state = account.state.lock();
        let generation = state.versions.as_mut().map_or(Some(0), |all| all.replace_keys(revision, read_at));
        let Some(generation) = generation else { return };
        let (keys, mut live, prices) = (self.keys.pin(), stored.keys, stored.prices.map(Arc::new));
        live.sort_unstable_by_key(|key| key.hash);
        for old in state.keys.iter().filter_map(Weak::upgrade) {
            if live.binary_search_by_key(&old.hash, |key| key.hash).is_err() {
                keys.remove(&old.hash);
            }
        }
        let mut installed = Vec::with_capacity(live.len());
        for LiveKey { id, hash, routes, cap, expires_at } in live {
            let key = Arc::new(CachedKey {
                id,
                hash,
                plan: Arc::clone(&plan),
                status: stored.status,
                external_id: stored.external_id.clone(),
                account: Arc::clone(&account),
                conditions: Conditions { routes, cap, expires_at, prices: prices.clone() }.boxed_if_any(),
                generation,
            });
            installed.push(Arc::downgrade(&key));
            keys.insert(ByHash(key), ());
        }
        state.keys = installed.into();
    }

    fn install_account(&self, stored: StoredAccount, read_at: Instant) -> Arc<CachedAccount> {
        let new = || Arc::new(CachedAccount::new(stored.customer, self.plan(&stored.plan)));
        let account = Arc::clone(self.accounts.pin().get_or_insert_with(stored.customer, new));
        let mut state = account.state.lock();
        let is_newer = self.is_complete || {
            let versions = state.versions.get_or_insert_default();
            let is_newer = versions.account.advance(stored.revision, read_at);
            if is_newer {
                versions.response_bytes = stored.response_bytes;
            }
            is_newer
        };
        if is_newer {
            state.account = stored.account;
            if state.plan.name != stored.plan {
                state.plan = self.plan(&stored.plan);
            }
        }
        drop(state);
        account
    }

    fn plan(&self, name: &CompactString) -> Arc<CachedPlan> {
        let header = || HeaderValue::from_bytes(name.as_bytes()).ok();
        let new = || Arc::new(CachedPlan { name: name.clone(), header: header() });
        Arc::clone(self.plans.pin().get_or_insert_with(name.clone(), new))
    }
}
