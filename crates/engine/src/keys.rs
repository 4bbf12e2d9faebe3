use std::time::Duration;

use paystile_ledger::{CapId, Credits, Moment, Refusal};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::access::Access;
use crate::books::{Books, Transaction};
use crate::model::{Code, CustomerId, Key, KeyHash, KeyId, Page, Paging, Problem, StoreError, text};
use crate::store::{customers, keys};

const MOST_LIVE_KEYS: usize = 1000;
const SHOWN_PREFIX: usize = 10;
const LONGEST_ADOPTED: usize = 2048;
/// How random an adopted key is cannot be known, so less of it is shown, and nothing of a short one.
const SHOWN_OF_ADOPTED: usize = 6;
const SHORTEST_SHOWN: usize = 32;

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

pub(crate) fn new_secret(prefix: &str) -> Result<String, StoreError> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| StoreError::Other(error.to_string()))?;
    Ok(format!("{prefix}{}", hex::encode(bytes)))
}

/// Customers' API keys.
#[derive(Clone, Copy)]
pub struct Keys<'a>(pub(crate) &'a Access);

impl Keys<'_> {
    pub async fn issue(self, customer: CustomerId, new: NewKey) -> Result<IssuedKey, Problem> {
        let (key, adopted) = describe_key(&self.0.books, customer, new)?;
        self.0.count_new_key()?;
        self.0
            .write(|books, actor| async move {
                let mut transaction = books.transact(actor, &[customer]).await?;
                let issued = transaction.add_key(key, adopted).await?;
                transaction.commit().await?;
                Ok(issued)
            })
            .await
    }

    /// The new key shares the old one's limits and spend. The old one works on for `grace`.
    pub async fn rotate(self, id: KeyId, grace: Duration) -> Result<IssuedKey, Problem> {
        self.0.count_new_key()?;
        let customer = self.get(id).await?.customer_id;
        self.0
            .write(|books, actor| async move {
                let mut transaction = books.transact(actor, &[customer]).await?;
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
                    .add_key(Key { id: KeyId(books.new_record_id()), created_at: now, ..old }, None)
                    .await?;
                transaction.commit().await?;
                Ok(issued)
            })
            .await
    }

    pub async fn get(self, id: KeyId) -> Result<Key, Problem> {
        self.0
            .run(|books| async move {
                keys::get(&mut books.usage_reader().await?, id)
                    .await?
                    .ok_or_else(|| Problem::not_found("key"))
            })
            .await
    }

    pub async fn list(self, customer: CustomerId, paging: Paging) -> Result<Page<Key>, Problem> {
        let before = paging.after()?;
        self.0
            .run(|books| async move {
                let mut connection = books.usage_reader().await?;
                customers::get(&mut connection, customer)
                    .await?
                    .ok_or_else(|| Problem::not_found("customer"))?;
                Ok(paging.page(
                    keys::list(&mut connection, customer, before, paging.rows_to_read()).await?,
                    |key| key.id,
                ))
            })
            .await
    }

    pub async fn revoke(self, id: KeyId) -> Result<(), Problem> {
        let customer = self.get(id).await?.customer_id;
        self.0
            .write(|books, actor| async move {
                let mut transaction = books.transact(actor, &[customer]).await?;
                keys::revoke(&mut transaction.connection, id, transaction.now).await?;
                transaction.touch(customer);
                Ok(transaction.commit().await?)
            })
            .await
    }
}

/// The one place that validates a key's fields. An adopted key comes with its hash.
pub(crate) fn describe_key(
    books: &Books,
    customer: CustomerId,
    new: NewKey,
) -> Result<(Key, Option<KeyHash>), Problem> {
    let (hash, prefix) = adopted(&new)?;
    let (id, now, rules) = (books.new_record_id(), books.now(), books.rules.load());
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
