//! `paystile statement`

use clap::Args;
use serde::Serialize;

use super::ConfigFile;
use super::remote::{Access, Days, Page};
use crate::api::admin::statements::COLUMNS;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    filter: Filter,
    /// Write every customer's line as CSV
    #[arg(long, conflicts_with_all = ["json", "limit", "cursor"])]
    csv: bool,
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
    #[command(flatten)]
    #[serde(flatten)]
    page: Page,
}

pub(super) async fn run(options: Options, file: &ConfigFile) -> anyhow::Result<()> {
    let admin = options.access.connect(file)?;
    if options.csv {
        admin.export("statements.csv", &options.filter).await
    } else {
        admin.list(&["statements"], &options.filter, COLUMNS).await
    }
}
