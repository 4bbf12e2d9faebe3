//! A copy of a database and its journal in one file: what a backup writes, and what a restore puts in place.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};

use paystile_ledger::Moment;
use tempfile::TempPath;

use super::files::{self, LOCK, PARTS, RESTORING, beside, folder_of};
use super::link::{self, Link};
use crate::store::sql::{Sql, sql};
use crate::store::{Connection, Inspection, StoreError, Unflushed, meta, migrate};

/// A copy that fails is thrown away, and one that is kept is synced once.
const PRAGMAS: &str = "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; PRAGMA foreign_keys = ON";

/// It has a temporary name, and is deleted if it is dropped.
pub struct Duplicate {
    pub connection: Connection,
    path: TempPath,
}

/// Opens a backup of this version or an earlier one, and checks its structure.
pub async fn inspect_backup(file: &Path) -> Result<Inspection, StoreError> {
    let mut connection = super::inspect(file)?;
    if migrate::version(&mut connection).await? == 0 {
        return Err(StoreError::Other("it holds no Paystile books".to_owned()));
    }
    let verdict: String = connection.value(Sql::new("PRAGMA integrity_check(1)")).await?.unwrap_or_default();
    if verdict != "ok" {
        return Err(StoreError::Other(format!("it is damaged: {}", verdict.replace('\n', " "))));
    }
    let unflushed = Unflushed::read(file, &mut connection).await?;
    Ok(Inspection { connection, unflushed })
}

impl Duplicate {
    /// It is made next to `destination`, so that a rename can put it there.
    pub async fn of(source: Inspection, destination: &Path) -> Result<Self, StoreError> {
        let Inspection { connection: mut source, unflushed } = source;
        let path = tempfile::Builder::new()
            .prefix(&name_with(destination, ".partial-"))
            .tempfile_in(folder_of(destination))?
            .into_temp_path();
        source.execute(sql!("VACUUM INTO CAST($1 AS TEXT)", path.as_os_str().as_encoded_bytes())).await?;
        drop(source);

        let mut connection = Link::alone(link::for_writing(&path, PRAGMAS)?);
        migrate::run(&mut connection).await?;
        let mark = meta::journal_mark(&mut connection).await?;
        let records = unflushed.after(mark.position);
        if !records.is_empty() {
            super::replay::save(&mut connection, records, &mark.webhooks).await?;
        }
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
    let name = name_with(database, &format!(".replaced-{}-", now.day()));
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
