//! `paystile backup` and `paystile restore`

use std::path::{self, PathBuf};

use anyhow::{Context, bail};
use clap::Args;
use paystile_engine::{Database, Restored, system_clock};

use super::{ConfigFile, database, verify};
use crate::output;

#[derive(Args)]
pub struct Options {
    /// The backup
    file: PathBuf,
    #[command(flatten)]
    database: database::Choice,
}

impl Options {
    fn sqlite_file(&self, config: &ConfigFile) -> anyhow::Result<PathBuf> {
        match self.database.resolve(config)? {
            Database::Sqlite(path) => Ok(path),
            Database::Postgres(_) => {
                bail!(
                    "these books are on PostgreSQL; back them up with pg_dump, and restore them with pg_restore"
                )
            }
        }
    }
}

pub async fn back_up(options: Options, config: &ConfigFile) -> anyhow::Result<()> {
    let (database, file) = (options.sqlite_file(config)?, options.file.display());
    let verification = paystile_engine::back_up(&database, &options.file).await;
    verify::report(&verification.with_context(|| format!("cannot back up to {file}"))?)
        .with_context(|| format!("{file} was written, but `paystile restore` will refuse it"))?;
    output::print(format!("Backed up to {file}."))
}

pub async fn restore(options: Options, config: &ConfigFile) -> anyhow::Result<()> {
    let (database, file) = (options.sqlite_file(config)?, options.file.display());
    let failed = || format!("cannot restore {file}");
    let Restored { verification, replaced } =
        paystile_engine::restore(&database, &options.file, system_clock()()).await.with_context(failed)?;
    verify::report(&verification).with_context(failed)?;
    output::print(format!("Restored {} from {file}.", path::absolute(&database)?.display()))?;
    output::print(match replaced {
        Some(folder) => format!("The files that it replaced are in {}.", folder.display()),
        None => "No database was there. If the gateway's is elsewhere, restore again with its --config."
            .to_owned(),
    })?;
    output::print(
        "Changes made after the backup are gone: revoke keys and grant payments again where needed.",
    )
}
