//! Locks the accounts of a group commit, and reads only those that the cache does not have as they are.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::books::cache::AccountCache;
use crate::model::{CustomerId, StoreError};
use crate::store::Connection;
use crate::store::accounts::{self, Locked, Locking};

#[derive(Default)]
pub(crate) struct Locker {
    /// The last batch found an account that another node had changed. The next probably will too, so it reads its
    /// accounts along with the locks, and does not keep them locked for one more round trip.
    expects_changes: AtomicBool,
}

impl Locker {
    /// Begins a transaction. `customers` must be sorted.
    pub async fn lock(
        &self,
        cache: &AccountCache,
        connection: &mut Connection,
        customers: &[CustomerId],
    ) -> Result<Locked, StoreError> {
        if self.expects_changes.load(Ordering::Relaxed) {
            let locked = accounts::begin_and_load(connection, customers, Locking::WaitBriefly).await?;
            let mut found = locked.accounts.iter();
            let any_changed = found.any(|stored| !cache.has_account_at(stored.customer, stored.revision));
            self.expects_changes.store(any_changed, Ordering::Relaxed);
            return Ok(locked);
        }
        let (mut locked, mut changed) = (Locked::default(), Vec::new());
        for (customer, revision) in accounts::begin_and_lock(connection, customers).await? {
            match cache.account_at(customer, revision) {
                Some(current) => locked.accounts.push(current),
                None => changed.push(customer),
            }
        }
        if !changed.is_empty() {
            self.expects_changes.store(true, Ordering::Relaxed);
            locked.accounts.extend(accounts::without_keys(connection, &changed).await?);
        }
        Ok(locked)
    }
}
