//! `paystile upstream`

use clap::Subcommand;
use serde_json::{Value, json};

use super::remote::{Admin, parse_id};
use crate::output;

const COLUMNS: &[&str] = &["name", "breaker", "failure_rate", "in_flight"];

#[derive(Subcommand)]
pub enum Command {
    /// Show each upstream's breaker and running calls
    List,
    /// Force a breaker open: calls get 503 until it is closed again
    Open {
        /// The upstream's name in the config
        #[arg(value_parser = parse_id)]
        name: String,
    },
    /// Close a breaker, so that calls go through
    Close {
        /// The upstream's name in the config
        #[arg(value_parser = parse_id)]
        name: String,
    },
}

pub async fn run(admin: &Admin, command: Command) -> anyhow::Result<()> {
    let (name, state) = match command {
        Command::List => {
            let page = admin.api.get(&["upstreams"], &json!({})).await?;
            return admin.table(&page, COLUMNS, page["items"].as_array().into_iter().flatten().map(row));
        }
        Command::Open { name } => (name, "forced_open"),
        Command::Close { name } => (name, "closed"),
    };
    let upstream = admin.api.post(&["upstreams", &name, "breaker"], &json!({"state": state})).await?;
    admin.table(&upstream, COLUMNS, std::iter::once(row(&upstream)))
}

fn row(upstream: &Value) -> Vec<String> {
    let rate = &upstream["breaker"]["failure_rate"];
    vec![
        output::cell(&upstream["name"]),
        output::cell(&upstream["breaker"]["state"]),
        rate.as_f64().map_or_else(|| output::cell(rate), |rate| format!("{rate:.1}%")),
        output::cell(&upstream["in_flight"]),
    ]
}
