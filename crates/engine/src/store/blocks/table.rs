//! The tables that hold the blocks and their indexes. A block is named by its `last_seq`.

use super::block::{self, Block};
use super::index::{self, PARTS, Probe};
use super::seal::unseal;
use crate::model::UsageRow;
use crate::store::sql::{Sql, sql};
use crate::store::usage_filter::{Search, Span};
use crate::store::value::Row;
use crate::store::{Connection, StoreError};

/// Larger blocks are smaller for each row, but slower to open for one row and to rewrite.
pub const MOST_ROWS: usize = 4096;

const INDEXES_AT_A_TIME: usize = 32;

/// The blocks with a `seq` from `$1` to short of `$2`. The widest block bounds how far past `$2` one can end.
pub const IN_SPAN: &str = "FROM usage_blocks INDEXED BY usage_blocks_by_span
    WHERE last_seq >= $1 AND first_seq < $2
        AND last_seq < min($3, $2 + (SELECT max(last_seq - first_seq) FROM usage_blocks))";

/// Stores the rows in as few blocks as can hold them, of even sizes.
pub async fn add(connection: &mut Connection, mut rows: Vec<&UsageRow>) -> Result<(), StoreError> {
    rows.sort_by_key(|row| row.id);
    let size = rows.len().div_ceil(rows.len().div_ceil(MOST_ROWS).max(1)).max(1);
    for rows in rows.chunks(size) {
        let (first_seq, last_seq) = (rows[0].id.seq, rows[rows.len() - 1].id.seq);
        let data = block::encode(rows, || connection.give_way())?;
        let text = "INSERT INTO usage_blocks (last_seq, first_seq, size, data) VALUES ($1, $2, $3, $4)";
        connection.execute(sql!(text, last_seq, first_seq, rows.len(), &data[..])).await?;
        for (part, bytes) in index::encode(rows, last_seq).iter().enumerate() {
            let text = format!("INSERT INTO usage_block_index VALUES ($1 * {PARTS} + $2, $3)");
            connection.execute(sql!(text, last_seq, part, &bytes[..])).await?;
        }
        connection.give_way();
    }
    Ok(())
}

pub async fn replace(connection: &mut Connection, block: i64, rows: &[UsageRow]) -> Result<(), StoreError> {
    connection.execute(sql!("DELETE FROM usage_blocks WHERE last_seq = $1", block)).await?;
    connection.execute(sql!(format!("DELETE {}", index_of_block()), block)).await?;
    add(connection, Vec::from_iter(rows)).await
}

pub async fn load(connection: &mut Connection, block: i64) -> Result<Block, StoreError> {
    let bytes = connection.value(sql!("SELECT data FROM usage_blocks WHERE last_seq = $1", block)).await?;
    Block::open(bytes.unwrap_or_default(), block)
}

pub async fn check_index(connection: &mut Connection, block: i64) -> Result<(), StoreError> {
    let parts = connection
        .all(sql!(format!("SELECT bytes {}", index_of_block()), block), Row::take::<Vec<u8>>)
        .await?;
    (0..PARTS).try_for_each(|part| unseal(parts.get(part).map_or(&[], Vec::as_slice), block).map(drop))
}

/// The parts of the index of block `$1`.
fn index_of_block() -> String {
    format!("FROM usage_block_index WHERE id >= $1 * {PARTS} AND id < ($1 + 1) * {PARTS}")
}

/// The first blocks that reach into the span, by their ends. There are none on PostgreSQL.
pub async fn oldest(connection: &mut Connection, span: Span, most: usize) -> Result<Vec<i64>, StoreError> {
    if !connection.is_sqlite() {
        return Ok(Vec::new());
    }
    let text = format!("SELECT last_seq {IN_SPAN} ORDER BY last_seq LIMIT $4");
    connection.all(sql!(text, span.0, span.1, i64::MAX, most), Row::take).await
}

pub async fn newest_seq(connection: &mut Connection) -> Result<Option<i64>, StoreError> {
    if !connection.is_sqlite() {
        return Ok(None);
    }
    connection.value(Sql::new("SELECT max(last_seq) FROM usage_blocks")).await
}

pub async fn count_rows(connection: &mut Connection) -> Result<u64, StoreError> {
    Ok(connection.value(Sql::new("SELECT sum(size) FROM usage_blocks")).await?.unwrap_or(0))
}

/// Goes through the blocks that may have rows for a search, from the one that ends last. It finds none on
/// PostgreSQL. It needs a transaction, since rows move into blocks at any time.
pub struct Walk {
    /// Its start may be raised on the way.
    pub span: Span,
    probes: Vec<Probe>,
    /// The blocks from here on have been looked at.
    reached: i64,
    /// In rising order.
    found: Vec<i64>,
}

impl Walk {
    pub fn of(search: &Search<'_>, span: Span) -> Self {
        Self { probes: Probe::all_of(search), ..Self::over(span) }
    }

    pub fn over(span: Span) -> Self {
        Self { span, probes: Vec::new(), reached: i64::MAX, found: Vec::new() }
    }

    pub async fn next(&mut self, connection: &mut Connection) -> Result<Option<Block>, StoreError> {
        while self.found.is_empty() && self.reached > self.span.0 && connection.is_sqlite() {
            self.look_further(connection).await?;
        }
        match self.found.pop().filter(|&block| block >= self.span.0) {
            Some(block) => load(connection, block).await.map(Some),
            None => Ok(None),
        }
    }

    async fn look_further(&mut self, connection: &mut Connection) -> Result<(), StoreError> {
        let parts = String::from_iter(self.probes.iter().map(|probe| {
            format!(
                ", (SELECT bytes FROM usage_block_index WHERE id = last_seq * {PARTS} + {})",
                probe.part()
            )
        }));
        let text =
            format!("SELECT last_seq{parts} {IN_SPAN} ORDER BY last_seq DESC LIMIT {INDEXES_AT_A_TIME}");
        let probe_block = |row: &mut Row| {
            let block = row.take::<i64>()?;
            for probe in &self.probes {
                if !probe.may_match(&row.take::<Option<Vec<u8>>>()?.unwrap_or_default(), block)? {
                    return Ok((block, false));
                }
            }
            Ok((block, true))
        };
        let blocks = connection.all(sql!(text, self.span.0, self.span.1, self.reached), probe_block).await?;
        self.reached = blocks.get(INDEXES_AT_A_TIME - 1).map_or(i64::MIN, |(block, _)| *block);
        self.found
            .extend(blocks.into_iter().rev().filter_map(|(block, may_match)| may_match.then_some(block)));
        Ok(())
    }
}
