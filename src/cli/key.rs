//! `paystile key`

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Context;
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::{Value, json};

use super::customer;
use super::remote::{Admin, Page, parse_id};
use crate::output;

const COLUMNS: &[&str] =
    &["id", "name", "prefix", "routes", "cap", "spent", "created_at", "expires_at", "revoked_at"];

#[derive(Subcommand)]
pub enum Command {
    /// Issue a key, which is shown only this once, or adopt an existing one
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
    /// Adopt the key in this file, or with - the one on standard input
    #[arg(long, value_name = "FILE", conflicts_with = "key_sha256")]
    #[serde(skip)]
    key_file: Option<PathBuf>,
    /// Never a flag: other users of a machine can read a command's arguments.
    #[arg(skip)]
    key: Option<String>,
    /// Adopt the key that has this SHA-256
    #[arg(long, value_name = "HEX")]
    key_sha256: Option<String>,
}

pub async fn run(admin: &Admin, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Create { customer, mut key } => {
            key.key = key.key_file.as_deref().map(read_key).transpose()?;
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
    if key["key"].is_string() {
        output::note("Keep this key now: only its hash is stored.");
    }
    Ok(())
}

fn read_key(file: &Path) -> anyhow::Result<String> {
    let text =
        if file == Path::new("-") { io::read_to_string(io::stdin()) } else { fs::read_to_string(file) };
    // The path is left out, in case the key itself was given in its place.
    let text = text.context("cannot read the file of --key-file")?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
