//! `paystile credit`

use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;

use super::customer;
use super::remote::{Admin, Page, parse_id};

pub const FIELDS: &[&str] = &[
    "id",
    "customer_id",
    "kind",
    "credits",
    "remaining",
    "expired",
    "reason",
    "reference",
    "created_at",
    "expires_at",
];

#[derive(Subcommand)]
pub enum Command {
    /// Add credits to a customer's balance
    Grant {
        #[command(flatten)]
        customer: customer::Id,
        #[command(flatten)]
        grant: NewGrant,
    },
    /// List grants, newest first
    List(Filter),
    /// Take back what is left of a grant
    Expire {
        /// The grant's id, as `credit list` shows it
        #[arg(value_name = "GRANT_ID", value_parser = parse_id)]
        id: String,
    },
}

#[derive(Args, Serialize)]
pub struct NewGrant {
    /// How many credits
    #[arg(allow_negative_numbers = true)]
    credits: u64,
    /// Why they are granted
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Makes the command safe to repeat: a reference is granted once
    #[arg(long, value_name = "TEXT")]
    reference: Option<String>,
    /// The RFC 3339 time at which what is left of them expires
    #[arg(long, value_name = "TIME")]
    expires_at: Option<String>,
}

#[derive(Args, Serialize)]
pub struct Filter {
    /// Only this customer's grants
    #[arg(long, value_name = "ID")]
    customer: Option<String>,
    /// Only grants of this kind, such as `manual`
    #[arg(long)]
    kind: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    page: Page,
}

pub async fn run(admin: &Admin, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Grant { customer, grant } => {
            admin.show(&admin.api.post(&["customers", &customer.id, "grants"], &grant).await?, FIELDS)
        }
        Command::List(filter) => admin.list(&["grants"], &filter, FIELDS).await,
        Command::Expire { id } => {
            admin.api.delete(&["grants", &id]).await?;
            admin.show(&json!({"id": id, "remaining": 0}), &["id"])
        }
    }
}
