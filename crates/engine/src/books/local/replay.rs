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
    let (mut batch, mut position, mut latest) =
        (Batch::new(destinations, calendar.clone()), 0, Moment::default());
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
                std::mem::replace(&mut batch, Batch::new(destinations, calendar.clone()))
                    .save(connection)
                    .await?;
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
