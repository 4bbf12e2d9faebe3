//! Turns the outbox's letters into what a mail must say, at the moment that it is sent.

use std::time::Duration;

use crate::access::Access;
use crate::books::Books;
use crate::customers::existing;
use crate::keys::new_secret;
use crate::model::{
    Actor, Code, Customer, CustomerId, CustomerStatus, Delivery, DeliveryFilter, DeliveryId, DeliveryStatus,
    KeyHash, Language, Letter, MAIL, MailDelivery, Notice, Page, Paging, Problem, User, UserId,
};
use crate::outbox::{make_due, make_failing_due};
use crate::store::counters::{self, Limit};
use crate::store::sign_ins::{Kind, SignIn};
use crate::store::{outbox, signups, users};
use crate::users::MOST_USERS;

/// Of each kind, for each customer.
const NOTICES: Limit = Limit { name: "notices", most: 5, window: Duration::from_hours(24) };

/// Well past the last try, so that the operator sees a letter fail. It bounds the backlog of a dead mail server.
const KEEP_FOR: Duration = Duration::from_hours(7 * 24);

pub struct Draft {
    pub to: String,
    /// `None` if the reader's is not known.
    pub language: Option<Language>,
    pub content: Content,
}

pub enum Content {
    /// It leaves out the name, which a stranger typed and may have aimed at someone else's address.
    Confirmation {
        secret: String,
    },
    SignIn(Vec<AccountLink>),
    Invitation(AccountLink),
    Notice {
        customer: Box<Customer>,
        notice: Notice,
    },
}

pub struct AccountLink {
    pub account: String,
    pub secret: String,
}

#[derive(Clone, Copy)]
pub struct Mail<'a>(pub(crate) &'a Access);

impl Mail<'_> {
    /// Makes the letter's links. `None` if there is nothing to send for this delivery, as when its reader is gone.
    pub async fn draft(self, delivery: &Delivery) -> Result<Option<Draft>, Problem> {
        let (id, Some(letter)) = (delivery.id, delivery.letter()) else { return Ok(None) };
        self.0
            .run(|books| async move {
                match letter {
                    Letter::Confirmation { signup } => confirmation(&books, signup).await,
                    Letter::SignIn { users, language } => sign_in(&books, users, language).await,
                    Letter::Invitation { customer, user } => {
                        Ok(link_for(&books, customer, user).await?.map(|(user, link)| Draft {
                            to: user.email,
                            language: user.language,
                            content: Content::Invitation(link),
                        }))
                    }
                    Letter::ToOwners { customer, notice } => {
                        address_to_owners(&books, id, customer, notice).await.map(|()| None)
                    }
                    Letter::Notice { customer, user, notice } => {
                        self::notice(&books, customer, user, notice).await
                    }
                }
            })
            .await
    }

    /// Mail that has not been sent.
    pub async fn list(
        self,
        status: Option<DeliveryStatus>,
        paging: Paging,
    ) -> Result<Page<MailDelivery>, Problem> {
        let (before, filter) =
            (paging.after()?, DeliveryFilter { destination: Some(MAIL.to_owned()), status });
        self.0
            .run(|books| async move {
                let mut connection = books.usage_reader().await?;
                let found =
                    outbox::list(&mut connection, MAIL, &filter, before, paging.rows_to_read()).await?;
                Ok(paging.page(found.into_iter().map(MailDelivery::from).collect(), |mail| mail.id))
            })
            .await
    }

    /// Makes a mail due now.
    pub async fn resend(self, id: DeliveryId) -> Result<MailDelivery, Problem> {
        let due =
            self.0.write(|books, actor| async move { make_due(&books, &actor, id, &[MAIL]).await }).await?;
        let gone = || Problem::new(Code::NotFound, "There is no such mail. It may have been sent.");
        due.map(MailDelivery::from).ok_or_else(gone)
    }

    /// Makes every mail that has failed due now. Returns how many.
    pub async fn resend_all(self) -> Result<u64, Problem> {
        self.0.write(|books, actor| async move { make_failing_due(&books, &actor, &[MAIL]).await }).await
    }

    /// Deletes some letters that are too old. Returns how many.
    pub async fn forget_old(self) -> Result<u64, Problem> {
        self.0
            .write_as_system(|connection, now| {
                Box::pin(outbox::delete_old(connection, MAIL, now.minus(KEEP_FOR)))
            })
            .await
    }
}

async fn confirmation(books: &Books, signup: i64) -> Result<Option<Draft>, Problem> {
    let secret = new_secret("pst_")?;
    let hash = KeyHash::of(secret.as_bytes());
    let pending = books.change(&Actor::System, async |connection| {
        signups::set_link(connection, signup, hash, books.now()).await
    });
    Ok(pending.await?.map(|pending| Draft {
        to: pending.email,
        language: Some(pending.language),
        content: Content::Confirmation { secret },
    }))
}

async fn sign_in(
    books: &Books,
    users: Vec<(CustomerId, UserId)>,
    language: Language,
) -> Result<Option<Draft>, Problem> {
    let (mut to, mut links) = (None, Vec::new());
    for (customer, user) in users {
        if let Some((user, link)) = link_for(books, customer, user).await? {
            to = Some(user.email);
            links.push(link);
        }
    }
    Ok(to.map(|to| Draft { to, language: Some(language), content: Content::SignIn(links) }))
}

/// `None` if the user has been removed, or the customer is suspended.
async fn link_for(
    books: &Books,
    customer: CustomerId,
    user: UserId,
) -> Result<Option<(User, AccountLink)>, Problem> {
    let mut transaction = books.transact(&Actor::System, &[customer]).await?;
    let account = existing(&mut transaction.connection, customer).await?;
    let found = users::get(&mut transaction.connection, user).await?;
    let Some(found) = found.filter(|_| account.status == CustomerStatus::Active) else { return Ok(None) };
    let link = transaction.issue(Kind::Link, SignIn { customer, key: None, user: Some(user) }).await?;
    transaction.commit().await?;
    Ok(Some((found, AccountLink { account: account.name, secret: link.secret })))
}

/// Replaces the letter with one for each owner, so that each is tried by itself.
async fn address_to_owners(
    books: &Books,
    delivery: DeliveryId,
    customer: CustomerId,
    notice: Notice,
) -> Result<(), Problem> {
    let mut transaction = books.transact(&Actor::System, &[customer]).await?;
    let account = transaction.account(customer)?;
    let (is_erased, can_borrow) = (account.is_erased(), account.account.standing().is_invoiced());
    let (connection, now) = (&mut transaction.connection, transaction.now);
    if outbox::delete_all(connection, vec![delivery]).await? == 0 {
        return Ok(());
    }
    let is_wanted = match notice {
        // The erasure may already have deleted the customer's letters.
        _ if is_erased => false,
        Notice::Payment { .. } => true,
        // Its calls go on.
        Notice::BalanceLow { .. } | Notice::BalanceEmpty if can_borrow => false,
        _ => counters::count(connection, NOTICES, &format!("{customer} {}", notice.topic()), now)
            .await?
            .is_none(),
    };
    if is_wanted {
        let team = users::list(connection, customer, None, MOST_USERS).await?;
        let mut readers =
            Vec::from_iter(team.iter().filter(|user| user.is_active_owner()).map(|user| Some(user.id)));
        if readers.is_empty() {
            readers.push(None);
        }
        for user in readers {
            transaction.post(&Letter::Notice { customer, user, notice: notice.clone() });
        }
    }
    Ok(transaction.commit().await?)
}

async fn notice(
    books: &Books,
    customer: CustomerId,
    user: Option<UserId>,
    notice: Notice,
) -> Result<Option<Draft>, Problem> {
    let mut connection = books.reader().await?;
    let customer = Box::new(existing(&mut connection, customer).await?);
    let reader = match user {
        Some(id) => users::get(&mut connection, id).await?.map(|user| (user.email, user.language)),
        None => customer.email.clone().map(|email| (email, None)),
    };
    Ok(reader.map(|(to, language)| Draft { to, language, content: Content::Notice { customer, notice } }))
}
