//! Who is signed in to the portal, and what they may do with keys.

use std::sync::Arc;
use std::time::Duration;

use paystile_ledger::{InviteCode, Moment};

use super::customers;
use super::keys::new_secret;
use crate::directory::KeyHash;
use crate::engine::Core;
use crate::store::{self, sign_ins};
use crate::{Caller, Code, Customer, CustomerId, CustomerStatus, Engine, Key, KeyId, Problem};

const LINK_LASTS: Duration = Duration::from_hours(24);
const SIGN_IN_LASTS: Duration = Duration::from_hours(12);

/// A secret that opens the portal. Only its hash is stored.
pub struct Ticket {
    pub secret: String,
    pub expires_at: Moment,
}

pub struct Visitor {
    pub customer: Customer,
    /// The key that they signed in with. `None` after a link.
    pub key: Option<Key>,
    /// Holds the rest of the request to this customer's quotas.
    pub engine: Engine,
}

impl Visitor {
    /// A key that is capped, scoped or expiring must not lead to one that is not.
    pub fn may_issue_keys(&self) -> bool {
        self.key
            .as_ref()
            .is_none_or(|key| key.cap.is_none() && key.routes.is_none() && key.expires_at.is_none())
    }

    pub fn may_change(&self, key: &Key) -> bool {
        key.customer_id == self.customer.id && (self.may_issue_keys() || self.signed_in_with(key.id))
    }

    pub fn signed_in_with(&self, key: KeyId) -> bool {
        self.key.as_ref().is_some_and(|own| own.id == key)
    }
}

impl Engine {
    /// The ticket works once, with [`Engine::sign_in_by_link`].
    pub async fn make_sign_in_link(&self, customer: CustomerId) -> Result<Ticket, Problem> {
        self.run(|core| async move { core.issue_ticket(customer, None, true).await }).await
    }

    pub async fn sign_in_by_link(&self, secret: &str) -> Result<Ticket, Problem> {
        let hash = KeyHash::of(secret.as_bytes());
        self.run(|core| async move {
            let customer = sign_ins::take_link(&mut core.store.write(|| ()).await?, hash, core.now()).await?;
            let spent = || {
                Problem::new(Code::InvalidKey, "This link has been used or has expired. Ask for a new one.")
            };
            core.issue_ticket(customer.ok_or_else(spent)?, None, false).await
        })
        .await
    }

    pub async fn sign_in_by_key(&self, caller: &Caller) -> Result<Ticket, Problem> {
        let (customer, key) = (caller.customer_id(), caller.key_id());
        self.for_customer(customer)?
            .run(|core| async move { core.issue_ticket(customer, Some(key), false).await })
            .await
    }

    /// `None` once the sign-in has expired, its key has ended or its customer was suspended.
    pub async fn visitor(&self, secret: &str) -> Result<Option<Visitor>, Problem> {
        let hash = KeyHash::of(secret.as_bytes());
        let found = self.run(|core| async move {
            Ok(sign_ins::find(&mut core.store.peek().await?, hash, core.now()).await?)
        });
        let Some((customer, key)) = found.await? else { return Ok(None) };
        let engine = self.for_customer(customer)?;
        let key = match key {
            Some(id) => {
                // Its `spent` may be a second old, which saves a flush of the journal for every page.
                let read = |core: Arc<Core>| async move {
                    Ok(store::keys::get(&mut core.store.peek().await?, id).await?)
                };
                Some(engine.run(read).await?.ok_or_else(|| Problem::not_found("key"))?)
            }
            None => None,
        };
        let visitor = Visitor { customer: engine.customer(customer).await?, key, engine };
        let active = visitor.customer.status == CustomerStatus::Active;
        Ok((active && visitor.key.as_ref().is_none_or(|key| key.is_live(self.now()))).then_some(visitor))
    }

    pub async fn sign_out(&self, secret: &str) -> Result<(), Problem> {
        let hash = KeyHash::of(secret.as_bytes());
        self.run(|core| async move { Ok(sign_ins::delete(&mut core.store.write(|| ()).await?, hash).await?) })
            .await
    }

    /// A code can be guessed, so it tells nothing but the plan.
    pub async fn plan_of_invite(&self, code: &str) -> Result<Option<String>, Problem> {
        let code = InviteCode::parse(code, self.core.rules.load().invite_digits)
            .map_err(|why| Problem::invalid("code", why))?;
        self.run(|core| async move {
            Ok(store::customers::plan_of_invite(&mut core.store.peek().await?, code.as_str()).await?)
        })
        .await
    }
}

impl Core {
    async fn issue_ticket(
        &self,
        customer: CustomerId,
        key: Option<KeyId>,
        is_link: bool,
    ) -> Result<Ticket, Problem> {
        let mut transaction = self.transact(&[customer]).await?;
        customers::existing(&mut transaction.connection, customer).await?.status.require_active()?;
        let expires_at = transaction.now.plus(if is_link { LINK_LASTS } else { SIGN_IN_LASTS });
        let secret = new_secret("pst_")?;
        let stored = sign_ins::Stored { customer, key, is_link, expires_at };
        sign_ins::insert(
            &mut transaction.connection,
            KeyHash::of(secret.as_bytes()),
            &stored,
            transaction.now,
        )
        .await?;
        transaction.commit().await?;
        Ok(Ticket { secret, expires_at })
    }
}
