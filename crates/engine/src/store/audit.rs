use super::sql::{Bulk, INT, Sql, TEXT, sql, values};
use super::value::{Json, Row};
use super::{Connection, StoreError};
use crate::model::{Action, AuditActor, AuditFilter, AuditId, AuditRow, CustomerId, UsageId};

const SELECT: &str =
    "SELECT id, actor_kind, actor_id, actor_name, action, customer_id, details FROM audit WHERE TRUE";

static INSERT: Bulk = Bulk {
    text: "INSERT INTO audit {rows}",
    columns: &[
        ("id", INT),
        ("actor_kind", TEXT),
        ("actor_id", TEXT),
        ("actor_name", TEXT),
        ("action", TEXT),
        ("customer_id", INT),
        ("details", TEXT),
    ],
};

pub(super) fn insert(row: Option<&AuditRow>) -> Sql<'_> {
    INSERT.of(row.map(|AuditRow { id, actor, action, customer_id, details, .. }| {
        values![
            *id,
            actor.kind,
            actor.id.as_str(),
            actor.name.as_deref(),
            *action,
            *customer_id,
            Json(details)
        ]
    }))
}

fn read(row: &mut Row) -> Result<AuditRow, StoreError> {
    let id: AuditId = row.take()?;
    Ok(AuditRow {
        id,
        time: id.time(),
        actor: AuditActor { kind: row.take()?, id: row.take()?, name: row.take()? },
        action: row.take()?,
        customer_id: row.take()?,
        details: row.take::<Json<_>>()?.0,
    })
}

pub async fn list(
    connection: &mut Connection,
    filter: &AuditFilter,
    customer: Option<CustomerId>,
    before: Option<AuditId>,
    limit: usize,
) -> Result<Vec<AuditRow>, StoreError> {
    let mut query = Sql::new(SELECT);
    query.and("(actor_id = ? OR actor_name = ?)", filter.actor.as_deref());
    query.and("customer_id = ?", customer).and("action = ?", filter.action);
    query.and("id >= ?", filter.from.map(AuditId::first_at)).and("id < ?", filter.to.map(AuditId::first_at));
    query.and("id < ?", before).bind(" ORDER BY id DESC LIMIT ?", limit);
    connection.all(query, read).await
}

pub async fn of_call(
    connection: &mut Connection,
    (customer, call): (CustomerId, UsageId),
    action: Action,
) -> Result<Option<AuditRow>, StoreError> {
    let text =
        format!("{SELECT} AND customer_id = $1 AND id >= $2 AND action = $3 AND details LIKE $4 LIMIT 1");
    let (since, id) = (AuditId::first_at(call.time()), format!("%\"id\":\"{call}\"%"));
    connection.first(sql!(text, customer, since, action, id), read).await
}
