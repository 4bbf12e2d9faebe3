//! `paystile webhook`

use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;

use super::remote::{Admin, Page, parse_id};

const FIELDS: &[&str] =
    &["id", "destination", "type", "status", "failures", "last_error", "created_at", "next_attempt_at"];

#[derive(Subcommand)]
pub enum Command {
    /// List the events that have not been delivered, newest first
    List(Filter),
    /// Send one again now
    Resend {
        /// The delivery's id
        #[arg(value_parser = parse_id)]
        id: String,
    },
}

#[derive(Args, Serialize)]
pub struct Filter {
    /// `pending`, `failing` (it will be tried again) or `failed` (it will not)
    #[arg(long)]
    status: Option<String>,
    /// Only those for this destination, such as `webhook:ops`
    #[arg(long)]
    destination: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    page: Page,
}

pub async fn run(admin: &Admin, command: Command) -> anyhow::Result<()> {
    match command {
        Command::List(filter) => admin.list(&["webhook-deliveries"], &filter, FIELDS).await,
        Command::Resend { id } => {
            admin.show(&admin.api.post(&["webhook-deliveries", &id, "resend"], &json!({})).await?, FIELDS)
        }
    }
}
