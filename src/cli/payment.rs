//! `paystile payment`

use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::{Value, json};

use super::remote::{Admin, Page, parse_id};
use crate::payments::in_whole_units;

const FIELDS: &[&str] = &[
    "id",
    "status",
    "reason",
    "attention",
    "customer_id",
    "credits",
    "amount",
    "reversed",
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
    /// Set an unmatched payment aside and grant nothing, or clear a payment's `attention`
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
    /// Only payments that are unmatched or have an `attention`
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    needs_attention: bool,
    #[command(flatten)]
    #[serde(flatten)]
    page: Page,
}

pub async fn run(admin: &Admin, command: Command) -> anyhow::Result<()> {
    let (id, action, body) = match command {
        Command::List(filter) => {
            let mut page = admin.api.get(&["payments"], &filter).await?;
            let payments = page.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten();
            payments.for_each(|payment| make_readable(admin, payment));
            return admin.page(&page, FIELDS);
        }
        Command::Assign { id, customer, credits } => {
            (id, "assign", json!({"customer_id": customer, "credits": credits}))
        }
        Command::Dismiss { id } => (id, "dismiss", json!({})),
    };
    let mut payment = admin.api.post(&["payments", &id, action], &body).await?;
    make_readable(admin, &mut payment);
    admin.show(&payment, FIELDS)
}

/// Shows amounts in whole units, since Stripe's `1000 usd` means ten dollars.
fn make_readable(admin: &Admin, payment: &mut Value) {
    let Some(currency) = payment["currency"].as_str().filter(|_| !admin.json).map(str::to_owned) else {
        return;
    };
    for field in ["amount", "reversed"] {
        if let Some(amount) = payment[field].as_i64() {
            payment[field] = in_whole_units(amount, &currency).into();
        }
    }
}
