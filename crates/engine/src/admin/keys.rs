use std::time::Duration;

use paystile_ledger::{CapId, Credits, Moment, Refusal};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{customers, text};
use crate::directory::KeyHash;
use crate::engine::Core;
use crate::store::keys;
use crate::transaction::Transaction;
use crate::{Code, CustomerId, Engine, KeyId, Page, Paging, Problem, StoreError};

const MOST_LIVE_KEYS: usize = 1000;
const SHOWN_PREFIX: usize = 10;
const LONGEST_ADOPTED: usize = 2048;
/// How random an adopted key is cannot be known, so less of it is shown, and nothing of a short one.
const SHOWN_OF_ADOPTED: usize = 6;
const SHORTEST_SHOWN: usize = 32;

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
    #[serde(skip)]
    pub(crate) cap_id: Option<CapId>,
    /// No call starts that would take `spent` past this. It is shared with the keys that this one was rotated from and to.
    #[schema(value_type = Option<u64>)]
    pub cap: Option<Credits>,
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
}

#[derive(Serialize, ToSchema)]
pub struct IssuedKey {
    #[serde(flatten)]
    pub details: Key,
    /// Shown this once: only its hash is stored. Null for an adopted key.
    pub key: Option<String>,
}

#[derive(Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    #[schema(min_length = 1, max_length = 200)]
    pub name: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Moment>,
    /// The names of the only routes that it may call.
    #[schema(min_items = 1)]
    pub routes: Option<Vec<String>>,
    /// No call starts that would take the key's charges past this.
    #[schema(value_type = Option<u64>, maximum = 9_007_199_254_740_991_u64)]
    pub cap: Option<Credits>,
    /// An existing key to adopt, in place of a new one.
    pub key: Option<String>,
    /// The SHA-256 of an existing key to adopt, in hexadecimal.
    pub key_sha256: Option<String>,
}

/// The hash of the key to adopt, if there is one, and what may be shown of it. No error repeats the key.
fn adopted(new: &NewKey) -> Result<(Option<KeyHash>, Option<String>), Problem> {
    match (&new.key, &new.key_sha256) {
        (None, None) => Ok((None, None)),
        (Some(_), Some(_)) => Err(Problem::invalid("key_sha256", "cannot be given with `key`; give one")),
        (None, Some(digits)) => {
            let mut hash = [0; 32];
            hex::decode_to_slice(digits.trim(), &mut hash)
                .map_err(|_| Problem::invalid("key_sha256", "must be 64 hexadecimal digits"))?;
            Ok((Some(KeyHash(hash)), None))
        }
        (Some(key), None) => {
            let key = text::line("key", key, LONGEST_ADOPTED)?;
            if !key.is_ascii() {
                return Err(Problem::invalid("key", "must be ASCII, as it is sent in a header"));
            }
            if key.split(' ').next().is_some_and(|word| word.eq_ignore_ascii_case("Bearer")) {
                return Err(Problem::invalid("key", "must be given without the leading \"Bearer\""));
            }
            let prefix = key.get(..SHOWN_OF_ADOPTED).filter(|_| key.len() >= SHORTEST_SHOWN);
            Ok((Some(KeyHash::of(key.as_bytes())), prefix.map(str::to_owned)))
        }
    }
}

pub(super) fn new_secret(prefix: &str) -> Result<String, StoreError> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| StoreError::Other(error.to_string()))?;
    Ok(format!("{prefix}{}", hex::encode(bytes)))
}

impl Engine {
    pub async fn issue_key(&self, customer: CustomerId, new: NewKey) -> Result<IssuedKey, Problem> {
        let (key, adopted) = self.core.describe_key(customer, new)?;
        self.count_new_key()?;
        self.run(|core| async move {
            let mut transaction = core.transact(&[customer]).await?;
            let issued = transaction.add_key(key, adopted).await?;
            transaction.commit().await?;
            Ok(issued)
        })
        .await
    }

    /// The new key shares the old one's limits and spend. The old one works on for `grace`.
    pub async fn rotate_key(&self, id: KeyId, grace: Duration) -> Result<IssuedKey, Problem> {
        self.count_new_key()?;
        let customer = self.key(id).await?.customer_id;
        self.run(|core| async move {
            let mut transaction = core.transact(&[customer]).await?;
            let now = transaction.now;
            let old = keys::get(&mut transaction.connection, id).await?.filter(|key| key.is_live(now));
            let old = old.ok_or_else(|| {
                Problem::new(Code::Conflict, "This key is revoked or expired. Issue a new one.")
            })?;
            if grace.is_zero() {
                keys::revoke(&mut transaction.connection, id, now).await?;
            } else if old.is_live(now.plus(grace)) {
                keys::set_expiry(&mut transaction.connection, id, now.plus(grace)).await?;
            }
            let issued = transaction
                .add_key(Key { id: KeyId(core.new_record_id()), created_at: now, ..old }, None)
                .await?;
            transaction.commit().await?;
            Ok(issued)
        })
        .await
    }

    pub async fn key(&self, id: KeyId) -> Result<Key, Problem> {
        self.run(|core| async move {
            keys::get(&mut core.store.read().await?, id).await?.ok_or_else(|| Problem::not_found("key"))
        })
        .await
    }

    pub async fn keys(&self, customer: CustomerId, paging: Paging) -> Result<Page<Key>, Problem> {
        let before = paging.after()?;
        self.run(|core| async move {
            let mut connection = core.store.read().await?;
            customers::existing(&mut connection, customer).await?;
            Ok(paging
                .page(keys::list(&mut connection, customer, before, paging.rows_to_read()).await?, |key| {
                    key.id
                }))
        })
        .await
    }

    pub async fn revoke_key(&self, id: KeyId) -> Result<(), Problem> {
        let customer = self.key(id).await?.customer_id;
        self.run(|core| async move {
            let mut transaction = core.transact(&[customer]).await?;
            keys::revoke(&mut transaction.connection, id, transaction.now).await?;
            transaction.touch(customer);
            Ok(transaction.commit().await?)
        })
        .await
    }
}

impl Core {
    /// The one place that validates a key's fields. An adopted key comes with its hash.
    pub(super) fn describe_key(
        &self,
        customer: CustomerId,
        new: NewKey,
    ) -> Result<(Key, Option<KeyHash>), Problem> {
        let (hash, prefix) = adopted(&new)?;
        let (id, now, rules) = (self.new_record_id(), self.now(), self.rules.load());
        if new.expires_at.is_some_and(|expiry| expiry <= now) {
            return Err(Refusal::AlreadyExpired.into());
        }
        let mut routes = new.routes;
        if let Some(routes) = &mut routes {
            routes.sort();
            routes.dedup();
            if routes.is_empty() {
                return Err(Problem::invalid("routes", "must name a route; leave it out to allow all"));
            }
            if let Some(unknown) = routes.iter().find(|route| !rules.routes.contains(*route)) {
                return Err(Problem::invalid(
                    "routes",
                    format_args!("names {unknown:?}, which is no route of the config"),
                ));
            }
        }
        let key = Key {
            id: KeyId(id),
            customer_id: customer,
            name: text::optional_line("name", new.name.as_deref(), 200)?,
            prefix,
            routes,
            cap_id: new.cap.map(|_| CapId(id)),
            cap: new.cap,
            spent: new.cap.map(|_| Credits::ZERO),
            created_at: now,
            expires_at: new.expires_at,
            revoked_at: None,
        };
        Ok((key, hash))
    }
}

impl Transaction<'_> {
    async fn add_key(&mut self, mut details: Key, adopted: Option<KeyHash>) -> Result<IssuedKey, Problem> {
        self.account(details.customer_id)?;
        if keys::count_live(&mut self.connection, details.customer_id, self.now).await? >= MOST_LIVE_KEYS {
            return Err(Problem::new(
                Code::Conflict,
                format!("A customer can have {MOST_LIVE_KEYS} keys. Revoke one first."),
            ));
        }
        let (hash, key) = match adopted {
            Some(hash) => (hash, None),
            None => {
                let secret = new_secret("psk_")?;
                details.prefix = secret.get(..SHOWN_PREFIX).map(str::to_owned);
                (KeyHash::of(secret.as_bytes()), Some(secret))
            }
        };
        keys::insert(&mut self.connection, &[(details.clone(), hash)]).await?;
        self.touch(details.customer_id);
        Ok(IssuedKey { details, key })
    }
}
