//! Who is signed in to the portal, and what they may do with keys.

use std::sync::Arc;
use std::time::Duration;

use paystile_ledger::Moment;

use crate::access::Access;
use crate::books::Books;
use crate::call::Caller;
use crate::customers::{self, Customers};
use crate::keys::new_secret;
use crate::model::{Actor, Code, Customer, CustomerId, CustomerStatus, Key, KeyHash, KeyId, Problem};
use crate::store::{self, sign_ins};

const LINK_LASTS: Duration = Duration::from_hours(24);
const SIGN_IN_LASTS: Duration = Duration::from_hours(12);

/// A secret that opens the portal. Only its hash is stored.
pub struct SignInSecret {
    pub secret: String,
    pub expires_at: Moment,
}

/// A sign-in that has not expired.
pub struct SignIn {
    pub customer: CustomerId,
    key: Option<KeyId>,
}

/// Someone who is signed in to the portal.
pub struct Visitor {
    pub customer: Customer,
    /// The key that they signed in with. `None` after a link.
    pub key: Option<Key>,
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

/// Sign-ins to the portal.
#[derive(Clone, Copy)]
pub struct People<'a>(pub(crate) &'a Access);

impl People<'_> {
    /// The secret works once, with [`Self::sign_in_by_link`].
    pub async fn make_sign_in_link(self, customer: CustomerId) -> Result<SignInSecret, Problem> {
        self.0.write(|books, actor| issue_secret(books, actor, customer, None, true)).await
    }

    pub async fn sign_in_by_link(self, secret: &str) -> Result<SignInSecret, Problem> {
        let hash = KeyHash::of(secret.as_bytes());
        self.0
            .write(|books, actor| async move {
                let customer = books
                    .change(actor, async |connection| {
                        sign_ins::take_link(connection, hash, books.now()).await
                    })
                    .await?;
                let spent = || {
                    Problem::new(
                        Code::InvalidKey,
                        "This link has been used or has expired. Ask for a new one.",
                    )
                };
                issue_secret(books, actor, customer.ok_or_else(spent)?, None, false).await
            })
            .await
    }

    pub async fn sign_in_by_key(self, caller: &Caller) -> Result<SignInSecret, Problem> {
        let (customer, key) = (caller.customer_id(), caller.key_id());
        self.0
            .for_customer(customer)?
            .write(|books, actor| issue_secret(books, actor, customer, Some(key), false))
            .await
    }

    pub async fn find_sign_in(self, secret: &str) -> Result<Option<SignIn>, Problem> {
        let hash = KeyHash::of(secret.as_bytes());
        let found = self.0.run(|books| async move {
            Ok(sign_ins::find(&mut books.reader().await?, hash, books.now()).await?)
        });
        Ok(found.await?.map(|(customer, key)| SignIn { customer, key }))
    }

    /// `None` once the sign-in's key has ended or its customer was suspended.
    pub async fn visitor(self, sign_in: SignIn) -> Result<Option<Visitor>, Problem> {
        let mut key = None;
        if let Some(id) = sign_in.key {
            // Its `spent` may be a second old, which saves a flush of the journal for every page.
            let found = self.0.read(move |connection| Box::pin(store::keys::get(connection, id)));
            key = Some(found.await?.ok_or_else(|| Problem::not_found("key"))?);
        }
        let visitor = Visitor { customer: Customers(self.0).get(sign_in.customer).await?, key };
        let active = visitor.customer.status == CustomerStatus::Active;
        Ok((active && visitor.key.as_ref().is_none_or(|key| key.is_live(self.0.books.now())))
            .then_some(visitor))
    }

    pub async fn sign_out(self, secret: &str) -> Result<(), Problem> {
        let hash = KeyHash::of(secret.as_bytes());
        self.0
            .write(|books, actor| async move {
                books.change(actor, async |connection| sign_ins::delete(connection, hash).await).await
            })
            .await
    }
}

async fn issue_secret(
    books: Arc<Books>,
    actor: Actor,
    customer: CustomerId,
    key: Option<KeyId>,
    is_link: bool,
) -> Result<SignInSecret, Problem> {
    let mut transaction = books.transact(actor, &[customer]).await?;
    customers::existing(&mut transaction.connection, customer).await?.status.require_active()?;
    let expires_at = transaction.now.plus(if is_link { LINK_LASTS } else { SIGN_IN_LASTS });
    let secret = new_secret("pst_")?;
    let stored = sign_ins::Stored { customer, key, is_link, expires_at };
    sign_ins::insert(&mut transaction.connection, KeyHash::of(secret.as_bytes()), &stored, transaction.now)
        .await?;
    transaction.commit().await?;
    Ok(SignInSecret { secret, expires_at })
}
