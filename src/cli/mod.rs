//! The command line. Each command has a file with its flags and what it does.

mod audit;
mod backup;
mod check;
mod client;
mod completions;
mod credit;
mod customer;
mod database;
mod health;
mod import;
mod init;
mod key;
mod mail;
mod migrate_store;
mod operator;
mod payment;
mod price;
mod reindex;
mod remote;
mod serve;
mod statement;
mod upstream;
mod usage;
mod user;
mod verify;
mod webhook;

use std::path::{Path, PathBuf};

use clap::{Parser, Subcommand};
use remote::Remote;

use crate::config::{Config, ConfigError, DEFAULT_FILE};

#[derive(Parser)]
#[command(version, about)]
pub struct Cli {
    /// The config file [default: paystile.toml]
    #[arg(long, global = true, display_order = 100, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway in front of a sample API, with sample customers
    Demo,
    /// Run the gateway
    Serve(serve::Options),
    /// Print a config file to start from
    Init(init::Options),
    /// Validate the config file and print its routes
    Check,
    /// Exit with 0 if a running gateway is alive, or ready; it needs no token
    Health(health::Options),
    /// Show the route and the charge of a call, from the config file alone
    Price(price::Options),
    /// Recompute every balance from the books
    Verify(database::Choice),
    /// Copy a SQLite database into one file, even while the gateway serves
    Backup(backup::Options),
    /// Put a backup in the place of a stopped gateway's SQLite database
    Restore(backup::Options),
    /// Move a stopped SQLite installation to PostgreSQL
    MigrateStore(migrate_store::Options),
    /// Create, find, change and erase customers
    Customer(Remote<customer::Command>),
    /// Issue, list, change, rotate and revoke keys
    Key(Remote<key::Command>),
    /// Grant credits, list or expire grants, and record repayments
    Credit(Remote<credit::Command>),
    /// Search, export and sum up the usage log, refund calls, or charge for later work
    Usage(Remote<usage::Command>),
    /// Show what each customer was granted, was charged, paid and owes in a period, by default this month
    Statement(statement::Options),
    /// Watch the upstreams, and open or close their breakers
    Upstream(Remote<upstream::Command>),
    /// List Stripe payments, and settle the unmatched ones
    Payment(Remote<payment::Command>),
    /// List undelivered webhook events, and send them again
    Webhook(Remote<webhook::Command>),
    /// Invite, list and remove a customer's users
    User(Remote<user::Command>),
    /// List unsent mail, and send it again
    Mail(Remote<mail::Command>),
    /// Give staff tokens of their own, and take them away
    Operator(Remote<operator::Command>),
    /// Show who changed what, newest first
    Audit(audit::Options),
    /// Print a script that completes commands and flags in a shell
    Completions(completions::Options),
    /// Send every customer to the search index again
    Reindex(remote::Access),
}

impl Cli {
    pub async fn run(self) -> anyhow::Result<()> {
        let file = ConfigFile(self.config);
        match self.command {
            Command::Demo => crate::demo::run().await,
            Command::Serve(options) => serve::run(options, file).await,
            Command::MigrateStore(options) => migrate_store::run(options, &file).await,
            Command::Init(options) => init::run(options),
            Command::Completions(options) => completions::run(&options),
            Command::Check => check::run(&file),
            Command::Health(options) => health::run(&options, &file).await,
            Command::Price(options) => price::run(&options, &file),
            Command::Verify(choice) => verify::run(&choice, &file).await,
            Command::Backup(options) => backup::back_up(options, &file).await,
            Command::Restore(options) => backup::restore(options, &file).await,
            Command::Reindex(access) => reindex::run(&access.connect(&file)?).await,
            Command::Customer(remote) => customer::run(&remote.connect(&file)?, remote.command).await,
            Command::Key(remote) => key::run(&remote.connect(&file)?, remote.command).await,
            Command::Credit(remote) => credit::run(&remote.connect(&file)?, remote.command).await,
            Command::Statement(options) => statement::run(options, &file).await,
            Command::Upstream(remote) => upstream::run(&remote.connect(&file)?, remote.command).await,
            Command::Payment(remote) => payment::run(&remote.connect(&file)?, remote.command).await,
            Command::Webhook(remote) => webhook::run(&remote.connect(&file)?, remote.command).await,
            Command::User(remote) => user::run(&remote.connect(&file)?, remote.command).await,
            Command::Mail(remote) => mail::run(&remote.connect(&file)?, remote.command).await,
            Command::Operator(remote) => operator::run(&remote.connect(&file)?, remote.command).await,
            Command::Audit(options) => audit::run(options, &file).await,
            Command::Usage(remote) => usage::run(&remote.connect(&file)?, remote.command).await,
        }
    }
}

/// The value of `--config`.
struct ConfigFile(Option<PathBuf>);

impl ConfigFile {
    fn path(&self) -> &Path {
        self.0.as_deref().unwrap_or(Path::new(DEFAULT_FILE))
    }

    fn is_named(&self) -> bool {
        self.0.is_some()
    }

    /// Only the default file may be absent.
    fn is_absent(&self) -> bool {
        !self.is_named() && matches!(self.path().try_exists(), Ok(false))
    }

    fn load(&self) -> Result<Config, ConfigError> {
        Config::load(self.path())
    }

    /// One setting, if there is a file and it has that setting.
    fn setting<T>(
        &self,
        load: fn(&Path) -> Result<Option<T>, ConfigError>,
    ) -> Result<Option<T>, ConfigError> {
        if self.is_absent() { Ok(None) } else { load(self.path()) }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_flags_clash() {
        super::Cli::command().debug_assert();
    }
}
