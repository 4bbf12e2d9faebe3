//! Customers, their keys and their credits.

use std::fmt;
use std::str::FromStr;

use paystile_engine::{self as engine, GrantRequest, NewKey, Problem};
use paystile_ledger::Credits;

use crate::{Error, Meter};

/// A customer for [`Meter::create_customer`].
#[derive(Clone, Debug)]
#[must_use]
pub struct NewCustomer(engine::NewCustomer);

impl NewCustomer {
    /// A customer on the plan `default`, with no credits.
    pub fn new(name: &str) -> Self {
        Self(engine::NewCustomer { name: name.to_owned(), ..Default::default() })
    }

    /// Sets an e-mail address, which no other customer may have.
    pub fn email(self, email: &str) -> Self {
        Self(engine::NewCustomer { email: Some(email.to_owned()), ..self.0 })
    }

    /// Sets the customer's id in your own system, which no other customer may have.
    pub fn external_id(self, id: &str) -> Self {
        Self(engine::NewCustomer { external_id: Some(id.to_owned()), ..self.0 })
    }

    /// Puts the customer on a plan that was given to [`Builder::plan`](crate::Builder::plan).
    pub fn plan(self, name: &str) -> Self {
        Self(engine::NewCustomer { plan: Some(name.to_owned()), ..self.0 })
    }
}

/// An API key that has just been issued.
#[derive(Clone)]
pub struct Key {
    id: String,
    secret: String,
}

impl Key {
    /// Names the key to [`Meter::revoke_key`]. It is no secret.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What the customer sends. Only its hash is stored, so it cannot be read again.
    pub fn secret(&self) -> &str {
        &self.secret
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Key").field("id", &self.id).finish_non_exhaustive()
    }
}

impl Meter {
    /// Creates a customer, and returns its id.
    pub async fn create_customer(&self, customer: NewCustomer) -> Result<String, Error> {
        self.run(|engine| async move { Ok(engine.customers().create(customer.0).await?.id.to_string()) })
            .await
    }

    /// Issues a key that may call every route.
    pub async fn issue_key(&self, customer_id: &str) -> Result<Key, Error> {
        self.run(|engine| async move {
            let issued = engine.keys().issue(id("customer", customer_id)?, NewKey::default()).await?;
            Ok(Key { id: issued.details.id.to_string(), secret: issued.key.unwrap_or_default() })
        })
        .await
    }

    /// Revokes a key. Other processes on the same PostgreSQL database refuse it within a second.
    pub async fn revoke_key(&self, key_id: &str) -> Result<(), Error> {
        self.run(|engine| async move { engine.keys().revoke(id("key", key_id)?).await }).await
    }

    /// Adds credits, and returns the new balance.
    ///
    /// A `reference`, such as an order's number, makes this safe to repeat: a customer is granted each one once.
    pub async fn grant(
        &self,
        customer_id: &str,
        credits: u64,
        reference: Option<&str>,
    ) -> Result<u64, Error> {
        self.run(|engine| async move {
            let credits = Credits::new(credits).map_err(|why| Problem::invalid("credits", why))?;
            let request =
                GrantRequest { credits, reference: reference.map(str::to_owned), ..Default::default() };
            Ok(engine.grants().create(id("customer", customer_id)?, request).await?.balance.get())
        })
        .await
    }

    /// The credits that a customer has now.
    pub async fn balance(&self, customer_id: &str) -> Result<u64, Error> {
        self.run(|engine| async move {
            Ok(engine.customers().get(id("customer", customer_id)?).await?.balance.get())
        })
        .await
    }
}

fn id<T: FromStr>(of: &str, text: &str) -> Result<T, Problem> {
    text.parse().map_err(|_| Problem::not_found(of))
}
