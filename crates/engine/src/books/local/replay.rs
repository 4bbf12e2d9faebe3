//! Saves the journal's records in the database.

use paystile_ledger::Moment;

use super::journal;
use crate::model::StoreError;
use crate::store::{Batch, Connection, meta, retention};

/// After so many entries, calls get the processor, and rows that fill a block are written.
const ROWS_AT_A_TIME: usize = 128;

/// A batch takes about a kilobyte for each account, so one with more is written, and another begun.
const MOST_ACCOUNTS: usize = 32_768;

#[derive(Default)]
pub struct Saved {
    /// The journal's position that the database has reached.
    pub position: u64,
    pub rows_rejected: u64,
}

/// A row that the database rejects goes to the log instead, so that it cannot hold up the rest. Its charge is kept,
/// since its caller has had the receipt.
pub async fn save(
    connection: &mut Connection,
    records: &[u8],
    destinations: &[String],
) -> Result<Saved, StoreError> {
    if records.is_empty() {
        return Ok(Saved::default());
    }
    match try_to_save(connection, records, destinations, false).await {
        Err(error) if error.is_rejection() => {
            connection.roll_back().await?;
            // Whoever needed the flush is not at fault, so this is no rejection of their own change.
            try_to_save(connection, records, destinations, true).await.map_err(StoreError::other)
        }
        saved => saved,
    }
}

async fn try_to_save(
    connection: &mut Connection,
    records: &[u8],
    destinations: &[String],
    row_by_row: bool,
) -> Result<Saved, StoreError> {
    connection.begin().await?;
    let calendar = meta::calendar(connection).await?;
    let new_batch = || Batch::new(destinations, calendar.clone(), fastrand::i64(..));
    let (mut batch, mut position, mut latest) = (new_batch(), 0, Moment::default());
    for (count, record) in (1..).zip(journal::entries(records)) {
        let entry;
        (position, entry) = record?;
        latest = latest.max(entry.at);
        batch.add_entry(entry);
        if count % ROWS_AT_A_TIME == 0 && !row_by_row {
            connection.give_way();
            let is_full = batch.accounts() >= MOST_ACCOUNTS;
            batch.pack_new_rows(connection, !is_full).await?;
            if is_full {
                std::mem::replace(&mut batch, new_batch()).save(connection).await?;
            }
        }
    }
    if !row_by_row {
        batch.pack_new_rows(connection, false).await?;
    }
    let rejected = if row_by_row { batch.save_rows_singly(connection).await? } else { Vec::new() };
    let charges = Vec::from_iter(rejected.iter().map(|(row, _)| (row.customer_id, row.charged.signed())));
    retention::note_missing_rows(connection, &charges).await?;
    meta::set_journal_position(connection, position).await?;
    meta::note_time(connection, latest).await?;
    batch.save_and_commit(connection).await?;
    for (row, error) in &rejected {
        tracing::error!(row = row.to_json(), %error, "the database rejects a call's row; its charge is kept");
    }
    Ok(Saved { position, rows_rejected: rejected.len() as u64 })
}

#[cfg(test)]
mod tests {
    use paystile_ledger::{Credits, Movement};

    use super::*;
    use crate::books::local::journal::{Contents, Journal, Layout};
    use crate::model::{CustomerId, Durability, RowWrite, UsageId, UsageRow};
    use crate::store::Sqlite;

    #[tokio::test]
    async fn a_flush_with_more_accounts_than_a_batch_takes_saves_every_call() {
        let (folder, count) = (tempfile::TempDir::new().unwrap(), MOST_ACCOUNTS as i64 + 1000);
        let path = folder.path().join("paystile.db");
        let mut connection = Sqlite::open(&path).await.unwrap().writer(None).await;
        let direct = rusqlite::Connection::open(&path).unwrap();
        let customers = format!(
            "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})
             INSERT INTO customers (id, name, plan, status, created_at, search_text)
             SELECT n, '', 'default', 'active', 0, '' FROM numbers;
             INSERT INTO accounts (customer_id) SELECT id FROM customers"
        );
        direct.execute_batch(&customers).unwrap();

        let mark = meta::journal_mark(&mut connection).await.unwrap();
        let contents = Contents::of_both(&path, &mark).unwrap();
        let journal = Journal::open(&path, contents, &mark.identity, 0, Durability::Process).unwrap();
        for n in 1..=count {
            let row = UsageRow {
                id: UsageId { seq: n, tail: 0 },
                customer_id: CustomerId(n),
                ..UsageRow::sample()
            };
            let movements = [Movement::Borrowed { credits: Credits::ONE }].into_iter().collect();
            journal.append(&Layout::new(row.time, &row, RowWrite::Insert, movements, Vec::new()));
        }
        let saved = save(&mut connection, &journal.take_backlog().unwrap(), &[]).await.unwrap();

        let sums = "SELECT (SELECT sum(calls) FROM usage_daily), (SELECT sum(owed) FROM accounts),
            (SELECT count(*) FROM usage) + (SELECT sum(size) FROM usage_blocks)";
        let sums: (i64, i64, i64) = direct.query_row(sums, [], |row| row.try_into()).unwrap();
        assert_eq!((saved.position as i64, sums), (count, (count, count, count)));
    }
}
