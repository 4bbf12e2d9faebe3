use serde_json::json;
use std::time::Duration;

use paystile_ledger::{Cap, Credits, Moment, Period, Refusal};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::access::Access;
use crate::books::{Books, Transaction};
use crate::model::{
    Action, Code, CustomerId, Key, KeyHash, KeyId, Page, Paging, Problem, Rules, StoreError, Visitor, audit,
    text,
};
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
    /// Renews the cap at the start of each day or month of the books.
    pub cap_every: Option<Period>,
    /// Whether someone who signs in to the portal with it manages the other keys. By default true.
    pub can_manage: Option<bool>,
    /// An existing key to adopt, in place of a new one.
    pub key: Option<String>,
    /// The SHA-256 of an existing key to adopt, in hexadecimal.
    pub key_sha256: Option<String>,
}

/// A field that is left out stays as it is, and `null` clears it.
#[derive(Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct KeyChange {
    #[serde(deserialize_with = "text::present")]
    #[schema(min_length = 1, max_length = 200)]
    pub name: Option<Option<String>>,
    #[serde(deserialize_with = "text::present")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Option<Moment>>,
    #[serde(deserialize_with = "text::present")]
    #[schema(min_items = 1)]
    pub routes: Option<Option<Vec<String>>>,
    /// What the key has spent stays spent. `null` clears `cap_every` too.
    #[serde(deserialize_with = "text::present")]
    #[schema(value_type = Option<u64>, maximum = 9_007_199_254_740_991_u64)]
    pub cap: Option<Option<Credits>>,
    #[serde(deserialize_with = "text::present")]
    #[schema(value_type = Option<Period>)]
    pub cap_every: Option<Option<Period>>,
    #[serde(deserialize_with = "text::present")]
    #[schema(nullable = false)]
    pub can_manage: Option<bool>,
}

impl KeyChange {
    fn changes_cap(&self) -> bool {
        self.cap.is_some() || self.cap_every.is_some()
    }

    /// The one place that validates a key's fields.
    fn apply_to(&self, mut key: Key, rules: &Rules, now: Moment) -> Result<Key, Problem> {
        if self.expires_at.flatten().is_some_and(|expiry| expiry <= now) {
            return Err(Refusal::AlreadyExpired.into());
        }
        key.expires_at = self.expires_at.unwrap_or(key.expires_at);
        if let Some(routes) = &self.routes {
            key.routes = routes.clone().map(|routes| known_routes(routes, rules)).transpose()?;
        }
        if let Some(name) = &self.name {
            key.name = text::optional_line("name", name.as_deref(), 200)?;
        }
        key.can_manage = self.can_manage.unwrap_or(key.can_manage);
        let old = key.spending_cap();
        let cap = match self.cap.unwrap_or(key.cap) {
            Some(limit) => {
                old.limited_to(limit, self.cap_every.unwrap_or(key.cap_every), now, &rules.calendar)
            }
            None if self.cap_every.flatten().is_some() => {
                return Err(Problem::invalid("cap_every", "needs a `cap` to renew"));
            }
            None => Cap::lifted(old.id),
        };
        Ok(key.with_cap(cap))
    }
}

fn known_routes(mut routes: Vec<String>, rules: &Rules) -> Result<Vec<String>, Problem> {
    routes.sort();
    routes.dedup();
    if routes.is_empty() {
        return Err(Problem::invalid("routes", "must name a route, or be null to allow all"));
    }
    routes.iter().try_for_each(|route| rules.require_route("routes", route).map(drop))?;
    Ok(routes)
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

/// The stored prefix that `text` stands for. It may be a whole key, or end in the dots that lists show.
pub(crate) fn shown_prefix(text: &str) -> &str {
    let text = text.trim_end_matches(['…', '.']);
    text.get(..SHOWN_PREFIX).filter(|_| text.starts_with("psk_")).unwrap_or(text)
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
        let (mut key, adopted) = describe_key(&self.0.books, customer, new)?;
        if let Some(visitor) = self.0.actor.visitor() {
            if !visitor.may_create_keys() {
                return Err(Problem::forbidden("The key that you signed in with cannot make keys."));
            }
            if key.can_manage {
                visitor.require_owner()?;
            }
            key.made_by = visitor.maker();
        }
        self.0.count_change()?;
        self.0
            .write(|books, actor| async move {
                let mut transaction = books.transact_on(&actor, customer).await?;
                let issued = transaction.add_key(key, adopted).await?;
                transaction.record(
                    Action::CreateKey,
                    customer,
                    audit::created(for_audit_log(&issued.details)),
                );
                transaction.commit().await?;
                Ok(issued)
            })
            .await
    }

    /// The new key shares the old one's limits and spend. The old one works on for `grace`.
    pub async fn rotate(self, id: KeyId, grace: Duration) -> Result<IssuedKey, Problem> {
        self.rotate_if(id, grace, |_| Ok(())).await
    }

    /// The same, but only for a key that has not been rotated yet.
    pub async fn rotate_once(self, id: KeyId, grace: Duration) -> Result<IssuedKey, Problem> {
        self.rotate_if(id, grace, Key::require_unrotated).await
    }

    async fn rotate_if(
        self,
        id: KeyId,
        grace: Duration,
        check: fn(&Key) -> Result<(), Problem>,
    ) -> Result<IssuedKey, Problem> {
        let customer = self.customer_if_allowed(Action::RotateKey, id).await?;
        self.0.count_change()?;
        self.0
            .write(|books, actor| async move {
                let mut transaction = books.transact_on(&actor, customer).await?;
                let now = transaction.now;
                let old = transaction.live_key(id).await?;
                check(&old)?;
                // Again under the lock, since another request may have rotated it meanwhile.
                actor.visitor().map_or(Ok(()), |visitor| visitor.require(Action::RotateKey, &old))?;
                if grace.is_zero() {
                    keys::revoke(&mut transaction.connection, id, now).await?;
                } else if old.is_live(now.plus(grace)) {
                    keys::set_expiry(&mut transaction.connection, id, now.plus(grace)).await?;
                }
                let made_by = actor.visitor().and_then(Visitor::maker).or(old.made_by);
                let new = Key {
                    id: KeyId(books.new_record_id()),
                    created_at: now,
                    made_by,
                    replaced_by: None,
                    ..old
                };
                keys::set_replacement(&mut transaction.connection, id, new.id).await?;
                let details =
                    json!({"id": id, "new": {"replaced_by": new.id, "grace_seconds": grace.as_secs()}});
                transaction.record(Action::RotateKey, customer, details);
                let issued = transaction.add_key(new, None).await?;
                transaction.commit().await?;
                Ok(issued)
            })
            .await
    }

    /// Routes and cap reach the keys that this one was rotated from and to, or rotating first would escape them.
    pub async fn change(self, id: KeyId, change: KeyChange) -> Result<Key, Problem> {
        let customer = self.customer_if_allowed(Action::ChangeKey, id).await?;
        if let Some(visitor) = self.0.actor.visitor().filter(|_| change.can_manage.is_some()) {
            visitor.require_owner()?;
        }
        self.0.count_change()?;
        self.0
            .write(|books, actor| async move {
                let mut transaction = books.transact_on(&actor, customer).await?;
                let old = transaction.live_key(id).await?;
                let key = change.apply_to(old.clone(), &books.rules.load(), transaction.now)?;
                if let Some(details) = audit::changed(&old, &key) {
                    transaction.record(Action::ChangeKey, customer, details);
                }
                let connection = &mut transaction.connection;
                keys::set_name(connection, &key).await?;
                if change.expires_at.is_some() {
                    keys::set_expiry_of_line(connection, &key).await?;
                }
                if change.routes.is_some() {
                    keys::set_routes_of_line(connection, &key).await?;
                }
                if change.can_manage.is_some() {
                    keys::set_can_manage(connection, &key).await?;
                }
                if change.changes_cap() {
                    keys::set_cap_of_line(connection, &key).await?;
                }
                transaction.touch(customer);
                transaction.commit().await?;
                Ok(key)
            })
            .await
    }

    pub async fn get(self, id: KeyId) -> Result<Key, Problem> {
        self.0
            .run(|books| async move {
                let key = keys::get(&mut books.usage_reader().await?, id).await?;
                Ok(key.ok_or_else(|| Problem::not_found("key"))?.renewed_by(books.now(), &books.calendar()))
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
                let found = keys::list(&mut connection, customer, before, paging.rows_to_read()).await?;
                let now = books.now();
                Ok(paging.page(
                    found.into_iter().map(|key| key.renewed_by(now, &books.calendar())).collect(),
                    |key| key.id,
                ))
            })
            .await
    }

    pub async fn revoke(self, id: KeyId) -> Result<(), Problem> {
        let customer = self.customer_if_allowed(Action::RevokeKey, id).await?;
        self.0
            .write(|books, actor| async move {
                let mut transaction = books.transact_on(&actor, customer).await?;
                let Some(old) =
                    keys::get(&mut transaction.connection, id).await?.filter(|key| key.revoked_at.is_none())
                else {
                    return Ok(());
                };
                keys::revoke(&mut transaction.connection, id, transaction.now).await?;
                transaction.record(Action::RevokeKey, customer, audit::removed(for_audit_log(&old)));
                transaction.touch(customer);
                Ok(transaction.commit().await?)
            })
            .await
    }

    /// The key's customer, unless a visitor asks who may not do this to the key.
    async fn customer_if_allowed(self, action: Action, id: KeyId) -> Result<CustomerId, Problem> {
        let key = self.get(id).await?;
        self.0.actor.visitor().map_or(Ok(()), |visitor| visitor.require(action, &key))?;
        Ok(key.customer_id)
    }
}

/// The prefix is a part of the secret.
fn for_audit_log(key: &Key) -> Key {
    Key { prefix: None, ..key.clone() }
}

/// An adopted key comes with its hash.
pub(crate) fn describe_key(
    books: &Books,
    customer: CustomerId,
    new: NewKey,
) -> Result<(Key, Option<KeyHash>), Problem> {
    let (hash, prefix) = adopted(&new)?;
    let (id, now) = (KeyId(books.new_record_id()), books.now());
    let blank = Key {
        id,
        customer_id: customer,
        name: None,
        prefix,
        routes: None,
        can_manage: true,
        made_by: None,
        replaced_by: None,
        first_id: id,
        cap_id: None,
        cap: None,
        cap_every: None,
        cap_renews_at: None,
        spent: None,
        created_at: now,
        expires_at: None,
        revoked_at: None,
    };
    let NewKey { name, expires_at, routes, cap, cap_every, can_manage, .. } = new;
    let fields = KeyChange {
        name: Some(name),
        expires_at: Some(expires_at),
        routes: Some(routes),
        cap: Some(cap),
        cap_every: Some(cap_every),
        can_manage,
    };
    Ok((fields.apply_to(blank, &books.rules.load(), now)?, hash))
}

impl Transaction<'_> {
    async fn live_key(&mut self, id: KeyId) -> Result<Key, Problem> {
        let key = keys::get(&mut self.connection, id).await?.filter(|key| key.is_live(self.now));
        let ended = || {
            Problem::new(Code::Conflict, "This key is revoked or expired. Issue a new one.")
                .with("reason", "key_ended")
        };
        Ok(key.ok_or_else(ended)?.renewed_by(self.now, &self.rules().calendar))
    }

    pub(crate) async fn add_key(
        &mut self,
        mut details: Key,
        adopted: Option<KeyHash>,
    ) -> Result<IssuedKey, Problem> {
        self.account(details.customer_id)?;
        if keys::count_live(&mut self.connection, details.customer_id, self.now).await? >= MOST_LIVE_KEYS {
            return Err(Problem::new(
                Code::Conflict,
                format!("A customer can have {MOST_LIVE_KEYS} keys. Revoke one first."),
            )
            .with("reason", "too_many_keys"));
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
