//! On SQLite, finished usage rows are kept in compressed blocks. A row is in a block or in the table, never in both.
//!
//! Rows are packed in the order in which their calls end, so the blocks' ranges of ids can overlap.

mod block;
mod column;
mod index;
mod seal;
mod select;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub(super) use block::{Bill, Block, Caller, Field, Kind};
use foldhash::HashMap;
pub(super) use select::select;
pub(super) use table::{MOST_ROWS, Walk, add, count_rows, load, newest_seq, oldest, replace};

use super::usage_filter::ALL_TIME;
use super::{Connection, StoreError};
use crate::model::{CustomerId, UsageId, UsageRow};

/// Rewriting so many blocks keeps the writer for about 50 ms.
const BLOCKS_A_STEP: usize = 12;

/// The blocks whose ranges have this id.
async fn around(connection: &mut Connection, id: UsageId) -> Result<Vec<i64>, StoreError> {
    oldest(connection, (id.seq, id.seq.saturating_add(1)), usize::MAX).await
}

/// The first of these rows, as many as one transaction should change.
pub(super) async fn first_step<'a>(
    connection: &mut Connection,
    ids: &'a [UsageId],
) -> Result<&'a [UsageId], StoreError> {
    let mut blocks = BTreeSet::new();
    for (position, &id) in ids.iter().enumerate() {
        blocks.extend(around(connection, id).await?);
        if blocks.len() > BLOCKS_A_STEP {
            return Ok(&ids[..position.max(1)]);
        }
    }
    Ok(ids)
}

async fn around_any(connection: &mut Connection, ids: &[UsageId]) -> Result<BTreeSet<i64>, StoreError> {
    let mut blocks = BTreeSet::new();
    for &id in ids {
        blocks.extend(around(connection, id).await?);
    }
    Ok(blocks)
}

fn positions_of(block: &Block, ids: &[UsageId]) -> Result<Vec<usize>, StoreError> {
    let stored = block.ids()?;
    Ok(Vec::from_iter(BTreeSet::from_iter(ids.iter().filter_map(|id| stored.binary_search(id).ok()))))
}

pub(super) async fn rows(connection: &mut Connection, ids: &[UsageId]) -> Result<Vec<UsageRow>, StoreError> {
    let mut rows = Vec::new();
    for block in around_any(connection, ids).await? {
        let block = load(connection, block).await?;
        rows.extend(block.rows(positions_of(&block, ids)?)?);
    }
    Ok(rows)
}

/// Changes those of these rows that are in blocks, and returns how many they are.
pub(super) async fn change_rows(
    connection: &mut Connection,
    ids: &[UsageId],
    mut change: impl FnMut(&mut UsageRow),
) -> Result<u64, StoreError> {
    let mut changed = 0;
    for block in around_any(connection, ids).await? {
        let block = load(connection, block).await?;
        let positions = positions_of(&block, ids)?;
        changed += positions.len() as u64;
        change_at(connection, block, &positions, &mut change).await?;
    }
    Ok(changed)
}

/// `change` must leave the id as it is.
pub(super) async fn change_at(
    connection: &mut Connection,
    block: Block,
    positions: &[usize],
    mut change: impl FnMut(&mut UsageRow),
) -> Result<(), StoreError> {
    if positions.is_empty() {
        return Ok(());
    }
    let mut rows = block.all_rows()?;
    positions.iter().for_each(|&row| change(&mut rows[row]));
    replace(connection, block.last_seq, &rows).await
}

/// What the packed rows of each customer charged. It checks every block and every index on the way.
pub(super) async fn charges(connection: &mut Connection) -> Result<HashMap<CustomerId, i64>, StoreError> {
    let (mut sums, mut walk) = (HashMap::<_, i64>::default(), Walk::over(ALL_TIME));
    while let Some(block) = walk.next(connection).await? {
        table::check_index(connection, block.last_seq).await?;
        let customers = block.map(Field::Caller, |caller: Caller<'_>| caller.customer)?;
        let charged = block.map(Field::Bill, |bill: Bill| bill.charged.signed())?;
        for row in block.positions() {
            let sum = sums.entry(*customers.of(row)).or_default();
            *sum = sum.saturating_add(*charged.of(row));
        }
    }
    Ok(sums)
}
