use paystile_ledger::Moment;

use super::sql::{BLOB, Bulk, INT, Sql, TEXT, sql, values};
use super::value::Row;
use super::{Connection, StoreError};
use crate::directory::KeyHash;
use crate::{CustomerId, Key, KeyId};

static INSERT: Bulk = Bulk {
    text: "INSERT INTO keys {rows}",
    columns: &[
        ("id", INT),
        ("customer_id", INT),
        ("hash", BLOB),
        ("prefix", TEXT),
        ("name", TEXT),
        ("created_at", INT),
    ],
};

const SELECT: &str = "SELECT id, customer_id, name, prefix, created_at, revoked_at FROM keys WHERE TRUE";

fn read(row: &mut Row) -> Result<Key, StoreError> {
    Ok(Key {
        id: row.take()?,
        customer_id: row.take()?,
        name: row.take()?,
        prefix: row.take()?,
        created_at: row.take()?,
        revoked_at: row.take()?,
    })
}

pub async fn insert(connection: &mut Connection, keys: &[(Key, KeyHash)]) -> Result<(), StoreError> {
    let rows = keys.iter().map(|(key, hash)| {
        values![
            key.id,
            key.customer_id,
            &hash.0[..],
            key.prefix.as_deref(),
            key.name.as_deref(),
            key.created_at
        ]
    });
    connection.execute(INSERT.of(rows)).await.map(drop)
}

pub async fn get(connection: &mut Connection, id: KeyId) -> Result<Option<Key>, StoreError> {
    connection.first(sql!(format!("{SELECT} AND id = $1"), id), read).await
}

pub async fn list(
    connection: &mut Connection,
    customer: CustomerId,
    before: Option<KeyId>,
    limit: usize,
) -> Result<Vec<Key>, StoreError> {
    let mut query = Sql::new(SELECT);
    query
        .and("customer_id = ?", Some(customer))
        .and("id < ?", before)
        .bind(" ORDER BY id DESC LIMIT ?", limit);
    connection.all(query, read).await
}

pub async fn count_live(connection: &mut Connection, customer: CustomerId) -> Result<usize, StoreError> {
    let query = sql!("SELECT count(*) FROM keys WHERE customer_id = $1 AND revoked_at IS NULL", customer);
    Ok(connection.value(query).await?.unwrap_or(0))
}

pub async fn revoke(connection: &mut Connection, id: KeyId, now: Moment) -> Result<(), StoreError> {
    connection
        .execute(sql!("UPDATE keys SET revoked_at = $2 WHERE id = $1 AND revoked_at IS NULL", id, now))
        .await
        .map(drop)
}
