//! The text of a draft. All that comes from outside passes through `string` or `comment`.

use std::fmt::{self, Display, Formatter};

use super::draft::Draft;
use crate::output::printable;

const MAX_SUMMARY_CHARACTERS: usize = 108;

const HEAD: &str = r#"# Validate this file with `paystile check`, and run it with `paystile serve`.

[server]
listen = "127.0.0.1:8080"        # for customers; "0.0.0.0:8080" lets other machines in
admin_listen = "127.0.0.1:8081"  # for you; keep it private
database = "sqlite:paystile.db"  # or "postgres://…", for several nodes
"#;

const UPSTREAM_HINTS: &str = r#"# headers = { Authorization = "Bearer ${API_TOKEN}" }  # added to every call; ${…} reads the environment
# timeout = { connect = "2s", call = "30s" }
"#;

const ROUTES_HEAD: &str = "\
# Only a call that matches a route is forwarded. Prices are whole credits, and a 5xx is never charged.
# `price = 0` is free with a key; `public = true` in its place needs no key.
";

impl Display for Draft {
    fn fmt(&self, file: &mut Formatter<'_>) -> fmt::Result {
        writeln!(file, "{HEAD}")?;
        for (index, url) in self.upstreams.iter().enumerate() {
            let hints = if index == 0 { UPSTREAM_HINTS } else { "" };
            writeln!(file, "[upstreams.{}]\nurl = {}\n{hints}", upstream_name(index), string(url))?;
        }
        file.write_str(ROUTES_HEAD)?;
        for warning in &self.warnings {
            writeln!(file, "# Warning: {}", comment(warning))?;
        }
        for (route, summary) in &self.routes {
            writeln!(file)?;
            if !summary.is_empty() {
                writeln!(file, "# {}", comment(&shortened(summary)))?;
            }
            writeln!(file, "[[routes]]\nname = {}", string(&route.name))?;
            if let Some(method) = &route.method {
                writeln!(file, "method = {}", string(method.as_str()))?;
            }
            writeln!(file, "path = {}", string(&route.path))?;
            if self.upstreams.len() > 1 {
                writeln!(file, "upstream = {}", string(&upstream_name(route.upstream)))?;
            }
            writeln!(file, "price = {}", route.price.fixed)?;
        }
        Ok(())
    }
}

fn upstream_name(index: usize) -> String {
    if index == 0 { "api".to_owned() } else { format!("api-{}", index + 1) }
}

/// A TOML string in which `${` reads nothing from the environment.
fn string(text: &str) -> toml::Value {
    text.replace("${", "$${").into()
}

/// One line, with nothing that would end a comment or drive a terminal.
fn comment(text: &str) -> String {
    printable(&Vec::from_iter(text.split_whitespace()).join(" "))
}

fn shortened(summary: &str) -> String {
    match summary.char_indices().nth(MAX_SUMMARY_CHARACTERS) {
        Some((end, _)) => format!("{}…", &summary[..end]),
        None => summary.to_owned(),
    }
}
