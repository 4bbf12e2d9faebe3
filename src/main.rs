//! Paystile sits in front of any HTTP API and sells it by the call, for prepaid credits.

mod admin;
mod api;
mod app;
mod cli;
mod config;
mod customer_api;
mod demo;
mod http_client;
mod init;
mod input;
mod jobs;
mod logging;
mod metering;
mod metrics;
mod proxy;
mod routing;
mod search;
#[cfg(test)]
mod seeded;
mod serve;
mod signature;
mod stripe;
mod token;
mod web;

use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match run(cli::Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            cli::output::report(&error);
            ExitCode::FAILURE
        }
    }
}

fn run(cli: cli::Cli) -> anyhow::Result<()> {
    let _logs = logging::init()?;
    // This fails only if a provider is installed already.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is small and quick to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let control = tokio::runtime::Builder::new_current_thread().enable_all().build();
    control.context("cannot start the runtime")?.block_on(async {
        // With a handler, a write past `ulimit -f` fails as on a full disk, and does not end the process.
        let _too_large = signal(SignalKind::from_raw(libc::SIGXFSZ))?;
        cli.run().await
    })
}
