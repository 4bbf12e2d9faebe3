//! `paystile payment`

use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;

use super::remote::{Admin, Page, parse_id};

const FIELDS: &[&str] = &[
    "id",
    "status",
    "reason",
    "customer_id",
    "credits",
    "amount",
    "currency",
    "email",
    "grant_id",
    "created_at",
];

#[derive(Subcommand)]
pub enum Command {
    /// List payments, newest first
    List(Filter),
    /// Grant an unmatched payment to a customer
    Assign {
        /// The payment's id
        #[arg(value_parser = parse_id)]
        id: String,
        /// The customer's id
        customer: String,
        /// How many credits [default: those of the pack that was bought]
        #[arg(long, value_name = "N", allow_negative_numbers = true)]
        credits: Option<u64>,
    },
    /// Set an unmatched payment aside, and grant nothing
    Dismiss {
        /// The payment's id
        #[arg(value_parser = parse_id)]
        id: String,
    },
}

#[derive(Args, Serialize)]
pub struct Filter {
    /// Only this customer's payments
    #[arg(long, value_name = "ID")]
    customer: Option<String>,
    /// `granted`, `unmatched` or `dismissed`
    #[arg(long)]
    status: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    page: Page,
}

pub async fn run(admin: &Admin, command: Command) -> anyhow::Result<()> {
    let (id, action, body) = match command {
        Command::List(filter) => return admin.list(&["payments"], &filter, FIELDS).await,
        Command::Assign { id, customer, credits } => {
            (id, "assign", json!({"customer_id": customer, "credits": credits}))
        }
        Command::Dismiss { id } => (id, "dismiss", json!({})),
    };
    admin.show(&admin.api.post(&["payments", &id, action], &body).await?, FIELDS)
}
