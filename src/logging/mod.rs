//! Logs go to standard error: text on a terminal, JSON lines anywhere else.

mod repeats;

use std::io::{self, IsTerminal};
use std::thread;

use anyhow::{Context, anyhow};
use repeats::Repeats;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

const FILTER_VARIABLE: &str = "PAYSTILE_LOG";

/// Keep it until the program ends. Dropping it logs how many repeated lines were last suppressed.
pub struct Logs(Repeats);

impl Drop for Logs {
    fn drop(&mut self) {
        self.0.end_period();
    }
}

pub fn init() -> anyhow::Result<Logs> {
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
    let repeats = Repeats::default();
    if io::stderr().is_terminal() {
        logs.with_target(false).finish().with(repeats.clone()).try_init()?;
    } else {
        logs.json().flatten_event(true).finish().with(repeats.clone()).try_init()?;
    }
    let logs = Logs(repeats.clone());
    let end_periods = move || loop {
        thread::sleep(repeats::PERIOD);
        repeats.end_period();
    };
    thread::Builder::new().name("logs".to_owned()).spawn(end_periods).context("cannot start a thread")?;
    Ok(logs)
}
