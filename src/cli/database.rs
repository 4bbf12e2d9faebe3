//! The `--database` flag.

use std::path::Path;

use anyhow::anyhow;
use clap::Args;
use paystile_engine::Database;

use super::ConfigFile;
use crate::config::{Server, parse_database};

#[derive(Args)]
pub struct Choice {
    /// sqlite:FILE or postgres://…, in place of server.database
    #[arg(long, value_name = "URL")]
    database: Option<String>,
}

impl Choice {
    /// Parsed here, since clap's error would quote a URL that may hold a password.
    pub(super) fn flag(&self) -> anyhow::Result<Option<Database>> {
        let parsed = self.database.as_ref().map(|url| parse_database(url, Path::new("")));
        parsed.transpose().map_err(|error| anyhow!("--database: {error}"))
    }

    /// The flag, or else the config's database, or else the default one.
    pub(super) fn resolve(&self, file: &ConfigFile) -> anyhow::Result<Database> {
        if let Some(database) = self.flag()? {
            return Ok(database);
        }
        Ok(file.setting(Server::load_database)?.unwrap_or_else(|| Server::defaults(file.path()).database))
    }
}
