//! Logs go to standard error: text on a terminal, JSON lines anywhere else.

use std::io::{self, IsTerminal};

use anyhow::anyhow;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

const FILTER_VARIABLE: &str = "PAYSTILE_LOG";

pub fn init() -> anyhow::Result<()> {
    let filter = EnvFilter::builder()
        .with_default_directive(LevelFilter::INFO.into())
        .with_env_var(FILTER_VARIABLE)
        .from_env()
        .map_err(|error| {
            anyhow!("{FILTER_VARIABLE} is not a filter such as `warn,paystile=debug`: {error}")
        })?;
    // Reporting a failed write to standard error on standard error would panic.
    let logs =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr).log_internal_errors(false);
    if io::stderr().is_terminal() {
        logs.with_target(false).try_init()
    } else {
        logs.json().flatten_event(true).try_init()
    }
    .map_err(anyhow::Error::from_boxed)
}
