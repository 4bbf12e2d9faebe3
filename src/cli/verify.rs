//! `paystile verify`

use anyhow::ensure;
use clap::Args;
use paystile_engine::{Audit, Database};

use super::serve::database_flag;
use super::{ConfigFile, output};
use crate::config::Server;

#[derive(Args)]
pub struct Options {
    /// sqlite:FILE or postgres://…, in place of server.database
    #[arg(long, value_name = "URL")]
    database: Option<String>,
}

impl Options {
    pub(super) fn database(&self, file: &ConfigFile) -> anyhow::Result<Database> {
        Ok(match &self.database {
            Some(url) => database_flag(url)?,
            None => {
                file.setting(Server::load_database)?.unwrap_or_else(|| Server::defaults(file.path()).database)
            }
        })
    }
}

pub async fn run(options: Options, file: &ConfigFile) -> anyhow::Result<()> {
    report(&paystile_engine::verify(&options.database(file)?).await?)
}

/// An error if there is a difference.
pub fn report(audit: &Audit) -> anyhow::Result<()> {
    for difference in &audit.differences {
        output::print(output::printable(&difference.to_string()))?;
    }
    let customers = output::count(audit.customers, "customer");
    let differences = output::count(audit.differences.len(), "difference");
    ensure!(audit.differences.is_empty(), "the books do not add up: {differences} among {customers}");
    output::print(format!("The books add up: {customers}, no difference."))
}
