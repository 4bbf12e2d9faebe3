use paystile_ledger::{Calendar, Cap, CapId, CapRenewal, Credits, Moment, Period};
use serde::Serialize;
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::{Code, CustomerId, KeyId, Problem, UserId};

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Key {
    #[schema(value_type = String)]
    pub id: KeyId,
    #[schema(value_type = String)]
    pub customer_id: CustomerId,
    pub name: Option<String>,
    /// The key's first characters, to tell it from others. Null for an adopted key that is short or hashed.
    pub prefix: Option<String>,
    /// The only routes that it may call. Null for all.
    pub routes: Option<Vec<String>>,
    /// Whether someone who signs in to the portal with it manages the other keys. A key with limits never does.
    pub can_manage: bool,
    /// The user who made it on the portal.
    #[schema(value_type = Option<String>)]
    pub made_by: Option<UserId>,
    /// The key that it was rotated to.
    #[schema(value_type = Option<String>)]
    pub replaced_by: Option<KeyId>,
    /// The key that its line of rotations began with.
    #[serde(skip)]
    pub(crate) first_id: KeyId,
    #[serde(skip)]
    pub(crate) cap_id: Option<CapId>,
    /// No call starts that would take `spent` past this. It is shared with the keys that this one was rotated from and to.
    #[schema(value_type = Option<u64>)]
    pub cap: Option<Credits>,
    /// How often `spent` goes back to 0. Null for never.
    pub cap_every: Option<Period>,
    /// When it next does.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub cap_renews_at: Option<Moment>,
    /// What has been charged under the cap. A metered call can take it past the cap. Null without a cap.
    #[schema(value_type = Option<u64>)]
    pub spent: Option<Credits>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Moment,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Moment>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub revoked_at: Option<Moment>,
}

impl Key {
    pub fn is_live(&self, now: Moment) -> bool {
        self.revoked_at.is_none() && self.expires_at.is_none_or(|expiry| now < expiry)
    }

    pub fn require_unrotated(&self) -> Result<(), Problem> {
        self.replaced_by.map_or(Ok(()), |_| Err(Self::rotated(Code::Conflict)))
    }

    pub(super) fn rotated(code: Code) -> Problem {
        Problem::new(code, "This key has been rotated, so it can only be revoked.").with("reason", "rotated")
    }

    /// A key that is capped, scoped or expiring must not lead to one that is not.
    pub fn manages(&self) -> bool {
        self.can_manage && self.cap.is_none() && self.routes.is_none() && self.expires_at.is_none()
    }

    /// Its cap, which is a lifted one if it has none.
    pub(crate) fn spending_cap(&self) -> Cap {
        Cap {
            id: self.cap_id.unwrap_or(CapId(self.first_id.0)),
            limit: self.cap,
            spent: self.spent.unwrap_or_default(),
            renewal: self.cap_every.zip(self.cap_renews_at).map(|(every, at)| CapRenewal { every, at }),
        }
    }

    pub(crate) fn with_cap(self, cap: Cap) -> Self {
        Self {
            cap_id: cap.limit.map(|_| cap.id),
            cap: cap.limit,
            cap_every: cap.renewal.map(|renewal| renewal.every),
            cap_renews_at: cap.renewal.map(|renewal| renewal.at),
            spent: cap.limit.map(|_| cap.spent),
            ..self
        }
    }

    pub(crate) fn renewed_by(self, now: Moment, calendar: &Calendar) -> Self {
        let cap = self.spending_cap().as_of(now, calendar);
        self.with_cap(cap)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct KeyHash(pub [u8; 32]);

impl KeyHash {
    pub fn of(key: &[u8]) -> Self {
        Self(Sha256::digest(key).into())
    }
}
