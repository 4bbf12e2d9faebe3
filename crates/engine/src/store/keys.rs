use paystile_ledger::{Credits, Moment};

use super::sql::{BLOB, Bulk, INT, Sql, TEXT, sql, values};
use super::value::{Json, Row};
use super::{Connection, StoreError};
use crate::model::{CustomerId, Key, KeyHash, KeyId};

static INSERT: Bulk = Bulk {
    text: "INSERT INTO keys {rows}",
    columns: &[
        ("id", INT),
        ("customer_id", INT),
        ("hash", BLOB),
        ("prefix", TEXT),
        ("name", TEXT),
        ("routes", TEXT),
        ("cap_id", INT),
        ("created_at", INT),
        ("expires_at", INT),
    ],
};

/// A rotated key brings a cap that is there already.
static INSERT_CAPS: Bulk = Bulk {
    text: "INSERT INTO key_caps {rows} ON CONFLICT DO NOTHING",
    columns: &[("id", INT), ("customer_id", INT), ("cap", INT)],
};

const SELECT: &str =
    "SELECT keys.id, keys.customer_id, name, prefix, routes, cap_id, cap, spent, created_at, expires_at,
    revoked_at FROM keys LEFT JOIN key_caps ON key_caps.id = cap_id WHERE TRUE";

fn read(row: &mut Row) -> Result<Key, StoreError> {
    Ok(Key {
        id: row.take()?,
        customer_id: row.take()?,
        name: row.take()?,
        prefix: row.take()?,
        routes: row.take::<Option<Json<_>>>()?.map(|routes| routes.0),
        cap_id: row.take()?,
        cap: row.take()?,
        spent: row.take::<Option<u64>>()?.map(Credits::saturating),
        created_at: row.take()?,
        expires_at: row.take()?,
        revoked_at: row.take()?,
    })
}

pub async fn insert(connection: &mut Connection, keys: &[(Key, KeyHash)]) -> Result<(), StoreError> {
    let caps = keys.iter().filter_map(|(key, _)| Some(values![key.cap_id?, key.customer_id, key.cap?]));
    let rows = keys.iter().map(|(key, hash)| {
        let (prefix, name, routes) =
            (key.prefix.as_deref(), key.name.as_deref(), key.routes.as_ref().map(Json));
        values![
            key.id,
            key.customer_id,
            &hash.0[..],
            prefix,
            name,
            routes,
            key.cap_id,
            key.created_at,
            key.expires_at
        ]
    });
    connection.pipeline(vec![INSERT_CAPS.of(caps), INSERT.of(rows)]).await.map(drop)
}

pub async fn get(connection: &mut Connection, id: KeyId) -> Result<Option<Key>, StoreError> {
    connection.first(sql!(format!("{SELECT} AND keys.id = $1"), id), read).await
}

pub async fn list(
    connection: &mut Connection,
    customer: CustomerId,
    before: Option<KeyId>,
    limit: usize,
) -> Result<Vec<Key>, StoreError> {
    let mut query = Sql::new(SELECT);
    query.and("keys.customer_id = ?", Some(customer)).and("keys.id < ?", before);
    query.bind(" ORDER BY keys.id DESC LIMIT ?", limit);
    connection.all(query, read).await
}

/// Revokes the customer's expired keys, so that they are loaded no more, and counts the rest.
pub async fn count_live(
    connection: &mut Connection,
    customer: CustomerId,
    now: Moment,
) -> Result<usize, StoreError> {
    let live = "customer_id = $1 AND revoked_at IS NULL";
    connection
        .execute(sql!(
            format!("UPDATE keys SET revoked_at = expires_at WHERE {live} AND expires_at <= $2"),
            customer,
            now
        ))
        .await?;
    Ok(connection
        .value(sql!(format!("SELECT count(*) FROM keys WHERE {live}"), customer))
        .await?
        .unwrap_or(0))
}

pub async fn revoke(connection: &mut Connection, id: KeyId, now: Moment) -> Result<(), StoreError> {
    connection
        .execute(sql!("UPDATE keys SET revoked_at = $2 WHERE id = $1 AND revoked_at IS NULL", id, now))
        .await
        .map(drop)
}

pub async fn set_expiry(connection: &mut Connection, id: KeyId, expiry: Moment) -> Result<(), StoreError> {
    connection.execute(sql!("UPDATE keys SET expires_at = $2 WHERE id = $1", id, expiry)).await.map(drop)
}
