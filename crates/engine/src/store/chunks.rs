//! SQLite's usage rows fall into chunks, each a run of `seq`, which lead the customer index.

use super::sql::{Sql, sql};
use super::{Connection, StoreError};
use crate::model::UsageRow;

const ROWS_A_CHUNK: usize = 65_536;

/// The chunks that some rows can fall into, newest first, as (chunk, first seq). Empty on PostgreSQL.
#[derive(Default)]
pub(super) struct Chunks(Vec<(i64, i64)>);

impl Chunks {
    /// Makes room for `rows`, which are about to be inserted.
    pub async fn reserve(connection: &mut Connection, rows: &[UsageRow]) -> Result<Self, StoreError> {
        let Some(oldest) = rows.iter().map(|row| row.id.seq).min().filter(|_| connection.is_sqlite()) else {
            return Ok(Self::default());
        };
        let grow = sql!(
            "UPDATE usage_chunks SET size = size + $1 WHERE chunk = (SELECT max(chunk) FROM usage_chunks) RETURNING size",
            rows.len()
        );
        if connection.value::<usize>(grow).await? > Some(ROWS_A_CHUNK) {
            let open =
                "INSERT INTO usage_chunks (first_seq, size) SELECT coalesce(max(seq), 0) + 1, 0 FROM usage";
            connection.execute(Sql::new(open)).await?;
        }
        let spanned = sql!(
            "SELECT chunk, first_seq FROM usage_chunks
             WHERE chunk >= (SELECT chunk FROM usage_chunks WHERE first_seq <= $1 ORDER BY chunk DESC LIMIT 1)
             ORDER BY chunk DESC",
            oldest
        );
        Ok(Self(connection.all(spanned, |row| Ok((row.take()?, row.take()?))).await?))
    }

    pub fn of(&self, seq: i64) -> Option<i64> {
        self.0.iter().find(|(_, first_seq)| *first_seq <= seq).map(|(chunk, _)| *chunk)
    }
}
