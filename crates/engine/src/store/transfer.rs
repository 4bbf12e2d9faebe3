//! Copies every table of a SQLite database into PostgreSQL. It goes by the schema, so a new table needs nothing here.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::blocks::{self, Walk};
use super::sql::{Sql, sql};
use super::usage_filter::ALL_TIME;
use super::value::{Row, Value};
use super::{Connection, StoreError, usage};

/// The table that also gets the rows of the blocks.
const USAGE: &str = "usage";

const ROWS_AT_A_TIME: usize = 5000;

pub struct Table {
    pub name: String,
    pub rows: u64,
    columns: Vec<String>,
    /// What to page by.
    key: String,
}

/// The same for the same rows in any order.
#[derive(Default, PartialEq)]
struct Checksum {
    rows: u64,
    sum: u64,
}

impl Checksum {
    fn add(&mut self, row: &[Value<'_>]) {
        let mut hasher = DefaultHasher::new();
        row.hash(&mut hasher);
        self.rows += 1;
        self.sum = self.sum.wrapping_add(hasher.finish());
    }
}

/// In the order in which they were made, which puts a table after those it refers to.
pub async fn tables(source: &mut Connection) -> Result<Vec<Table>, StoreError> {
    let names = "SELECT name FROM sqlite_schema WHERE type = 'table'
        AND name NOT IN ('meta', 'usage_blocks', 'usage_block_index') AND name NOT LIKE 'sqlite%' ORDER BY rowid";
    let mut tables = Vec::new();
    for name in source.all(Sql::new(names), Row::take::<String>).await? {
        let columns =
            source.all(sql!("SELECT name FROM pragma_table_info($1)", name.as_str()), Row::take).await?;
        let key = sql!(
            "SELECT group_concat(name, ', ' ORDER BY pk) FROM pragma_table_info($1) WHERE pk > 0",
            name.as_str()
        );
        let key = source.value(key).await?.unwrap_or_else(|| "rowid".to_owned());
        let rows = source.value(Sql::new(format!("SELECT count(*) FROM {name}"))).await?.unwrap_or(0);
        let mut table = Table { name, rows, columns, key };
        if table.name == USAGE {
            table.rows += blocks::count_rows(source).await?;
            // In the order in which a block's rows give their values.
            table.columns = usage::INSERT.columns.iter().map(|column| column.0.to_owned()).collect();
        }
        tables.push(table);
    }
    Ok(tables)
}

/// Starts the one transaction that the whole copy is made in.
pub async fn begin(target: &mut Connection, tables: &[Table]) -> Result<(), StoreError> {
    target.begin().await?;
    target.script("SET LOCAL idle_in_transaction_session_timeout = 0; LOCK TABLE customers, nodes").await?;
    for table in tables.iter().map(|table| table.name.as_str()).chain(["nodes"]) {
        if target.has_rows(Sql::new(format!("SELECT 1 FROM {table} LIMIT 1"))).await? {
            let why = format!(
                "the target is in use: its table `{table}` has rows. Give an empty database that no gateway serves from"
            );
            return Err(StoreError::Other(why));
        }
    }
    Ok(())
}

/// Copies a table, then reads it back and compares.
pub async fn copy(
    source: &mut Connection,
    target: &mut Connection,
    table: &Table,
    copied: impl Fn(u64),
) -> Result<(), StoreError> {
    let Table { name, key, .. } = table;
    let columns = table.columns.join(", ");
    let mut arrays = Vec::new();
    for (position, column) in (1..).zip(&table.columns) {
        let kind = "SELECT format_type(atttypid, NULL) FROM pg_attribute WHERE attrelid = to_regclass($1) AND attname::text = $2";
        let kind: Option<String> = target.value(sql!(kind, name.as_str(), column.as_str())).await?;
        arrays.push(format!("${position}::{}[]", kind.unwrap_or_default()));
    }
    let insert = format!(
        "INSERT INTO {name} ({columns}) OVERRIDING SYSTEM VALUE SELECT * FROM unnest({})",
        arrays.join(", ")
    );

    let (mut sent, mut last_key) = (Checksum::default(), Vec::new());
    loop {
        let places: Vec<String> = (1..=last_key.len()).map(|position| format!("${position}")).collect();
        let after = if places.is_empty() {
            String::new()
        } else {
            format!("WHERE ({key}) > ({})", places.join(", "))
        };
        let page =
            format!("SELECT {columns}, {key} FROM {name} {after} ORDER BY {key} LIMIT {ROWS_AT_A_TIME}");
        let mut rows = source.all(Sql::with(page, std::mem::take(&mut last_key)), values_of).await?;
        if rows.is_empty() {
            break;
        }
        rows.iter_mut().for_each(|row| last_key = row.split_off(table.columns.len()));
        copied(send(target, &insert, rows, &mut sent).await?);
    }
    if name == USAGE {
        let mut walk = Walk::over(ALL_TIME);
        while let Some(block) = walk.next(source).await? {
            let rows = block.all_rows()?;
            let rows = rows.iter().map(|row| usage::values_of(row).into()).collect();
            copied(send(target, &insert, rows, &mut sent).await?);
        }
    }
    if read_back(target, name, &columns).await? != sent {
        return Err(StoreError::Other(format!(
            "the copy of `{name}` differs from the original, so nothing was kept"
        )));
    }
    for column in &table.columns {
        if let Some(sequence) = target
            .value::<String>(sql!("SELECT pg_get_serial_sequence($1, $2)", name.as_str(), column.as_str()))
            .await?
        {
            target
                .execute(sql!(format!("SELECT setval(to_regclass($1), max({column})) FROM {name}"), sequence))
                .await?;
        }
    }
    target.script(&format!("ANALYZE {name}")).await
}

/// Returns how many rows it sent.
async fn send(
    target: &mut Connection,
    insert: &str,
    rows: Vec<Vec<Value<'_>>>,
    sent: &mut Checksum,
) -> Result<u64, StoreError> {
    let (count, mut lists) = (rows.len() as u64, vec![Vec::new(); rows.first().map_or(0, Vec::len)]);
    for row in rows {
        sent.add(&row);
        lists.iter_mut().zip(row).for_each(|(list, value)| list.push(value));
    }
    target.execute(Sql::with(insert.to_owned(), lists.into_iter().map(Value::List).collect())).await?;
    Ok(count)
}

async fn read_back(target: &mut Connection, table: &str, columns: &str) -> Result<Checksum, StoreError> {
    let mut found = Checksum::default();
    target.script(&format!("DECLARE copy_of_{table} CURSOR FOR SELECT {columns} FROM {table}")).await?;
    loop {
        let rows =
            target.all(Sql::new(format!("FETCH {ROWS_AT_A_TIME} FROM copy_of_{table}")), values_of).await?;
        if rows.is_empty() {
            return Ok(found);
        }
        rows.iter().for_each(|row| found.add(row));
    }
}

fn values_of(row: &mut Row) -> Result<Vec<Value<'static>>, StoreError> {
    Ok(row.0.by_ref().collect())
}
