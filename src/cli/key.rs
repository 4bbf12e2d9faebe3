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

const COLUMNS: &[&str] = &[
    "id",
    "name",
    "prefix",
    "routes",
    "cap",
    "cap_every",
    "spent",
    "can_manage",
    "created_at",
    "expires_at",
    "revoked_at",
];

#[derive(Subcommand)]
pub enum Command {
    /// Issue a key, which is shown only this once, or adopt an existing one
    Create {
        #[command(flatten)]
        customer: customer::Id,
        #[command(flatten)]
        key: NewKey,
    },
    /// Change a key's name or limits
    Update {
        /// The key's id, as `key list` shows it
        #[arg(value_name = "KEY_ID", value_parser = parse_id)]
        id: String,
        #[command(flatten)]
        details: Details,
        #[command(flatten)]
        cleared: Cleared,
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
pub struct Details {
    /// What the key is for
    #[arg(long)]
    name: Option<String>,
    /// The RFC 3339 time at which it stops working
    #[arg(long, value_name = "TIME")]
    expires_at: Option<String>,
    /// A route that it may call; repeat for several [default for a new key: all]
    #[arg(long = "route", value_name = "NAME")]
    routes: Option<Vec<String>>,
    /// The most that it may be charged
    #[arg(long, value_name = "CREDITS", allow_negative_numbers = true)]
    cap: Option<u64>,
    /// Renew the cap at the start of each day or month of the books
    #[arg(long, value_name = "PERIOD", value_parser = ["day", "month"])]
    cap_every: Option<String>,
    /// Whether signing in to the portal with it manages the other keys [default for a new key: true]
    #[arg(long, value_name = "true|false")]
    can_manage: Option<bool>,
}

#[derive(Args)]
pub struct Cleared {
    /// Remove its name
    #[arg(long, conflicts_with = "name")]
    no_name: bool,
    /// Let it work until it is revoked
    #[arg(long, conflicts_with = "expires_at")]
    no_expiry: bool,
    /// Let it call every route
    #[arg(long, conflicts_with = "routes")]
    all_routes: bool,
    /// Remove its cap
    #[arg(long, conflicts_with = "cap")]
    no_cap: bool,
    /// Stop renewing its cap
    #[arg(long, conflicts_with = "cap_every")]
    no_cap_every: bool,
}

impl Cleared {
    fn fields(&self) -> Vec<&str> {
        let flags = [
            ("name", self.no_name),
            ("expires_at", self.no_expiry),
            ("routes", self.all_routes),
            ("cap", self.no_cap),
            ("cap_every", self.no_cap_every),
        ];
        flags.into_iter().filter_map(|(field, is_cleared)| is_cleared.then_some(field)).collect()
    }
}

#[derive(Args, Serialize)]
pub struct NewKey {
    #[command(flatten)]
    #[serde(flatten)]
    details: Details,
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
        Command::Update { id, details, cleared } => {
            admin.show(&admin.api.patch(&["keys", &id], &details, &cleared.fields()).await?, COLUMNS)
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
