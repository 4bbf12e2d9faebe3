//! `paystile mail`

use clap::Subcommand;
use serde_json::json;

use super::remote::{Admin, Page, parse_id};

const FIELDS: &[&str] =
    &["id", "type", "customer_id", "status", "failures", "last_error", "created_at", "next_attempt_at"];

#[derive(Subcommand)]
pub enum Command {
    /// List the mail that has not been sent, newest first
    List(Page),
    /// Try to send one again now
    Resend {
        /// The delivery's id
        #[arg(value_parser = parse_id)]
        id: String,
    },
}

pub async fn run(admin: &Admin, command: Command) -> anyhow::Result<()> {
    match command {
        Command::List(page) => admin.list(&["mail-deliveries"], &page, FIELDS).await,
        Command::Resend { id } => {
            admin.show(&admin.api.post(&["mail-deliveries", &id, "resend"], &json!({})).await?, FIELDS)
        }
    }
}
