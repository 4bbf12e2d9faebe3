//! `paystile init`

mod document;
mod draft;
mod openapi;
mod recipe;
mod references;
mod render;
mod server;

use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use draft::Draft;
use paystile_ledger::Credits;

use crate::config::{Upstream, parse_base_url};
use crate::output;

#[derive(Args)]
pub struct Options {
    /// Make a route of each operation in this OpenAPI or Swagger document (JSON or YAML)
    #[arg(long, value_name = "FILE")]
    openapi: Option<PathBuf>,
    /// Print a working config for this kind of API
    #[arg(long, conflicts_with_all = ["openapi", "price"])]
    recipe: Option<recipe::Recipe>,
    /// The API to sell [default: the document's server, or http://127.0.0.1:3000]
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// What a call costs, unless its operation has x-credits
    #[arg(long, value_name = "N", default_value_t = 1, allow_negative_numbers = true)]
    price: u64,
}

pub fn run(options: Options) -> anyhow::Result<()> {
    let price = Credits::new(options.price).context("--price")?;
    let upstream = options.upstream.map(|url| Upstream::new("api", &url).and_then(|_| parse_base_url(&url)));
    let upstream = upstream.transpose().map_err(|error| anyhow!("--upstream: {error}"))?;
    if let Some(recipe) = options.recipe {
        return output::write(recipe.config(upstream.as_ref()).as_bytes()).map(drop);
    }
    let draft = match &options.openapi {
        Some(file) => {
            let api = openapi::read_api(file).with_context(|| format!("cannot read {}", file.display()))?;
            Draft::of_api(api, upstream.as_ref(), price)
        }
        None => Draft::flat_rate(upstream.as_ref(), price),
    };
    for warning in &draft.warnings {
        output::note(format!("warning: {warning}"));
    }
    ensure!(!draft.routes.is_empty(), "the document has no operation that can be a route");
    output::write(draft.to_string().as_bytes()).map(drop)
}
