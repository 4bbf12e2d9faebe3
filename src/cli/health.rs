//! `paystile health`, for probes that can only run a command.

use std::time::Duration;

use anyhow::{anyhow, bail};
use clap::Args;
use paystile_engine::Authorities;
use serde_json::Value;

use super::{ConfigFile, remote};
use crate::{http_client, output};

/// Longer than `/readyz` waits for the database.
const TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Args)]
pub struct Options {
    /// Ask whether it should get calls (/readyz), and not whether it is alive (/healthz)
    #[arg(long)]
    ready: bool,
    /// The admin API, in place of server.admin_listen
    #[arg(long, value_name = "URL", env = "PAYSTILE_ADMIN_URL")]
    admin_url: Option<String>,
}

pub async fn run(options: &Options, file: &ConfigFile) -> anyhow::Result<()> {
    let mut url = remote::admin_url(options.admin_url.as_deref(), file)?;
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().push(if options.ready { "readyz" } else { "healthz" });
    }
    let client = http_client::builder(&url, &Authorities::default())?.timeout(TIMEOUT).build()?;
    let response = client.get(url.clone()).send().await;
    let response = response
        .map_err(|error| anyhow!("no answer from {url}: {}", anyhow::Error::new(error).root_cause()))?;
    let status = response.status();
    if status.is_success() {
        return output::print("ok");
    }
    let problem: Value = response.json().await.unwrap_or_default();
    let detail = problem["detail"].as_str().unwrap_or("is that Paystile's admin address?");
    bail!("{url} answered {}: {detail}", status.as_u16())
}
