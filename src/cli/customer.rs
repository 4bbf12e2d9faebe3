//! `paystile customer`

use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::{Value, json};

use super::import;
use super::remote::{Admin, Page, parse_id};

const FIELDS: &[&str] = &[
    "id",
    "name",
    "email",
    "external_id",
    "plan",
    "invite_code",
    "status",
    "balance",
    "credit_limit",
    "owed",
];

#[derive(Subcommand)]
pub enum Command {
    /// Add a customer
    Create(New),
    /// Add the customers of a CSV file, all or none
    Import(import::Options),
    /// List customers, newest first
    List(Search),
    /// Show one customer and their balance
    Show(Id),
    /// Change a customer's details, plan, prices or credit limit
    Update {
        #[command(flatten)]
        customer: Id,
        #[command(flatten)]
        changes: Changes,
    },
    /// Refuse a customer's calls
    Suspend(Id),
    /// Serve a suspended customer again
    Activate(Id),
    /// Erase a customer's personal data, end its keys and expire its credits
    Erase {
        #[command(flatten)]
        customer: Id,
        /// Confirm it, since it cannot be undone
        #[arg(long, required = true)]
        yes: bool,
    },
}

#[derive(Args)]
pub struct Id {
    /// The customer's id
    #[arg(value_name = "CUSTOMER", value_parser = parse_id)]
    pub id: String,
}

#[derive(Args, Serialize)]
pub struct New {
    /// The customer's name
    name: String,
    #[command(flatten)]
    #[serde(flatten)]
    details: Details,
    /// Credits to start with
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    credits: Option<u64>,
}

#[derive(Args, Serialize)]
pub struct Changes {
    /// The customer's name
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    details: Details,
    /// The customer's own prices by route, in place of any earlier ones, such as '{"chat": 3}'
    #[arg(long, value_name = "JSON", value_parser = |text: &str| text.parse::<Value>())]
    prices: Option<Value>,
    /// Go back to the plan's prices
    #[arg(long, conflicts_with = "prices")]
    #[serde(skip)]
    no_prices: bool,
}

#[derive(Args, Serialize)]
struct Details {
    /// An e-mail address that no other customer has
    #[arg(long)]
    email: Option<String>,
    /// The customer's id in your own system
    #[arg(long, value_name = "ID")]
    external_id: Option<String>,
    /// A plan of the config file
    #[arg(long)]
    plan: Option<String>,
    /// An invite code, or `auto` for a free one
    #[arg(long, value_name = "CODE")]
    invite_code: Option<String>,
    /// How many credits the customer may owe; 0 for prepaid only
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    credit_limit: Option<u64>,
}

#[derive(Args, Serialize)]
pub struct Search {
    /// Words or parts of words from a name or e-mail address, in any order; or an invite code
    #[arg(value_name = "TEXT")]
    q: Option<String>,
    /// Only customers on this plan
    #[arg(long)]
    plan: Option<String>,
    /// Only the customer with this id in your own system
    #[arg(long, value_name = "ID")]
    external_id: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    page: Page,
}

pub async fn run(admin: &Admin, command: Command) -> anyhow::Result<()> {
    let api = &admin.api;
    let customer = match command {
        Command::List(search) => return admin.list(&["customers"], &search, FIELDS).await,
        Command::Import(options) => return import::run(admin, options).await,
        Command::Erase { customer: Id { id }, .. } => {
            api.patient()?.delete(&["customers", &id]).await?;
            json!({"id": id, "erased": true})
        }
        Command::Create(new) => api.post(&["customers"], &new).await?,
        Command::Show(Id { id }) => api.get(&["customers", &id], &()).await?,
        Command::Update { customer, changes } => {
            let clears = changes.no_prices || changes.prices == Some(Value::Null);
            api.patch(&["customers", &customer.id], &changes, clears.then_some("prices").as_slice()).await?
        }
        Command::Suspend(Id { id }) => {
            api.patch(&["customers", &id], &json!({"status": "suspended"}), &[]).await?
        }
        Command::Activate(Id { id }) => {
            api.patch(&["customers", &id], &json!({"status": "active"}), &[]).await?
        }
    };
    admin.show(&customer, FIELDS)
}
