//! Paystile sits in front of any HTTP API and sells it by the call, for prepaid credits.
//!
//! Each line imports only from the lines below it:
//!
//! | Modules | Job |
//! |---|---|
//! | `cli`, `demo` | The commands |
//! | `server` | Start, listeners, routers, reload and shutdown |
//! | `web`, `jobs` | HTML pages, and background work |
//! | `api` | The admin API, the customer API and Stripe's webhook |
//! | `proxy` | One proxied call, from its API key to its receipt |
//! | `app` | The state that a running gateway shares |
//! | `mail` | The text of mail, and sending it |
//! | `payments`, `search` | Stripe and the search index |
//! | `upstream` | Connections, attempts and retries, with no knowledge of billing |
//! | `metrics`, `telemetry` | Prometheus metrics, and OpenTelemetry traces |
//! | `config` | Reads and checks the config file |
//! | `routing` | Finding a call's route |
//! | `inspection` | Reading the values that a price depends on from requests and responses |
//!
//! The other modules are small helpers.

mod api;
mod app;
mod cli;
mod config;
mod cookies;
mod demo;
mod header_list;
mod http_client;
mod input;
mod inspection;
mod jobs;
mod language;
mod logging;
mod mail;
mod metrics;
mod notices;
mod output;
mod payments;
mod proxy;
mod routing;
mod search;
#[cfg(test)]
mod seeded;
mod server;
mod signature;
mod telemetry;
mod token;
mod upstream;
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
            output::report(&error);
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
