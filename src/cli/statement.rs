//! `paystile statement`

use anyhow::{Context, anyhow};
use clap::Args;
use paystile_ledger::Day;
use serde::Serialize;
use serde_json::json;

use super::ConfigFile;
use super::remote::{Access, Admin, Days, Page};
use crate::api::admin::statements::COLUMNS;

#[derive(Args)]
#[command(after_help = "The money columns are in the smallest unit of the books' currency, such as cents.")]
pub struct Options {
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    page: Page,
    /// The whole of last month, in the books' time zone
    #[arg(long, conflicts_with_all = ["from", "to"])]
    last_month: bool,
    /// Write every customer's line as CSV
    #[arg(long, conflicts_with_all = ["json", "limit", "cursor"])]
    csv: bool,
    /// Like --csv, with a byte-order mark, without which Excel does not read it as UTF-8
    #[arg(long, conflicts_with_all = ["json", "limit", "cursor"])]
    excel: bool,
    #[command(flatten)]
    access: Access,
}

#[derive(Args, Serialize)]
struct Filter {
    /// Only this customer
    #[arg(long, value_name = "ID")]
    customer: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    days: Days,
}

#[derive(Serialize)]
struct Query<'a> {
    #[serde(flatten)]
    filter: &'a Filter,
    #[serde(flatten)]
    page: &'a Page,
}

pub(super) async fn run(options: Options, file: &ConfigFile) -> anyhow::Result<()> {
    let admin = options.access.connect(file)?;
    let mut filter = options.filter;
    if options.last_month {
        filter.days = last_month(&admin).await?;
    }
    if options.csv || options.excel {
        return admin.export("statements.csv", &filter, options.excel).await;
    }
    let mut page = admin.api.get(&["statements"], &Query { filter: &filter, page: &options.page }).await?;
    if let Some(lines) = page.get_mut("items").and_then(|items| items.as_array_mut())
        && !admin.json
        && filter.customer.is_none()
    {
        let mut total = admin.api.get(&["statements", "total"], &filter).await?;
        total.as_object_mut().context("the total is no object")?.insert("customer_id".into(), json!("total"));
        lines.push(total);
    }
    admin.page(&page, COLUMNS)
}

/// Only the gateway knows the books' date. The total of no customer is cheap, and starts on the first of this month.
async fn last_month(admin: &Admin) -> anyhow::Result<Days> {
    let total = admin.api.get(&["statements", "total"], &[("customer", "none")]).await?;
    let first: Day = total["from"]
        .as_str()
        .unwrap_or_default()
        .parse()
        .map_err(|why| anyhow!("the total's `from` {why}"))?;
    let last = first.previous();
    Ok(Days { from: Some(last.first_of_month().to_string()), to: Some(last.to_string()) })
}
