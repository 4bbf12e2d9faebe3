//! Searching the usage log.

use std::cmp::Reverse;

use super::blocks::{self, Walk};
use super::sql::Sql;
use super::usage::{SELECT, read};
use super::usage_filter::Search;
use super::{Connection, StoreError};
use crate::model::UsageRow;

/// The matching rows, newest first.
pub async fn search(connection: &mut Connection, search: Search<'_>) -> Result<Vec<UsageRow>, StoreError> {
    connection.keep_rows_in_place().await?;
    let Some(span) = search.span(connection).await? else { return Ok(Vec::new()) };
    let mut query = Sql::new(format!("{SELECT} FROM usage WHERE TRUE"));
    search.add_conditions(&mut query, span);
    query.bind(" ORDER BY seq DESC, tail DESC LIMIT ?", search.limit);
    let mut found = connection.all(query, read).await?;

    let mut walk = Walk::of(&search, span);
    loop {
        // Once the page is full, only a newer row can get onto it.
        if let Some(oldest) = found.last().filter(|_| found.len() == search.limit) {
            walk.span.0 = oldest.id.seq;
        }
        let Some(block) = walk.next(connection).await? else { return Ok(found) };
        let matching = blocks::select(&block, &search, walk.span)?;
        if !matching.is_empty() {
            found.extend(block.rows(matching.into_iter().rev().take(search.limit))?);
            found.sort_by_key(|row| Reverse(row.id));
            found.truncate(search.limit);
        }
    }
}
