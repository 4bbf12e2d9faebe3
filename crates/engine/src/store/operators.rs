//! Operators, and their sessions on the console.

use paystile_ledger::Moment;

use super::customers::fold;
use super::sql::{Sql, sql};
use super::value::Row;
use super::{Connection, StoreError};
use crate::model::{KeyHash, Operator, OperatorId};

const MOST_SESSIONS_AN_OPERATOR: usize = 100;

fn read(row: &mut Row) -> Result<Operator, StoreError> {
    Ok(Operator::new(row.take()?, row.take()?, row.take()?))
}

pub async fn insert(
    connection: &mut Connection,
    operator: &Operator,
    hash: KeyHash,
) -> Result<(), StoreError> {
    let Operator { id, name, role, .. } = operator;
    let text = "INSERT INTO operators (id, name, name_folded, role, hash) VALUES ($1, $2, $3, $4, $5)";
    connection.execute(sql!(text, *id, name.as_str(), fold(name), *role, &hash.0[..])).await
}

pub async fn by_token(connection: &mut Connection, hash: KeyHash) -> Result<Option<Operator>, StoreError> {
    connection.first(sql!("SELECT id, name, role FROM operators WHERE hash = $1", &hash.0[..]), read).await
}

pub async fn list(
    connection: &mut Connection,
    before: Option<OperatorId>,
    limit: usize,
) -> Result<Vec<Operator>, StoreError> {
    let mut query = Sql::new("SELECT id, name, role FROM operators WHERE TRUE");
    query.and("id < ?", before).bind(" ORDER BY id DESC LIMIT ?", limit);
    connection.all(query, read).await
}

/// Its sessions go with it.
pub async fn delete(connection: &mut Connection, id: OperatorId) -> Result<Option<Operator>, StoreError> {
    connection.first(sql!("DELETE FROM operators WHERE id = $1 RETURNING id, name, role", id), read).await
}

/// Also drops the operator's expired sessions, and the oldest of too many.
pub async fn insert_session(
    connection: &mut Connection,
    hash: KeyHash,
    operator: &Operator,
    (now, expires_at): (Moment, Moment),
) -> Result<(), StoreError> {
    let tidy = sql!(
        "DELETE FROM console_sessions WHERE coalesce(operator_id, 0) = $1 AND hash NOT IN (SELECT hash
             FROM console_sessions WHERE coalesce(operator_id, 0) = $1 AND expires_at > $2
             ORDER BY expires_at DESC LIMIT $3)",
        operator.id,
        now,
        MOST_SESSIONS_AN_OPERATOR - 1,
    );
    let insert = sql!(
        "INSERT INTO console_sessions VALUES ($1, $2, $3)",
        &hash.0[..],
        operator.stored_id(),
        expires_at
    );
    connection.pipeline(vec![tidy, insert]).await.map(drop)
}

pub async fn by_session(
    connection: &mut Connection,
    hash: KeyHash,
    now: Moment,
) -> Result<Option<Operator>, StoreError> {
    let text = "SELECT id, name, role FROM console_sessions LEFT JOIN operators ON id = operator_id
        WHERE console_sessions.hash = $1 AND expires_at > $2";
    let read = |row: &mut Row| match row.take()? {
        Some(id) => Ok(Operator::new(id, row.take()?, row.take()?)),
        None => Ok(Operator::root()),
    };
    connection.first(sql!(text, &hash.0[..], now), read).await
}

pub async fn delete_session(connection: &mut Connection, hash: KeyHash) -> Result<(), StoreError> {
    connection.execute(sql!("DELETE FROM console_sessions WHERE hash = $1", &hash.0[..])).await
}
