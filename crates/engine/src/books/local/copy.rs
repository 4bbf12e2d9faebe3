//! A copy of a database and its journal in one file: what a backup writes, and what a restore puts in place.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};

use paystile_ledger::Moment;
use tempfile::TempPath;

use super::journal::Unflushed;
use crate::model::StoreError;
use crate::store::files::{self, LOCK, PARTS, RESTORING, beside, folder_of};
use crate::store::{Connection, meta, sqlite};

/// It has a temporary name, and is deleted if it is dropped.
pub struct DatabaseCopy {
    pub connection: Connection,
    path: TempPath,
}

impl DatabaseCopy {
    /// It is made next to `destination`, so that a rename can put it there.
    pub async fn of(
        source: Connection,
        unflushed: &Unflushed,
        destination: &Path,
    ) -> Result<Self, StoreError> {
        let path = tempfile::Builder::new()
            .prefix(&name_with(destination, ".partial-"))
            .tempfile_in(folder_of(destination))?
            .into_temp_path();
        let mut connection = sqlite::copy(source, &path).await?;
        let mark = meta::journal_mark(&mut connection).await?;
        super::replay::save(&mut connection, unflushed.after(mark.position), &mark.destinations).await?;
        meta::disown_journal(&mut connection).await?;
        Ok(Self { connection, path })
    }

    fn finish(self) -> io::Result<TempPath> {
        drop(self.connection);
        File::open(&self.path)?.sync_all()?;
        Ok(self.path)
    }

    /// Fails if the name is taken.
    pub fn keep_as(self, file: &Path) -> io::Result<()> {
        self.finish()?.persist_noclobber(file)?;
        files::sync_folder_of(file)
    }

    /// Takes the place of `database`, a real path whose lock the caller holds. Returns the folder that the old
    /// files were moved to, if there were any.
    pub fn replace(self, database: &Path, now: Moment) -> io::Result<Option<PathBuf>> {
        let (copy, staged) = (self.finish()?, beside(database, RESTORING));
        // Root may be restoring for the gateway's user. No one else can give files away, or needs to.
        let owner = database.metadata().or_else(|_| folder_of(database).metadata())?;
        for file in [&*copy, &beside(database, LOCK)] {
            let _ = chown(file, Some(owner.uid()), Some(owner.gid()));
        }
        // No gateway starts while this name exists, so none sees half of the move.
        copy.persist(&staged)?;
        files::sync_folder_of(database)?;
        let folder = move_aside(database, now)?;
        fs::rename(&staged, database)?;
        files::sync_folder_of(database)?;
        Ok(folder)
    }
}

fn move_aside(database: &Path, now: Moment) -> io::Result<Option<PathBuf>> {
    if !PARTS.iter().any(|part| beside(database, part).exists()) {
        return Ok(None);
    }
    let name = name_with(database, &format!(".replaced-{}-", now.utc_day()));
    let folder = tempfile::Builder::new().prefix(&name).tempdir_in(folder_of(database))?.keep();
    for part in PARTS {
        match fs::rename(beside(database, part), folder.join(name_with(database, part))) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    File::open(&folder)?.sync_all()?;
    files::sync_folder_of(database)?;
    Ok(Some(folder))
}

/// The file's own name, followed by `rest`.
fn name_with(file: &Path, rest: &str) -> std::ffi::OsString {
    let mut name = file.file_name().unwrap_or_default().to_owned();
    name.push(rest);
    name
}
