//! `paystile serve`

use std::net::SocketAddr;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use paystile_ledger::Credits;
use tokio::signal::unix::{SignalKind, signal};

use super::{ConfigFile, database};
use crate::config::{Config, DEFAULT_FILE, Upstream, parse_address};
use crate::server::Gateway;
use crate::token;

#[derive(Args)]
pub struct Options {
    /// Sell every path of this API, with no config file
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// What each call to --upstream costs [default: 1]
    #[arg(long, value_name = "N", requires = "upstream", allow_negative_numbers = true)]
    price: Option<u64>,
    /// The address for customers, in place of server.listen
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    /// The address for the operator, in place of server.admin_listen
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address)]
    admin_listen: Option<SocketAddr>,
    #[command(flatten)]
    database: database::Choice,
}

pub async fn run(options: Options, file: ConfigFile) -> anyhow::Result<()> {
    // First, since SIGHUP ends a process that does not listen for it yet.
    let hang_up = signal(SignalKind::hangup())?;
    let config = read(&options, &file)?;
    let admin_token = token::load_or_create(&config.server)?;
    Gateway::start(config, admin_token, Some((hang_up, Box::new(move || read(&options, &file)))))
        .await?
        .run()
        .await
}

fn read(options: &Options, file: &ConfigFile) -> anyhow::Result<Config> {
    let mut config = match &options.upstream {
        Some(url) => flat_rate(url, options.price, file)?,
        None => {
            ensure!(
                !file.is_absent(),
                "there is no {DEFAULT_FILE} here; give --config FILE, or --upstream URL to need none"
            );
            file.load()?
        }
    };
    let server = &mut config.server;
    server.listen = options.listen.unwrap_or(server.listen);
    server.admin_listen = options.admin_listen.unwrap_or(server.admin_listen);
    if let Some(database) = options.database.flag()? {
        server.database = database;
    }
    Ok(config)
}

fn flat_rate(url: &str, price: Option<u64>, file: &ConfigFile) -> anyhow::Result<Config> {
    ensure!(!file.is_named(), "--upstream stands in for a config file; give it or --config, not both");
    let upstream = Upstream::new("default", url).map_err(|error| anyhow!("--upstream: {error}"))?;
    let price = price.map_or(Ok(Credits::ONE), Credits::new).context("--price")?;
    if !file.is_absent() {
        tracing::warn!("{DEFAULT_FILE} is not read, since --upstream is given");
    }
    Ok(Config::flat_rate(upstream, price)?)
}
