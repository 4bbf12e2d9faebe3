use std::time::Duration;

use paystile_ledger::Account;

use super::versions::TRUSTED_FOR;
use super::*;
use crate::model::{CustomerStatus, KeyId};

fn revision(version: i64) -> Revision {
    Revision { version, stamp: 7 }
}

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
        revision: revision(version),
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
    let plan_of = |key: &str| cache.key(&KeyHash::of(key.as_bytes())).map(|key| key.plan.name.to_string());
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

#[test]
fn an_account_is_given_only_at_the_revision_that_is_cached() {
    let cache = AccountCache::default();
    let mut stored = customer(2, &[]);
    stored.account.response_bytes = 5;
    cache.install(stored, Instant::now());
    let bytes_at = |revision| cache.account_at(CustomerId(1), revision).map(|stored| stored.response_bytes);
    let after_a_failover = Revision { stamp: 8, ..revision(2) };
    let found = [revision(1), revision(2), revision(3), after_a_failover].map(bytes_at);
    assert_eq!(found, [None, Some(5), None, None]);
}

#[test]
fn a_charge_keeps_keys_fresh_only_while_no_other_change_came_between() {
    let (cache, start, hash) = (AccountCache::default(), Instant::now(), KeyHash::of(b"key"));
    let is_fresh_after_charge = |locked: i64, at: Instant| {
        cache.install_change(customer(locked + 1, &[]).account, revision(locked), at);
        cache.key(&hash).unwrap().is_fresh(at)
    };
    cache.install(customer(1, &["key"]), start);
    assert!(is_fresh_after_charge(1, start + TRUSTED_FOR));
    assert!(is_fresh_after_charge(2, start + 2 * TRUSTED_FOR));
    // Another node made version 4, which may have revoked the key.
    assert!(!is_fresh_after_charge(4, start + 3 * TRUSTED_FOR));
    assert!(!is_fresh_after_charge(5, start + 4 * TRUSTED_FOR));
}

#[test]
fn a_key_that_was_taken_before_a_new_read_does_not_become_fresh_by_it() {
    let (cache, start) = (AccountCache::default(), Instant::now());
    cache.install(customer(1, &["revoked"]), start);
    let taken = cache.key(&KeyHash::of(b"revoked")).unwrap();
    cache.install(customer(2, &["other"]), start + TRUSTED_FOR);
    assert!(!taken.is_fresh(start + TRUSTED_FOR));
}

/// With the two counts of an `Arc`, these are sizes of the allocator's blocks. The next ones are 16 and 32 more.
#[test]
fn a_key_and_an_account_stay_small() {
    assert!(size_of::<CachedKey>() + 16 <= 112, "{}", size_of::<CachedKey>());
    assert!(size_of::<CachedAccount>() + 16 <= 224, "{}", size_of::<CachedAccount>());
}
