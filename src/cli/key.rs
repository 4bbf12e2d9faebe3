//! `paystile key`

use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::{Value, json};

use super::remote::{Admin, Page, parse_id};
use super::{customer, output};

const COLUMNS: &[&str] =
    &["id", "name", "prefix", "routes", "cap", "spent", "created_at", "expires_at", "revoked_at"];

#[derive(Subcommand)]
pub enum Command {
    /// Issue a key, which is shown only this once
    Create {
        #[command(flatten)]
        customer: customer::Id,
        #[command(flatten)]
        key: NewKey,
    },
    /// Replace a key with one that shares its limits and spend
    Rotate {
        /// The key's id, as `key list` shows it
        #[arg(value_name = "KEY_ID", value_parser = parse_id)]
        id: String,
        /// How long the old key goes on working, such as 1h, or seconds [default: it stops at once]
        #[arg(long, value_name = "DURATION")]
        grace: Option<String>,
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

#[derive(Args, Serialize)]
pub struct NewKey {
    /// What the key is for
    #[arg(long)]
    name: Option<String>,
    /// The RFC 3339 time at which it stops working
    #[arg(long, value_name = "TIME")]
    expires_at: Option<String>,
    /// A route that it may call; repeat for several [default: all]
    #[arg(long = "route", value_name = "NAME")]
    routes: Option<Vec<String>>,
    /// The most that it may ever be charged
    #[arg(long, value_name = "CREDITS", allow_negative_numbers = true)]
    cap: Option<u64>,
}

pub async fn run(admin: &Admin, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Create { customer, key } => {
            show_issued(admin, &admin.api.post(&["customers", &customer.id, "keys"], &key).await?)
        }
        Command::Rotate { id, grace } => {
            let grace = grace.map(|text| text.parse::<u64>().map_or_else(|_| json!(text), Value::from));
            show_issued(admin, &admin.api.post(&["keys", &id, "rotate"], &json!({"grace": grace})).await?)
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

fn show_issued(admin: &Admin, key: &Value) -> anyhow::Result<()> {
    admin.show(key, &["key", "id", "customer_id", "name"])?;
    output::note("Keep this key now: only its hash is stored.");
    Ok(())
}
