//! `paystile key`

use clap::Subcommand;
use serde_json::json;

use super::remote::{Admin, Page, parse_id};
use super::{customer, output};

const COLUMNS: &[&str] = &["id", "name", "prefix", "created_at", "revoked_at"];

#[derive(Subcommand)]
pub enum Command {
    /// Issue a key, which is shown only this once
    Create {
        #[command(flatten)]
        customer: customer::Id,
        /// What the key is for
        #[arg(long)]
        name: Option<String>,
    },
    /// List a customer's keys
    List {
        #[command(flatten)]
        customer: customer::Id,
        #[command(flatten)]
        page: Page,
    },
    /// Stop a key from working
    Revoke {
        /// The key's id, as `key list` shows it
        #[arg(value_name = "KEY_ID", value_parser = parse_id)]
        id: String,
    },
}

pub async fn run(admin: &Admin, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Create { customer, name } => {
            let key = admin.api.post(&["customers", &customer.id, "keys"], &json!({"name": name})).await?;
            admin.show(&key, &["key", "id", "customer_id", "name"])?;
            output::note("Keep this key now: only its hash is stored.");
            Ok(())
        }
        Command::List { customer, page } => {
            admin.list(&["customers", &customer.id, "keys"], &page, COLUMNS).await
        }
        Command::Revoke { id } => {
            admin.api.delete(&["keys", &id]).await?;
            admin.show(&json!({"id": id, "revoked": true}), &["id"])
        }
    }
}
