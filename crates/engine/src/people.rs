//! Signing in to the portal: with a key, with a link that an operator made, or with a mailed link.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use paystile_ledger::Moment;
use serde_json::json;

use crate::access::Access;
use crate::books::Transaction;
use crate::call::Caller;
use crate::customers::{self, Customers};
use crate::keys::new_secret;
use crate::model::{
    Action, Actor, Address, Code, Credential, CustomerId, CustomerStatus, KeyHash, Language, Letter, Problem,
    User, Visitor,
};
use crate::store::counters::{self, Limit};
use crate::store::sign_ins::{self, Kind, SignIn};
use crate::store::{keys, users};

pub(crate) const LINK_LASTS: Duration = Duration::from_hours(24);
pub(crate) const SESSION_LASTS: Duration = Duration::from_hours(12);

/// No window is longer than a link lasts, so a stranger who uses a limit up leaves its owner links that work.
const LINKS_TO_AN_ADDRESS: Limit =
    Limit { name: "links to address", most: 5, window: Duration::from_hours(1) };
const LINKS_TO_A_MAILBOX: Limit = Limit { name: "links to mailbox", most: 30, window: LINK_LASTS };

/// How many of a mailbox's users get a link.
const MOST_ACCOUNTS: usize = 50;

/// A secret that opens the portal or the console. Only its hash is stored.
pub struct SignInSecret {
    pub secret: String,
    pub expires_at: Moment,
}

#[derive(Clone, Copy)]
pub struct People<'a>(pub(crate) &'a Access);

impl People<'_> {
    /// The secret works once, with [`Self::sign_in_by_link`].
    pub async fn make_sign_in_link(self, customer: CustomerId) -> Result<SignInSecret, Problem> {
        self.0
            .write(|books, actor| async move {
                let mut transaction = books.transact_on(&actor, customer).await?;
                let link = transaction.issue(Kind::Link, SignIn { customer, key: None, user: None }).await?;
                transaction.record(
                    Action::MakeSignInLink,
                    customer,
                    json!({"new": {"expires_at": link.expires_at}}),
                );
                transaction.commit().await?;
                Ok(link)
            })
            .await
    }

    /// Mails links to the users of this mailbox. The result does not tell whether there are any.
    pub async fn mail_links(self, email: &str, language: Language) -> Result<(), Problem> {
        let address = Address::parse(email)?;
        self.0
            .write(|books, actor| async move {
                let mut users =
                    users::of_mailbox(&mut books.reader().await?, &address, MOST_ACCOUNTS).await?;
                // Someone who is only invited may have lost the invitation.
                if users.iter().any(|user| user.accepted_at.is_some()) {
                    users.retain(|user| user.accepted_at.is_some());
                }
                if !users.is_empty() {
                    let mut transaction = books.transact(&actor, &[]).await?;
                    transaction.post_links(&users, language).await?;
                    transaction.commit().await?;
                }
                Ok(())
            })
            .await
    }

    /// Who a link would sign in. It stays unused.
    pub async fn peek_at_link(self, secret: &str) -> Result<Visitor, Problem> {
        self.visitor(self.find(Kind::Link, secret).await?.ok_or_else(spent)?).await?.ok_or_else(spent)
    }

    /// Uses the link up, and so accepts an invitation. `language` becomes that of the user's mail.
    pub async fn sign_in_by_link(self, secret: &str, language: Language) -> Result<SignInSecret, Problem> {
        let (visitor, hash) = (Arc::new(self.peek_at_link(secret).await?), KeyHash::of(secret.as_bytes()));
        self.0
            .acting_as(Actor::Visitor(Arc::clone(&visitor)))
            .write(|books, actor| async move {
                let (customer, user) = (visitor.customer.id, visitor.user().map(|user| user.id));
                let mut transaction = books.transact_on(&actor, customer).await?;
                if !sign_ins::delete(&mut transaction.connection, hash).await? {
                    return Err(spent());
                }
                if let Some(id) = user {
                    let user = users::get(&mut transaction.connection, id).await?.ok_or_else(spent)?;
                    users::note_sign_in(&mut transaction.connection, id, language, transaction.now).await?;
                    if user.accepted_at.is_none() {
                        let details = json!({"id": id, "new": {"email": user.email, "role": user.role}});
                        transaction.record(Action::AcceptInvitation, customer, details);
                    }
                }
                let session = transaction.issue(Kind::Session, SignIn { customer, key: None, user }).await?;
                transaction.commit().await?;
                Ok(session)
            })
            .await
    }

    pub async fn sign_in_by_key(self, caller: &Caller) -> Result<SignInSecret, Problem> {
        let sign_in = SignIn { customer: caller.customer_id(), key: Some(caller.key_id()), user: None };
        self.0
            .for_customer(sign_in.customer)?
            .write(|books, actor| async move {
                let mut transaction = books.transact_on(&actor, sign_in.customer).await?;
                let session = transaction.issue(Kind::Session, sign_in).await?;
                transaction.commit().await?;
                Ok(session)
            })
            .await
    }

    pub async fn find_session(self, secret: &str) -> Result<Option<SignIn>, Problem> {
        self.find(Kind::Session, secret).await
    }

    /// `None` once the key or the user has ended, or the customer is suspended.
    pub async fn visitor(self, sign_in: SignIn) -> Result<Option<Visitor>, Problem> {
        let now = self.0.books.now();
        let credential = match (sign_in.key, sign_in.user) {
            // Its `spent` may be a second old, which saves a flush of the journal for every page.
            (Some(id), _) => {
                let key = self.0.read(move |connection| Box::pin(keys::get(connection, id))).await?;
                key.filter(|key| key.is_live(now)).map(Credential::Key)
            }
            (_, Some(id)) => self
                .0
                .read(move |connection| Box::pin(users::get(connection, id)))
                .await?
                .map(Credential::User),
            (None, None) => Some(Credential::Link),
        };
        let customer = Customers(self.0).get_even_if_erased(sign_in.customer).await?;
        let credential = credential.filter(|_| customer.status == CustomerStatus::Active);
        Ok(credential.map(|credential| Visitor { customer, credential }))
    }

    pub async fn sign_out(self, secret: &str) -> Result<(), Problem> {
        // Looked up first, so that a made-up cookie does not cost a write.
        if self.find_session(secret).await?.is_some() {
            let hash = KeyHash::of(secret.as_bytes());
            self.0.write_as_system(move |connection, _| Box::pin(sign_ins::delete(connection, hash))).await?;
        }
        Ok(())
    }

    async fn find(self, kind: Kind, secret: &str) -> Result<Option<SignIn>, Problem> {
        let (hash, now) = (KeyHash::of(secret.as_bytes()), self.0.books.now());
        self.0.read(move |connection| Box::pin(sign_ins::find(connection, (hash, kind), now))).await
    }
}

pub(crate) fn spent() -> Problem {
    Problem::new(Code::InvalidKey, "This link has been used or has expired. Ask for a new one.")
        .with("field", "ticket")
}

impl Transaction<'_> {
    /// Makes a link or a session. Its customer must be locked.
    pub(crate) async fn issue(&mut self, kind: Kind, sign_in: SignIn) -> Result<SignInSecret, Problem> {
        customers::existing(&mut self.connection, sign_in.customer).await?.status.require_active()?;
        let expires_at = self.now.plus(if kind == Kind::Link { LINK_LASTS } else { SESSION_LASTS });
        let secret = new_secret("pst_")?;
        let hash = KeyHash::of(secret.as_bytes());
        sign_ins::insert(&mut self.connection, (hash, kind), sign_in, (self.now, expires_at)).await?;
        Ok(SignInSecret { secret, expires_at })
    }

    /// Those of the mailbox's users who have accepted.
    pub(crate) async fn active_users(&mut self, address: &Address) -> Result<Vec<User>, Problem> {
        let mut users = users::of_mailbox(&mut self.connection, address, MOST_ACCOUNTS).await?;
        users.retain(|user| user.accepted_at.is_some());
        Ok(users)
    }

    /// One letter for each stored address. Two spellings may be two people, so neither gets the other's link.
    pub(crate) async fn post_links(&mut self, users: &[User], language: Language) -> Result<(), Problem> {
        let mut by_address = BTreeMap::<_, Vec<_>>::new();
        for user in users {
            by_address.entry(&user.email).or_default().push((user.customer_id, user.id));
        }
        for (email, users) in by_address {
            if self.may_mail_link(&Address::parse(email)?).await? {
                self.post(&Letter::SignIn { users, language });
            }
        }
        Ok(())
    }

    /// Counts the mail.
    pub(crate) async fn may_mail_link(&mut self, address: &Address) -> Result<bool, Problem> {
        let (connection, spelling) = (&mut self.connection, address.as_str().to_ascii_lowercase());
        Ok(counters::count(connection, LINKS_TO_AN_ADDRESS, &spelling, self.now).await?.is_none()
            && counters::count(connection, LINKS_TO_A_MAILBOX, &address.mailbox(), self.now).await?.is_none())
    }
}
