use paystile_ledger::Moment;

use super::sql::sql;
use super::value::Row;
use super::{Connection, StoreError};
use crate::model::{Address, CustomerId, Language, User, UserId};

const SELECT: &str = "SELECT id, customer_id, email, role, language, accepted_at FROM users";

fn read(row: &mut Row) -> Result<User, StoreError> {
    let id: UserId = row.take()?;
    Ok(User {
        id,
        customer_id: row.take()?,
        email: row.take()?,
        role: row.take()?,
        language: row.take()?,
        created_at: id.time(),
        accepted_at: row.take()?,
    })
}

pub async fn insert(connection: &mut Connection, user: &User, address: &Address) -> Result<(), StoreError> {
    let insert = sql!(
        "INSERT INTO users (id, customer_id, email, email_folded, mailbox, role, language, accepted_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
        user.id,
        user.customer_id,
        address.as_str(),
        address.as_str().to_ascii_lowercase(),
        address.mailbox(),
        user.role,
        user.language,
        user.accepted_at,
    );
    connection.execute(insert).await
}

pub async fn get(connection: &mut Connection, id: UserId) -> Result<Option<User>, StoreError> {
    connection.first(sql!(format!("{SELECT} WHERE id = $1"), id), read).await
}

/// Newest first.
pub async fn list(
    connection: &mut Connection,
    customer: CustomerId,
    before: Option<UserId>,
    limit: usize,
) -> Result<Vec<User>, StoreError> {
    let mut query = sql!(format!("{SELECT} WHERE customer_id = $1"), customer);
    query.and("id < ?", before).bind(" ORDER BY id DESC LIMIT ?", limit);
    connection.all(query, read).await
}

/// Those who have accepted come first, so that invitations cannot crowd them out.
pub async fn of_mailbox(
    connection: &mut Connection,
    address: &Address,
    limit: usize,
) -> Result<Vec<User>, StoreError> {
    let text = format!("{SELECT} WHERE mailbox = $1 ORDER BY accepted_at IS NULL, id DESC LIMIT $2");
    connection.all(sql!(text, address.mailbox(), limit), read).await
}

pub async fn note_sign_in(
    connection: &mut Connection,
    id: UserId,
    language: Language,
    now: Moment,
) -> Result<(), StoreError> {
    let text = "UPDATE users SET language = $2, accepted_at = coalesce(accepted_at, $3) WHERE id = $1";
    connection.execute(sql!(text, id, language, now)).await
}

/// With their links and sessions.
pub async fn delete(connection: &mut Connection, user: &User) -> Result<(), StoreError> {
    let sign_ins =
        sql!("DELETE FROM sign_ins WHERE customer_id = $1 AND user_id = $2", user.customer_id, user.id);
    connection.pipeline(vec![sign_ins, sql!("DELETE FROM users WHERE id = $1", user.id)]).await.map(drop)
}
