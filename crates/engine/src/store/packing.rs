//! When usage rows go into blocks: at once if a flush of the journal brings enough, or else later from the table.

use paystile_ledger::Moment;

use super::blocks::{self, MOST_ROWS};
use super::sql::sql;
use super::usage::{IS_OPEN, SELECT, read};
use super::{Connection, StoreError};
use crate::model::UsageRow;

/// A smaller block would take too many bytes for each row.
const FEWEST_ROWS: usize = MOST_ROWS / 2;

/// Takes finished rows out of `rows` and into blocks. While `more_follow`, it leaves enough for a last block.
pub(super) async fn pack_new(
    connection: &mut Connection,
    rows: &mut Vec<UsageRow>,
    more_follow: bool,
) -> Result<(), StoreError> {
    let (needed, most) =
        if more_follow { (MOST_ROWS + FEWEST_ROWS, MOST_ROWS) } else { (FEWEST_ROWS, usize::MAX) };
    if rows.len() < needed || rows.iter().filter(|row| !row.is_open()).count() < needed {
        return Ok(());
    }
    let finished = Vec::from_iter(rows.iter().filter(|row| !row.is_open()).take(most));
    let packed = finished.len();
    blocks::add(connection, finished).await?;
    rows.extract_if(.., |row| !row.is_open()).take(packed).for_each(drop);
    Ok(())
}

/// Moves the table's oldest finished rows into a block, if they fill one. Returns the time of the last one.
pub async fn pack_stored(connection: &mut Connection) -> Result<Option<Moment>, StoreError> {
    let finished = format!("FROM usage WHERE NOT ({IS_OPEN})");
    let last = sql!(format!("SELECT seq {finished} ORDER BY seq LIMIT 1 OFFSET $1"), MOST_ROWS - 1);
    let Some(last) = connection.value::<i64>(last).await? else { return Ok(None) };
    connection.begin().await?;
    let rows = connection.all(sql!(format!("{SELECT} {finished} AND seq <= $1"), last), read).await?;
    blocks::add(connection, Vec::from_iter(&rows)).await?;
    connection.execute(sql!(format!("DELETE {finished} AND seq <= $1"), last)).await?;
    connection.commit().await?;
    Ok(rows.iter().map(|row| row.time).max())
}
