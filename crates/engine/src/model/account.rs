//! An account and its keys, as the store reads them.

use compact_str::CompactString;
use paystile_ledger::{Account, CapId, Moment};

use super::{CustomerId, CustomerStatus, KeyHash, KeyId, Prices};

/// The plan of an erased customer. No config can have it, so it brings no allowance.
pub(crate) const ERASED_PLAN: &str = "";

/// A customer as the store has it at one version of the account.
pub(crate) struct StoredCustomer {
    pub account: StoredAccount,
    pub status: CustomerStatus,
    pub external_id: Option<CompactString>,
    pub prices: Option<Prices>,
    pub keys: Vec<LiveKey>,
}

pub(crate) struct StoredAccount {
    pub customer: CustomerId,
    pub revision: Revision,
    pub plan: CompactString,
    pub account: Account,
    /// The size of every response that was ever stored for the customer.
    pub response_bytes: u64,
}

/// Names one state of a customer, its keys and its credits.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Revision {
    /// Rises with every change.
    pub version: i64,
    /// Random at every change. After a failover that lost commits, a version can come again with other contents.
    pub stamp: i64,
}

impl StoredAccount {
    pub fn is_erased(&self) -> bool {
        self.plan == ERASED_PLAN
    }
}

/// A key that has not been revoked.
pub(crate) struct LiveKey {
    pub id: KeyId,
    pub hash: KeyHash,
    pub routes: Option<Vec<String>>,
    pub cap: Option<CapId>,
    pub expires_at: Option<Moment>,
}
