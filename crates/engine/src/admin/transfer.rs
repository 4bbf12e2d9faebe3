use std::path::Path;

use super::verify::audit_of;
use crate::store::{Store, StoreError, files, meta, transfer};
use crate::{Audit, Database, Durability};

/// Moves a stopped SQLite installation into an empty PostgreSQL database, whole or not at all. The file keeps
/// its books. `progress` hears how many rows are copied, and of how many.
///
/// If the books do not verify, the audit says why and nothing is kept.
pub async fn move_to_postgres(
    file: &Path,
    url: &str,
    progress: impl Fn(u64, u64),
) -> Result<Audit, StoreError> {
    // Opening would make the file if it were missing.
    files::require(file)?;
    let sqlite = Store::open(&Database::Sqlite(file.to_owned()), 1, Durability::Process).await?;
    let postgres = Store::open(&Database::Postgres(url.to_owned()), 1, Durability::Process).await?;
    let (mut source, mut target) = (sqlite.write(|| ()).await?, postgres.write(|| ()).await?.patient());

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
    meta::note_time(&mut target, meta::time_reached(&mut source).await?).await?;
    let audit = audit_of(&mut target).await?;
    if audit.differences.is_empty() {
        target.commit().await?;
    }
    Ok(audit)
}
