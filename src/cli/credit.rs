//! `paystile credit`

use clap::{Args, Subcommand};
use serde::Serialize;

use super::customer;
use super::remote::{Admin, Page};

const FIELDS: &[&str] =
    &["id", "customer_id", "kind", "credits", "remaining", "reason", "reference", "created_at"];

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
    }
}
