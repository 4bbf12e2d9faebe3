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
    "amount",
];
const REPAYMENT_FIELDS: &[&str] = &["customer_id", "reference", "credits", "amount", "created_at"];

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
    /// Record a payment towards what an invoiced customer owes
    Repay {
        #[command(flatten)]
        customer: customer::Id,
        #[command(flatten)]
        repayment: NewRepayment,
    },
    /// List a customer's repayments, newest first
    Repayments {
        #[command(flatten)]
        customer: customer::Id,
        #[command(flatten)]
        page: Page,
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
    #[command(flatten)]
    #[serde(flatten)]
    paid: Paid,
}

#[derive(Args, Serialize)]
pub struct NewRepayment {
    /// How many of the owed credits it settles
    #[arg(allow_negative_numbers = true)]
    credits: u64,
    /// Such as the invoice's number. Makes the command safe to repeat: a reference is recorded once
    #[arg(long, value_name = "TEXT")]
    reference: String,
    #[command(flatten)]
    #[serde(flatten)]
    paid: Paid,
}

#[derive(Args, Serialize)]
struct Paid {
    /// What was paid, in the smallest unit of the books' currency: 1250 is $12.50, or ₩1,250
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = parse_amount)]
    amount: Option<u64>,
}

fn parse_amount(text: &str) -> Result<u64, &'static str> {
    text.parse()
        .map_err(|_| "must be a whole number of the currency's smallest unit, such as 1250 for $12.50")
}

#[derive(Args, Serialize)]
pub struct Filter {
    /// Only this customer's grants
    #[arg(long, value_name = "ID")]
    customer: Option<String>,
    /// Only grants of this kind, such as `manual`
    #[arg(long)]
    kind: Option<String>,
    /// Only grants from this RFC 3339 time on, or from this date in the books' time zone
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// Only grants before this RFC 3339 time, or to the end of this date
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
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
        Command::Repay { customer, repayment } => admin.show(
            &admin.api.post(&["customers", &customer.id, "repayments"], &repayment).await?,
            REPAYMENT_FIELDS,
        ),
        Command::Repayments { customer, page } => {
            admin.list(&["customers", &customer.id, "repayments"], &page, REPAYMENT_FIELDS).await
        }
        Command::Expire { id } => {
            admin.api.delete(&["grants", &id]).await?;
            admin.show(&json!({"id": id, "remaining": 0}), &["id"])
        }
    }
}
