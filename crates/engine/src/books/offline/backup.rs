use std::path::{Path, PathBuf};

use paystile_ledger::Moment;

use super::verify::{Verification, inspect};
use crate::books::local::copy::DatabaseCopy;
use crate::books::local::journal::Unflushed;
use crate::model::{Database, StoreError};
use crate::store::{files, migrate, sqlite};

pub struct Restored {
    /// If it has a difference, nothing was changed.
    pub verification: Verification,
    /// The folder that now has the files which were replaced.
    pub replaced: Option<PathBuf>,
}

/// Writes a SQLite database, with every call settled so far, to a new `file`. A gateway may be serving meanwhile.
///
/// The file is kept even if its verification has a difference.
pub async fn back_up(database: &Path, file: &Path) -> Result<Verification, StoreError> {
    if file.symlink_metadata().is_ok() {
        return Err(StoreError::Other("it exists already; give a new name".to_owned()));
    }
    let (source, unflushed) = inspect(&Database::Sqlite(database.to_owned())).await?;
    let mut copy = DatabaseCopy::of(source, &unflushed, file).await?;
    let verification = Verification::of(&mut copy.connection).await?;
    copy.keep_as(file)?;
    Ok(verification)
}

/// Puts the books of `file` in the place of a SQLite database that no gateway serves from.
pub async fn restore(database: &Path, file: &Path, now: Moment) -> Result<Restored, StoreError> {
    let _lock = files::lock(database)?;
    let database = files::real_path(database);
    let mut backup = sqlite::inspect(file)?;
    if migrate::version(&mut backup).await? == 0 {
        return Err(StoreError::Other("it holds no Paystile books".to_owned()));
    }
    sqlite::check_integrity(&mut backup).await?;
    let unflushed = Unflushed::read(file, &mut backup).await?;
    let mut copy = DatabaseCopy::of(backup, &unflushed, &database).await?;
    let verification = Verification::of(&mut copy.connection).await?;
    let replaced = if verification.differences.is_empty() { copy.replace(&database, now)? } else { None };
    Ok(Restored { verification, replaced })
}
