//! Strangers become customers. Until an address is confirmed, only a bounded number of small rows exist for it.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use paystile_ledger::{Command, Credits, GrantKind, NewGrant};
use serde_json::json;

use crate::access::Access;
use crate::books::{Books, Transaction};
use crate::customers::{CustomerChange, describe_customer};
use crate::keys::{IssuedKey, NewKey, describe_key};
use crate::model::{
    Action, Actor, Address, Code, Credential, Customer, KeyHash, Language, Letter, Problem, User, UserId,
    UserRole, Visitor, audit, text,
};
use crate::people::{LINK_LASTS, SignInSecret, spent};
use crate::store::counters::{self, Limit};
use crate::store::customers::{self, Unique};
use crate::store::sign_ins::{Kind, SignIn};
use crate::store::signups::{self, PendingSignup};
use crate::store::users;

const DAY: Duration = Duration::from_hours(24);
const SIGNUPS_IN_ALL: Limit = Limit { name: "sign-ups", most: 10_000, window: DAY };

/// What a stranger gets, and how often one IP address may ask.
#[derive(Clone, Debug)]
pub struct SignupTerms {
    pub plan: String,
    pub credits: Credits,
    pub credits_expire_after: Option<Duration>,
    pub per_address: u32,
}

pub struct SignupRequest {
    pub name: String,
    pub email: String,
    pub language: Language,
    /// The IP address, or the network that counts as one.
    pub client: IpAddr,
}

/// A new account.
pub struct Welcome {
    pub session: SignInSecret,
    pub key: IssuedKey,
}

#[derive(Clone, Copy)]
pub struct Signups<'a>(pub(crate) &'a Access);

impl Signups<'_> {
    /// Mails a link to confirm, or to sign in if the mailbox has a user. The result does not tell which.
    pub async fn request(self, request: SignupRequest, terms: &SignupTerms) -> Result<(), Problem> {
        let (name, address) = (text::line("name", &request.name, 200)?, Address::parse(&request.email)?);
        let from_a_client = Limit { name: "sign-ups from", most: terms.per_address, window: DAY };
        self.0
            .write(|books, actor| async move {
                let mut transaction = books.transact(&actor, &[]).await?;
                let now = transaction.now;
                for (limit, subject) in
                    [(from_a_client, request.client.to_string()), (SIGNUPS_IN_ALL, String::new())]
                {
                    if let Some(wait) =
                        counters::count(&mut transaction.connection, limit, &subject, now).await?
                    {
                        let refusal = Problem::new(
                            Code::RateLimited,
                            "There are too many sign-ups. Try again tomorrow.",
                        );
                        return Err(refusal.with("reason", "signups").retry_after(wait));
                    }
                }
                let users = transaction.active_users(&address).await?;
                if !users.is_empty() {
                    transaction.post_links(&users, request.language).await?;
                } else if transaction.may_mail_link(&address).await? {
                    let (id, fields) = (books.new_record_id(), (name.as_str(), &address, request.language));
                    signups::insert(&mut transaction.connection, id, fields, now.plus(LINK_LASTS)).await?;
                    transaction.post(&Letter::Confirmation { signup: id });
                }
                Ok(transaction.commit().await?)
            })
            .await
    }

    /// What a link would confirm. It stays unused.
    pub async fn peek(self, secret: &str) -> Result<PendingSignup, Problem> {
        let (hash, now) = (KeyHash::of(secret.as_bytes()), self.0.books.now());
        self.0.read(move |connection| Box::pin(signups::find(connection, hash, now))).await?.ok_or_else(spent)
    }

    /// Makes the customer, its owner, its trial and a first key.
    pub async fn confirm(self, secret: &str, terms: SignupTerms) -> Result<Welcome, Problem> {
        // Looked up first, so that a made-up link does not cost a write.
        self.peek(secret).await?;
        let hash = KeyHash::of(secret.as_bytes());
        self.0
            .write(|books, actor| async move {
                let _plans_stay = books.plan_lock.read().await;
                let mut transaction = books.transact(&actor, &[]).await?;
                let pending = signups::take(&mut transaction.connection, hash, transaction.now).await?;
                let welcome = transaction.open_trial(&books, pending.ok_or_else(spent)?, terms).await?;
                transaction.commit().await?;
                Ok(welcome)
            })
            .await
    }

    /// Deletes some sign-ups and counts that are past their time. Returns how many.
    pub async fn forget_expired(self) -> Result<u64, Problem> {
        self.0
            .write_as_system(|connection, now| {
                Box::pin(async move {
                    Ok(signups::delete_expired(connection, now).await?
                        + counters::delete_expired(connection, now).await?)
                })
            })
            .await
    }
}

impl Transaction<'_> {
    async fn open_trial(
        &mut self,
        books: &Books,
        PendingSignup { name, email, language }: PendingSignup,
        terms: SignupTerms,
    ) -> Result<Welcome, Problem> {
        let address = Address::parse(&email)?;
        let fields = CustomerChange { name: Some(name), plan: Some(terms.plan), ..CustomerChange::default() };
        let mut customer = describe_customer(books, &fields)?;
        let is_first = self.claim_mailbox(&address, &customer).await?;
        // Another customer may have it as a contact address, which makes nobody a user.
        let taken = customers::taken(&mut self.connection, Unique::Email, &[customers::fold(&email)]).await?;
        customer.email = taken.is_empty().then(|| email.clone());
        customers::insert(&mut self.connection, std::slice::from_ref(&customer)).await?;
        customer.balance = self.open_with(&customer, Credits::ZERO)?;
        if is_first && !terms.credits.is_zero() {
            let expires_at = terms.credits_expire_after.map(|lasts| self.now.plus(lasts));
            let plain = NewGrant::new(GrantKind::Manual, terms.credits);
            let trial = NewGrant { reason: Some(NewGrant::TRIAL.to_owned()), expires_at, ..plain };
            customer.balance = self.decide(customer.id, Command::Grant(trial))?.balance;
        }

        let id = UserId(books.new_record_id());
        let owner = User {
            id,
            customer_id: customer.id,
            email,
            role: UserRole::Owner,
            language: Some(language),
            created_at: id.time(),
            accepted_at: Some(self.now),
        };
        users::insert(&mut self.connection, &owner, &address).await?;
        let (mut key, _) =
            describe_key(books, customer.id, NewKey { can_manage: Some(false), ..NewKey::default() })?;
        key.made_by = Some(id);
        let key = self.add_key(key, None).await?;
        let session =
            self.issue(Kind::Session, SignIn { customer: customer.id, key: None, user: Some(id) }).await?;

        let (customer_id, mut details) = (customer.id, audit::created(&customer));
        details["key_id"] = json!(key.details.id);
        self.actor = Actor::Visitor(Arc::new(Visitor { customer, credential: Credential::User(owner) }));
        self.record(Action::SignUp, customer_id, details);
        Ok(Welcome { session, key })
    }

    /// Says whether this is the mailbox's first account, or refuses it another.
    async fn claim_mailbox(&mut self, address: &Address, new: &Customer) -> Result<bool, Problem> {
        let earlier = signups::claim_mailbox(&mut self.connection, address, new.id).await?;
        if !self.active_users(address).await?.is_empty() {
            let detail = "This mailbox has an account already. Sign in instead.";
            return Err(Problem::new(Code::Conflict, detail).with("reason", "has_account"));
        }
        // The plan's allowance would be a second trial.
        if earlier.is_some() && self.rules().terms(&new.plan).allowance.is_some() {
            let detail = "This mailbox has had its trial. Ask the API's operator for an account.";
            return Err(Problem::new(Code::Conflict, detail).with("reason", "had_trial"));
        }
        Ok(earlier.is_none())
    }
}
