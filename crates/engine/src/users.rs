//! Customers' teams.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use utoipa::ToSchema;

use crate::access::Access;
use crate::customers::existing;
use crate::model::{
    Action, Address, Code, CustomerId, Language, Letter, Page, Paging, Problem, User, UserId, UserRole,
    Visitor, audit,
};
use crate::store::counters::{self, Limit};
use crate::store::{keys, users};

pub(crate) const MOST_USERS: usize = 100;

const DAY: Duration = Duration::from_hours(24);
const INVITATIONS_BY_A_CUSTOMER: Limit = Limit { name: "invitations by", most: 50, window: DAY };
const INVITATIONS_TO_A_MAILBOX: Limit = Limit { name: "invitations to", most: 10, window: DAY };

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewUser {
    #[schema(min_length = 3, max_length = 254)]
    pub email: String,
    /// By default `developer`.
    pub role: Option<UserRole>,
    /// Of the invitation. By default that of `mail.language`.
    pub language: Option<Language>,
}

#[derive(Clone, Copy)]
pub struct Users<'a>(pub(crate) &'a Access);

impl Users<'_> {
    /// The user counts once they have followed the link that they are mailed.
    pub async fn invite(self, customer: CustomerId, new: NewUser) -> Result<User, Problem> {
        self.0.actor.visitor().map_or(Ok(()), Visitor::require_owner)?;
        let address = Address::parse(&new.email)?;
        self.0.count_change()?;
        self.0
            .write(|books, actor| async move {
                let mut transaction = books.transact_on(&actor, customer).await?;
                let (connection, now) = (&mut transaction.connection, transaction.now);
                if users::list(connection, customer, None, MOST_USERS).await?.len() >= MOST_USERS {
                    let detail = format!("A customer can have {MOST_USERS} users. Remove one first.");
                    return Err(Problem::new(Code::Conflict, detail).with("reason", "too_many_users"));
                }
                let id = UserId(books.new_record_id());
                let user = User {
                    id,
                    customer_id: customer,
                    email: address.as_str().to_owned(),
                    role: new.role.unwrap_or(UserRole::Developer),
                    language: new.language,
                    created_at: id.time(),
                    accepted_at: None,
                };
                users::insert(connection, &user, &address).await?;
                let mut wait = None;
                if actor.visitor().is_some() {
                    wait = counters::count(connection, INVITATIONS_BY_A_CUSTOMER, &customer.to_string(), now)
                        .await?;
                    wait = wait.or(counters::count(
                        connection,
                        INVITATIONS_TO_A_MAILBOX,
                        &address.mailbox(),
                        now,
                    )
                    .await?);
                }
                if let Some(wait) = wait {
                    let detail =
                        "Too many invitations were sent by you or to this address. Try again tomorrow.";
                    return Err(Problem::new(Code::RateLimited, detail)
                        .with("reason", "invitations")
                        .retry_after(wait));
                }
                transaction.post(&Letter::Invitation { customer, user: id });
                transaction.record(Action::InviteUser, customer, audit::created(&user));
                transaction.commit().await?;
                Ok(user)
            })
            .await
    }

    pub async fn list(self, customer: CustomerId, paging: Paging) -> Result<Page<User>, Problem> {
        let before = paging.after()?;
        self.0
            .run(|books| async move {
                let mut connection = books.reader().await?;
                existing(&mut connection, customer).await?;
                let found = users::list(&mut connection, customer, before, paging.rows_to_read()).await?;
                Ok(paging.page(found, |user| user.id))
            })
            .await
    }

    /// A visitor finds only the users of their own customer.
    pub async fn get(self, id: UserId) -> Result<User, Problem> {
        let found = self.0.read(move |connection| Box::pin(users::get(connection, id))).await?;
        let visitor = self.0.actor.visitor();
        found
            .filter(|user| visitor.is_none_or(|visitor| visitor.customer.id == user.customer_id))
            .ok_or_else(|| Problem::not_found("user"))
    }

    /// Ends the user's links and sessions, and with `revoke_keys` the keys that they made.
    pub async fn remove(self, id: UserId, revoke_keys: bool) -> Result<User, Problem> {
        self.0.actor.visitor().map_or(Ok(()), Visitor::require_owner)?;
        let customer = self.get(id).await?.customer_id;
        self.0
            .write(|books, actor| async move {
                let mut transaction = books.transact_on(&actor, customer).await?;
                let (connection, now) = (&mut transaction.connection, transaction.now);
                let team = users::list(connection, customer, None, MOST_USERS).await?;
                let user = team
                    .iter()
                    .find(|user| user.id == id)
                    .cloned()
                    .ok_or_else(|| Problem::not_found("user"))?;
                let owners = team.iter().filter(|user| user.is_active_owner()).count();
                if actor.visitor().is_some() && user.is_active_owner() && owners == 1 {
                    let detail = "This is the last owner. Invite another, and wait until they accept.";
                    return Err(Problem::new(Code::Conflict, detail).with("reason", "last_owner"));
                }
                users::delete(connection, &user).await?;
                let mut details = audit::removed(&user);
                if revoke_keys {
                    details["revoked_keys"] =
                        json!(keys::revoke_made_by(connection, (customer, id), now).await?);
                    transaction.touch(customer);
                }
                transaction.record(Action::RemoveUser, customer, details);
                transaction.commit().await?;
                Ok(user)
            })
            .await
    }
}
