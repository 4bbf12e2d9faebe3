use paystile_ledger::{Cap, CapId, CapRenewal, Credits, Moment};

use super::sql::{BLOB, Bulk, INT, Sql, TEXT, sql, values};
use super::value::{Json, Row, Value};
use super::{Connection, StoreError};
use crate::model::{CustomerId, Key, KeyHash, KeyId, UserId};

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
        ("first_id", INT),
        ("can_manage", INT),
        ("made_by", INT),
    ],
};

/// A rotated key brings a cap that is there already.
static INSERT_CAPS: Bulk =
    Bulk { text: "INSERT INTO key_caps {rows} ON CONFLICT DO NOTHING", columns: CAP_COLUMNS };

static SET_CAPS: Bulk = Bulk {
    text: "INSERT INTO key_caps {rows} ON CONFLICT (id) DO UPDATE SET cap = excluded.cap, spent = excluded.spent,
           every = excluded.every, renews_at = excluded.renews_at, is_lifted = excluded.is_lifted",
    columns: CAP_COLUMNS,
};

const CAP_COLUMNS: &[(&str, &str)] = &[
    ("id", INT),
    ("customer_id", INT),
    ("cap", INT),
    ("spent", INT),
    ("every", TEXT),
    ("renews_at", INT),
    ("is_lifted", INT),
];

pub(super) const CAP_FIELDS: &str = "CASE WHEN is_lifted = 0 THEN cap END, spent, every, renews_at";

/// The customer `$1`'s keys that work, in the line of rotations that began with `$2`.
const IN_LINE: &str = "customer_id = $1 AND revoked_at IS NULL AND coalesce(first_id, id) = $2";

fn select() -> String {
    format!(
        "SELECT keys.id, keys.customer_id, name, prefix, routes, coalesce(first_id, keys.id), created_at, expires_at,
         revoked_at, can_manage, made_by, replaced_by, cap_id, {CAP_FIELDS}
         FROM keys LEFT JOIN key_caps ON key_caps.id = cap_id WHERE TRUE"
    )
}

/// Reads [`CAP_FIELDS`].
pub(super) fn read_cap(id: CapId, row: &mut Row) -> Result<Cap, StoreError> {
    let (limit, spent) = (row.take()?, Credits::saturating(row.take()?));
    let renewal =
        row.take::<Option<_>>()?.zip(row.take::<Option<_>>()?).map(|(every, at)| CapRenewal { every, at });
    Ok(Cap { id, limit, spent, renewal })
}

fn cap_row(key: &Key) -> [Value<'static>; 7] {
    let Cap { id, limit, spent, .. } = key.spending_cap();
    values![
        id,
        key.customer_id,
        limit.unwrap_or_default(),
        spent,
        key.cap_every,
        key.cap_renews_at,
        limit.is_none()
    ]
}

/// Its cap is as of its last charge. See [`Key::renewed_by`].
fn read(row: &mut Row) -> Result<Key, StoreError> {
    let key = Key {
        id: row.take()?,
        customer_id: row.take()?,
        name: row.take()?,
        prefix: row.take()?,
        routes: row.take::<Option<Json<_>>>()?.map(|routes| routes.0),
        first_id: row.take()?,
        created_at: row.take()?,
        expires_at: row.take()?,
        revoked_at: row.take()?,
        can_manage: row.take()?,
        made_by: row.take()?,
        replaced_by: row.take()?,
        cap_id: None,
        cap: None,
        cap_every: None,
        cap_renews_at: None,
        spent: None,
    };
    match row.take()? {
        Some(id) => Ok(key.with_cap(read_cap(id, row)?)),
        None => Ok(key),
    }
}

pub async fn insert(connection: &mut Connection, keys: &[(Key, KeyHash)]) -> Result<(), StoreError> {
    let caps = keys.iter().filter(|(key, _)| key.cap.is_some()).map(|(key, _)| cap_row(key));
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
            key.expires_at,
            Some(key.first_id).filter(|first| *first != key.id),
            key.can_manage,
            key.made_by
        ]
    });
    connection.pipeline(vec![INSERT_CAPS.of(caps), INSERT.of(rows)]).await.map(drop)
}

pub async fn get(connection: &mut Connection, id: KeyId) -> Result<Option<Key>, StoreError> {
    connection.first(sql!(select() + " AND keys.id = $1", id), read).await
}

pub async fn list(
    connection: &mut Connection,
    customer: CustomerId,
    before: Option<KeyId>,
    limit: usize,
) -> Result<Vec<Key>, StoreError> {
    let mut query = Sql::new(select());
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
}

/// Returns the keys that it revoked.
pub async fn revoke_made_by(
    connection: &mut Connection,
    (customer, user): (CustomerId, UserId),
    now: Moment,
) -> Result<Vec<KeyId>, StoreError> {
    let text = "UPDATE keys SET revoked_at = $3 WHERE customer_id = $1 AND made_by = $2 AND revoked_at IS NULL RETURNING id";
    connection.all(sql!(text, customer, user, now), Row::take).await
}

pub async fn set_replacement(connection: &mut Connection, id: KeyId, new: KeyId) -> Result<(), StoreError> {
    connection.execute(sql!("UPDATE keys SET replaced_by = $2 WHERE id = $1", id, new)).await
}

/// The right is taken from the key's whole line, but given to this key alone.
pub async fn set_can_manage(connection: &mut Connection, key: &Key) -> Result<(), StoreError> {
    let text = format!("UPDATE keys SET can_manage = $3 WHERE {IN_LINE} AND (id = $4 OR can_manage > $3)");
    connection.execute(sql!(text, key.customer_id, key.first_id, key.can_manage, key.id)).await
}

pub async fn set_expiry(connection: &mut Connection, id: KeyId, expiry: Moment) -> Result<(), StoreError> {
    connection.execute(sql!("UPDATE keys SET expires_at = $2 WHERE id = $1", id, expiry)).await
}

pub async fn set_name(connection: &mut Connection, key: &Key) -> Result<(), StoreError> {
    connection.execute(sql!("UPDATE keys SET name = $2 WHERE id = $1", key.id, key.name.as_deref())).await
}

/// Stores the key's expiry, and lets no earlier key of its line outlive it.
pub async fn set_expiry_of_line(connection: &mut Connection, key: &Key) -> Result<(), StoreError> {
    let text = format!(
        "UPDATE keys SET expires_at = $4 WHERE {IN_LINE} AND (id = $3 OR id < $3 AND expires_at > $4)"
    );
    connection.execute(sql!(text, key.customer_id, key.first_id, key.id, key.expires_at)).await
}

pub async fn set_routes_of_line(connection: &mut Connection, key: &Key) -> Result<(), StoreError> {
    let (text, routes) =
        (format!("UPDATE keys SET routes = $3 WHERE {IN_LINE}"), key.routes.as_ref().map(Json));
    connection.execute(sql!(text, key.customer_id, key.first_id, routes)).await
}

pub async fn set_cap_of_line(connection: &mut Connection, key: &Key) -> Result<(), StoreError> {
    let text = format!("UPDATE keys SET cap_id = $3 WHERE {IN_LINE}");
    let share = sql!(text, key.customer_id, key.first_id, key.spending_cap().id);
    connection.pipeline(vec![SET_CAPS.of([cap_row(key)]), share]).await.map(drop)
}
