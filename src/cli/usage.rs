//! `paystile usage`

use clap::{Args, Subcommand};
use paystile_engine::{GroupBy, LabelName};
use serde::{Serialize, Serializer};
use serde_json::json;

use super::remote::{Admin, Days, Page, parse_id};
use super::{credit, customer};
use crate::output;

const COLUMNS: &[&str] = &[
    "id",
    "time",
    "customer_id",
    "route",
    "method",
    "path",
    "status",
    "outcome",
    "price",
    "charged",
    "duration_ms",
];
const SUMMARY_COLUMNS: &[&str] =
    &["group", "calls", "errors", "credits", "refunded", "forgiven", "cost", "earned"];

#[derive(Subcommand)]
pub enum Command {
    /// List calls, newest first
    List(Search),
    /// Show one call
    Show {
        /// The X-Transaction-Id of its receipt
        #[arg(value_parser = parse_id)]
        id: String,
    },
    /// Give back what a call was charged, or a part of it
    Refund {
        /// The X-Transaction-Id of its receipt
        #[arg(value_parser = parse_id)]
        id: String,
        #[command(flatten)]
        refund: NewRefund,
    },
    /// Refund every matching call that has no refund yet
    #[command(mut_arg("from", |from| from.required(true)), mut_arg("to", |to| to.required(true)))]
    RefundAll(BulkRefund),
    /// Charge for work that is measured later, such as a background job
    Charge {
        #[command(flatten)]
        customer: customer::Id,
        #[command(flatten)]
        charge: NewCharge,
    },
    /// Write every matching call to standard output as CSV
    Export {
        #[command(flatten)]
        filter: Filter,
        /// Start with a byte-order mark, without which Excel does not read the CSV as UTF-8
        #[arg(long)]
        excel: bool,
    },
    /// Sum up calls and credits, and the money earned, in the currency's smallest unit
    Summary(Summary),
    /// Say whether a call with an unknown outcome happened
    Resolve {
        /// The call's id, from `usage list --outcome unknown`
        #[arg(value_parser = parse_id)]
        id: String,
        #[command(flatten)]
        finding: Finding,
    },
}

#[derive(Args, Serialize)]
pub struct NewRefund {
    /// How many credits [default: all that the call was charged]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    credits: Option<u64>,
    /// Why it is refunded
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// The RFC 3339 time at which what is left of the refund expires
    #[arg(long, value_name = "TIME")]
    expires_at: Option<String>,
}

#[derive(Args)]
pub struct BulkRefund {
    #[command(flatten)]
    filter: Filter,
    /// Makes the command safe to repeat: the same reference finishes a run that was cut short. Customers see it
    #[arg(long, value_name = "TEXT", required_unless_present = "dry_run")]
    reference: Option<String>,
    /// Why the calls are refunded (--reason is a filter)
    #[arg(long, value_name = "TEXT")]
    refund_reason: Option<String>,
    /// Only count what would be refunded
    #[arg(long)]
    dry_run: bool,
}

#[derive(Args, Serialize)]
pub struct NewCharge {
    /// How many credits
    #[arg(allow_negative_numbers = true)]
    credits: u64,
    /// Makes the command safe to repeat: a reference is charged once
    #[arg(long, value_name = "TEXT")]
    reference: String,
    /// The route that reports count it under
    #[arg(long, value_name = "NAME")]
    route: Option<String>,
    /// What it is for, which the customer sees
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Finding {
    /// It took effect: charge it
    #[arg(long)]
    happened: bool,
    /// It did not: free its Idempotency-Key
    #[arg(long)]
    not_happened: bool,
}

#[derive(Args, Serialize)]
pub struct Search {
    #[command(flatten)]
    #[serde(flatten)]
    filter: Filter,
    #[command(flatten)]
    #[serde(flatten)]
    page: Page,
}

#[derive(Args, Serialize)]
pub struct Filter {
    /// Only this customer's calls
    #[arg(long, value_name = "ID")]
    customer: Option<String>,
    /// Only calls made with the key that has this id
    #[arg(long, value_name = "ID")]
    key: Option<String>,
    /// Only calls to this route
    #[arg(long, value_name = "NAME")]
    route: Option<String>,
    /// Only calls with this HTTP method
    #[arg(long)]
    method: Option<String>,
    /// Only this status or class, such as 404 or 5xx
    #[arg(long)]
    status: Option<String>,
    /// Only this outcome, such as `served` or `refused`
    #[arg(long)]
    outcome: Option<String>,
    /// Only calls with this Idempotency-Key
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// Only calls from this RFC 3339 time on, or from this date in the books' time zone
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// Only calls before this RFC 3339 time, or to the end of this date
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// Only calls that took at least this long
    #[arg(long, value_name = "N")]
    min_duration_ms: Option<u64>,
    /// Only calls with this reason, such as `insufficient_credits`
    #[arg(long)]
    reason: Option<String>,
    /// Only calls whose label has this value; repeat for several
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = parse_label)]
    #[serde(flatten, serialize_with = "as_parameters")]
    labels: Vec<(LabelName, String)>,
}

fn parse_label(text: &str) -> Result<(LabelName, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(_, value)| !value.is_empty()).ok_or("must be NAME=VALUE")?;
    Ok((name.parse()?, value.to_owned()))
}

fn as_parameters<S: Serializer>(labels: &[(LabelName, String)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(labels.iter().map(|(name, value)| (name.to_string(), value)))
}

#[derive(Args, Serialize)]
pub struct Summary {
    /// What each line stands for: day, route, customer, key or label.NAME
    #[arg(long, default_value = "day", value_parser = |text: &str| text.parse::<GroupBy>().map(|_| text.to_owned()))]
    group_by: String,
    /// Only this customer's calls
    #[arg(long, value_name = "ID")]
    customer: Option<String>,
    /// Only calls to this route
    #[arg(long, value_name = "NAME")]
    route: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    days: Days,
    #[command(flatten)]
    #[serde(flatten)]
    page: Page,
}

pub async fn run(admin: &Admin, command: Command) -> anyhow::Result<()> {
    match command {
        Command::List(search) => admin.list(&["usage"], &search, COLUMNS).await,
        Command::Show { id } => admin.show(&admin.api.get(&["usage", &id], &()).await?, COLUMNS),
        Command::Charge { customer, charge } => {
            admin.show(&admin.api.post(&["customers", &customer.id, "charges"], &charge).await?, COLUMNS)
        }
        Command::Export { filter, excel } => admin.export("usage.csv", &filter, excel).await,
        Command::RefundAll(refund) => refund_all(admin, refund).await,
        Command::Refund { id, refund } => {
            admin.show(&admin.api.post(&["usage", &id, "refund"], &refund).await?, credit::FIELDS)
        }
        Command::Summary(summary) => admin.list(&["usage", "summary"], &summary, SUMMARY_COLUMNS).await,
        Command::Resolve { id, finding } => {
            let resolution = json!({"happened": finding.happened});
            admin.show(&admin.api.post(&["usage", &id, "resolve"], &resolution).await?, COLUMNS)
        }
    }
}

async fn refund_all(admin: &Admin, refund: BulkRefund) -> anyhow::Result<()> {
    let BulkRefund { filter, reference, refund_reason, dry_run } = refund;
    let mut given = serde_json::to_value(&filter)?;
    if let Some(fields) = given.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    let request =
        json!({"filter": given, "reference": reference, "reason": refund_reason, "dry_run": dry_run});
    let totals = admin.api.patient()?.post(&["refunds"], &request).await?;
    admin.show(&totals, &["calls", "customers", "credits"])?;
    if totals["calls"] == 0 && filter.reason.is_some() {
        output::note(
            "--reason picks calls by their reason. The reason for the refund goes in --refund-reason.",
        );
    }
    if dry_run {
        output::note("This was a dry run: nothing was refunded.");
    }
    Ok(())
}
