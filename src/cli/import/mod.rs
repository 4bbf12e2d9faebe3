//! `paystile customer import`

mod cells;
mod sheet;

use std::path::PathBuf;

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use encoding_rs::Encoding;
use indicatif::ProgressBar;
use paystile_engine::Import;
use serde_json::Value;

use super::remote::Admin;
use crate::api::admin::import::LARGEST_IMPORT;
use crate::{input, output};

const OTHER_ENCODINGS: &str =
    "or name its encoding with --encoding (Korean Excel saves cp949, Western Excel windows-1252)";
const BROKE_OFF: &str =
    "the answer broke off; all rows or none were imported, and `customer list` shows which";
/// A ZIP archive (.xlsx, .ods, .numbers), and a compound file (.xls, or an .xlsx with a password).
const WORKBOOK_STARTS: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];

#[derive(Args)]
pub struct Options {
    /// Has the column name, and any of email, external_id, plan, invite_code, credits, key and key_sha256
    #[arg(value_name = "FILE.csv")]
    file: PathBuf,
    /// Check everything, and keep nothing
    #[arg(long)]
    dry_run: bool,
    /// The file's encoding, such as cp949 or windows-1252
    #[arg(long, value_name = "NAME", default_value = "utf-8", value_parser = parse_encoding)]
    encoding: &'static Encoding,
    #[command(flatten)]
    layout: sheet::Layout,
}

fn parse_encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    // encoding_rs knows only the WHATWG labels, which lack these Windows names.
    let label = match name.to_ascii_lowercase().as_str() {
        "cp932" => "shift_jis",
        "cp936" => "gbk",
        "cp949" => "euc-kr",
        "cp950" => "big5",
        _ => name,
    };
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("not an encoding, such as cp949 or windows-1252")
}

pub async fn run(admin: &Admin, options: Options) -> anyhow::Result<()> {
    let file = options.file.display();
    let bytes = input::read(&options.file, LARGEST_IMPORT).with_context(|| format!("cannot read {file}"))?;
    ensure!(
        !WORKBOOK_STARTS.iter().any(|start| bytes.starts_with(start)),
        "nothing was imported from {file}: it is a workbook or an archive; open it, and save the sheet as CSV \
         (in Excel, \"CSV UTF-8\")"
    );
    let customers = input::decode(&bytes, options.encoding)
        .map_err(|error| anyhow!("{error}, {OTHER_ENCODINGS}"))
        .and_then(|text| sheet::read(&text, &options.layout))
        .with_context(|| format!("nothing was imported from {file}"))?;
    let rows = customers.len() as u64;
    let body = serde_json::to_vec(&Import { customers, dry_run: options.dry_run })?;
    ensure!(body.len() <= LARGEST_IMPORT, "{file} is over {} MiB as JSON; split it", LARGEST_IMPORT >> 20);

    let bar = ProgressBar::new(rows);
    bar.tick();
    let answer = send(admin, body, &bar).await;
    bar.finish_and_clear();
    let answer = answer?;
    if let Some(detail) = answer["detail"].as_str() {
        let Some(errors) = answer["errors"].as_array() else { bail!("{detail}") };
        for error in errors {
            output::note(format!("line {}: {}", error["line"], output::cell(&error["detail"])));
        }
        bail!("nothing was imported from {file}: it has {}", output::count(&answer["error_count"], "error"));
    }
    admin.show(&answer, &["customers", "keys"])?;
    if options.dry_run {
        output::note("The file can be imported. Nothing was kept, as this was a dry run.");
    }
    Ok(())
}

/// Follows the progress, and returns the result or the problem that ends it.
async fn send(admin: &Admin, body: Vec<u8>, bar: &ProgressBar) -> anyhow::Result<Value> {
    let mut response = admin.api.post_for_lines(&["customers", "import"], body).await?;
    let mut unread = Vec::new();
    while let Some(chunk) = response.chunk().await.context(BROKE_OFF)? {
        unread.extend_from_slice(&chunk);
        while let Some(end) = memchr::memchr(b'\n', &unread) {
            let line: Value = serde_json::from_slice(unread.drain(..=end).as_slice()).context(BROKE_OFF)?;
            match line["written"].as_u64() {
                Some(rows) => bar.set_position(rows),
                None => return Ok(line),
            }
        }
    }
    Err(anyhow!(BROKE_OFF))
}
