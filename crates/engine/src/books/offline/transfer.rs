use std::path::Path;

use super::verify::Verification;
use crate::books::local::Local;
use crate::model::{Durability, StoreError};
use crate::store::{Postgres, files, meta, transfer};

/// Moves a stopped SQLite installation into an empty PostgreSQL database, whole or not at all. The file keeps
/// its books. `progress` hears how many rows are copied, and of how many.
///
/// If the books do not verify, the verification says why and nothing is kept.
pub async fn move_to_postgres(
    file: &Path,
    url: &str,
    progress: impl Fn(u64, u64),
) -> Result<Verification, StoreError> {
    // Opening would make the file if it were missing.
    files::require(file)?;
    let local = Local::open(file, Durability::Process, Vec::new()).await?;
    let postgres = Postgres::open(url, 1).await?;
    let (mut source, mut target) = (local.writer().await?, postgres.connect().await?.without_timeout());

    let tables = transfer::tables(&mut source).await?;
    let (done, total) = (std::cell::Cell::new(0), tables.iter().map(|table| table.rows).sum());
    transfer::begin(&mut target, &tables).await?;
    for table in &tables {
        let copied = |rows| {
            done.set(done.get() + rows);
            progress(done.get(), total);
        };
        transfer::copy(&mut source, &mut target, table, copied).await?;
    }
    meta::copy_settings(&mut source, &mut target).await?;
    meta::note_time(&mut target, meta::time_reached(&mut source).await?).await?;
    let verification = Verification::of(&mut target).await?;
    if verification.differences.is_empty() {
        target.commit().await?;
    }
    Ok(verification)
}
