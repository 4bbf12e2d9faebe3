//! `paystile migrate-store`

use std::path::Path;

use anyhow::{anyhow, bail};
use clap::Args;
use indicatif::ProgressBar;
use paystile_engine::Database;

use super::{ConfigFile, database, verify};
use crate::config::parse_database;
use crate::output;

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// An empty PostgreSQL database
    #[arg(long, value_name = "postgres://…")]
    to: String,
    #[command(flatten)]
    from: database::Choice,
}

pub async fn run(options: Options, file: &ConfigFile) -> anyhow::Result<()> {
    let Database::Sqlite(source) = options.from.resolve(file)? else {
        bail!("these books are on PostgreSQL already")
    };
    let Database::Postgres(url) =
        parse_database(&options.to, Path::new("")).map_err(|why| anyhow!("--to: {why}"))?
    else {
        bail!("--to takes a postgres:// URL")
    };
    let bar = ProgressBar::no_length();
    let moving = paystile_engine::move_to_postgres(&source, &url, |copied, total| {
        bar.set_length(total);
        bar.set_position(copied);
    });
    let audit = moving.await;
    bar.finish_and_clear();
    verify::report(&audit?).map_err(|error| error.context("nothing was moved"))?;
    output::print(format!(
        "Moved {}. Set `server.database` to the new database before you start the gateway; {} is no longer needed.",
        output::count(bar.position(), "row"),
        source.display()
    ))
}
