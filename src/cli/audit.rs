//! `paystile audit`

use clap::Args;
use serde::Serialize;

use super::ConfigFile;
use super::remote::{Access, Page};

const COLUMNS: &[&str] = &["time", "actor.kind", "actor.name", "action", "customer_id", "details"];

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    access: Access,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Args, Serialize)]
struct Filter {
    /// Only the changes of the operator, user or key with this id or name
    #[arg(long)]
    actor: Option<String>,
    /// Only the changes to this customer
    #[arg(long, value_name = "ID")]
    customer: Option<String>,
    /// Only this action, such as grant.create
    #[arg(long)]
    action: Option<String>,
    /// The first day, or an RFC 3339 time
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// The last day, or the RFC 3339 time to stop before
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    page: Page,
}

pub(super) async fn run(options: Options, file: &ConfigFile) -> anyhow::Result<()> {
    options.access.connect(file)?.list(&["audit"], &options.filter, COLUMNS).await
}
