use std::path::{Path, PathBuf};

use paystile_ledger::Moment;

use super::verify::audit_of;
use crate::store::copy::{self, Duplicate};
use crate::store::{Store, StoreError, files};
use crate::{Audit, Database};

pub struct Restored {
    /// If it has a difference, nothing was changed.
    pub audit: Audit,
    /// The folder that now has the files which were replaced.
    pub replaced: Option<PathBuf>,
}

/// Writes a SQLite database, with every call settled so far, to a new `file`. A gateway may be serving meanwhile.
///
/// The file is kept even if its audit has a difference.
pub async fn back_up(database: &Path, file: &Path) -> Result<Audit, StoreError> {
    if file.symlink_metadata().is_ok() {
        return Err(StoreError::Other("it exists already; give a new name".to_owned()));
    }
    let source = Store::inspect(&Database::Sqlite(database.to_owned())).await?;
    let mut duplicate = Duplicate::of(source, file).await?;
    let audit = audit_of(&mut duplicate.connection).await?;
    duplicate.keep_as(file)?;
    Ok(audit)
}

/// Puts the books of `file` in the place of a SQLite database that no gateway serves from.
pub async fn restore(database: &Path, file: &Path, now: Moment) -> Result<Restored, StoreError> {
    let _lock = files::lock(database)?;
    let database = files::real_path(database);
    let mut duplicate = Duplicate::of(copy::inspect_backup(file).await?, &database).await?;
    let audit = audit_of(&mut duplicate.connection).await?;
    let replaced = if audit.differences.is_empty() { duplicate.replace(&database, now)? } else { None };
    Ok(Restored { audit, replaced })
}
