//! What the commands that go through the admin API share.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, anyhow, ensure};
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::Value;
use url::Url;

use super::ConfigFile;
use super::client::AdminClient;
use crate::config::{Server, parse_base_url, token_file};
use crate::{output, token};

#[derive(Args)]
pub struct Remote<C: Subcommand> {
    #[command(flatten)]
    access: Access,
    #[command(subcommand)]
    pub command: C,
}

#[derive(Args)]
pub struct Access {
    /// The admin API, in place of server.admin_listen
    #[arg(long, global = true, display_order = 100, value_name = "URL", env = "PAYSTILE_ADMIN_URL")]
    admin_url: Option<String>,
    /// Print the admin API's answer as JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

#[derive(Args, Serialize)]
pub struct Page {
    /// How many to show, at most 1000 [default: 50]
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
    /// Go on from where an earlier page ended
    #[arg(long, allow_hyphen_values = true)]
    cursor: Option<String>,
}

#[derive(Args, Serialize)]
pub struct Days {
    /// The first day in the books' time zone, such as 2030-01-01
    #[arg(long, value_name = "DAY")]
    pub from: Option<String>,
    /// The last day
    #[arg(long, value_name = "DAY")]
    pub to: Option<String>,
}

#[derive(Serialize)]
struct ExportQuery<Filter> {
    #[serde(flatten)]
    filter: Filter,
    excel: Option<bool>,
}

/// The admin API, and the way to show its answers.
pub struct Admin {
    pub api: AdminClient,
    pub json: bool,
}

impl<C: Subcommand> Remote<C> {
    pub(super) fn connect(&self, file: &ConfigFile) -> anyhow::Result<Admin> {
        self.access.connect(file)
    }
}

impl Access {
    pub(super) fn connect(&self, file: &ConfigFile) -> anyhow::Result<Admin> {
        let url = admin_url(self.admin_url.as_deref(), file)?;
        let api = AdminClient::new(url, token::find(&token_file(file.path()))?)?;
        Ok(Admin { api, json: self.json })
    }
}

impl Admin {
    /// Prints one object, with `first_fields` at the top.
    pub fn show(&self, object: &Value, first_fields: &[&str]) -> anyhow::Result<()> {
        if self.json { output::print(format!("{object:#}")) } else { output::record(object, first_fields) }
    }

    /// Prints `rows`, or with `--json` the answer that they were made from.
    pub fn table(
        &self,
        answer: &Value,
        columns: &[&str],
        rows: impl Iterator<Item = Vec<String>>,
    ) -> anyhow::Result<()> {
        if self.json { output::print(format!("{answer:#}")) } else { output::table(columns, rows) }
    }

    /// Fetches and prints one page of a list. The column `a.b` reaches into an object.
    pub async fn list(&self, path: &[&str], query: &impl Serialize, columns: &[&str]) -> anyhow::Result<()> {
        self.page(&self.api.get(path, query).await?, columns)
    }

    pub fn page(&self, page: &Value, columns: &[&str]) -> anyhow::Result<()> {
        if self.json {
            return output::print(format!("{page:#}"));
        }
        let items = page["items"].as_array().into_iter().flatten();
        let cell = |item, column: &str| {
            output::cell(column.split('.').fold(item, |value: &Value, field| &value[field]))
        };
        let rows = items.map(|item| columns.iter().map(|column| cell(item, column)).collect());
        let header: Vec<_> = columns.iter().map(|column| column.trim_start_matches("granted.")).collect();
        output::table(&header, rows)?;
        if let Some(cursor) = page["next_cursor"].as_str() {
            output::note(format!("There are more: add --cursor {cursor}"));
        }
        Ok(())
    }

    /// Copies a download to standard output.
    pub async fn export(&self, file: &str, filter: &impl Serialize, excel: bool) -> anyhow::Result<()> {
        let query = ExportQuery { filter, excel: excel.then_some(true) };
        let mut download = self.api.download(&[file], &query).await?;
        while let Some(chunk) = download.chunk().await.context("the export broke off and is incomplete")? {
            if output::write(&chunk)?.is_break() {
                break;
            }
        }
        Ok(())
    }
}

/// An id goes into a URL, where an empty or dot segment would name another resource.
pub fn parse_id(text: &str) -> Result<String, &'static str> {
    let id = text.trim();
    if matches!(id, "" | "." | "..") { Err("not an id") } else { Ok(id.to_owned()) }
}

pub(super) fn admin_url(flag: Option<&str>, file: &ConfigFile) -> anyhow::Result<Url> {
    match flag {
        Some(url) => parse_base_url(url).map_err(|error| anyhow!("--admin-url: {error}")),
        None => Ok(format!("http://{}", admin_address(file)?).parse()?),
    }
}

fn admin_address(file: &ConfigFile) -> anyhow::Result<SocketAddr> {
    let address = file.setting(Server::load_admin_listen)?;
    let mut address = address.unwrap_or_else(|| Server::defaults(file.path()).admin_listen);
    ensure!(address.port() != 0, "server.admin_listen has port 0; give the real address with --admin-url");
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    Ok(address)
}
