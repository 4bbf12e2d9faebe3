//! The operations of an OpenAPI 3 or Swagger 2 document.

use std::fmt::Display;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, ensure};
use http::Method;
use paystile_ledger::Credits;
use serde_json::{Map, Value};

use super::references::{File, References};
use super::server::ServerUrl;
use crate::config::parse_method;

/// The keys of a path item that are neither operations nor extensions.
const PATH_ITEM_KEYS: &[&str] = &["$ref", "summary", "description", "servers", "parameters"];

#[derive(Default)]
pub struct Api {
    pub operations: Vec<Operation>,
    /// What could not be read in full, each by name and with the reason.
    pub warnings: Vec<String>,
}

pub struct Operation {
    /// Names the operation in warnings.
    pub label: String,
    /// Empty if it has none.
    pub id: String,
    pub summary: String,
    pub method: Method,
    pub path: String,
    pub server: ServerUrl,
    pub credits: Option<Credits>,
}

pub fn left_out(label: &str, reason: impl Display) -> String {
    format!("no route for {label}: {reason}")
}

pub fn read_api(file: &Path) -> anyhow::Result<Api> {
    let file = Rc::new(File { path: file.to_owned(), contents: super::document::read(file)? });
    let document = &file.contents;
    let version = document.get("openapi").or(document.get("swagger"));
    let version =
        text(version.context("it has no `openapi` or `swagger` key, so it is not an OpenAPI document")?);
    ensure!(
        matches!(version.split('.').next(), Some("2" | "3")),
        "version {version} is not supported; use OpenAPI 3 or Swagger 2"
    );
    let mut api = Api::default();
    let mut references = References::default();
    let paths = document["paths"].as_object().context("it has no `paths`")?;
    for (path, item) in paths.iter().filter(|(path, _)| !is_extension(path)) {
        match references.resolve(&file, item) {
            Ok(item) => api.add_path(document, path, &Value::Object(item)),
            Err(reason) => api.warnings.push(left_out(path, reason)),
        }
    }
    for path in document["x-ms-paths"].as_object().into_iter().flat_map(Map::keys) {
        let reason = "`x-ms-paths` is not read; write the route yourself, with `when` for its query";
        api.warnings.push(left_out(path, reason));
    }
    Ok(api)
}

impl Api {
    fn add_path(&mut self, document: &Value, path: &str, item: &Value) {
        let entries = item.as_object().into_iter().flatten();
        for (method, operation) in
            entries.filter(|(key, _)| !is_extension(key) && !PATH_ITEM_KEYS.contains(&key.as_str()))
        {
            let id = text(&operation["operationId"]);
            let known_as = if id.is_empty() { String::new() } else { format!(" ({id})") };
            let label = format!("{} {path}{known_as}", method.to_uppercase());
            match read_operation(&label, method, path, [operation, item, document]) {
                Ok(operation) => {
                    if operation.path.contains("{+") || operation.path.contains("+}") {
                        self.warnings.push(format!(
                            "the route for {label} takes one segment for a parameter with `+`, as only the whole \
                             end of a path can take more; write out the segments that it stands for"
                        ));
                    }
                    self.operations.push(operation);
                }
                Err(reason) => self.warnings.push(left_out(&label, reason)),
            }
        }
    }
}

/// `levels` are the operation, its path item and the document; the nearest to have a setting wins.
fn read_operation(label: &str, method: &str, path: &str, levels: [&Value; 3]) -> anyhow::Result<Operation> {
    let [operation, _, document] = levels;
    let method = parse_method(method).ok().context("this is not a method that a route can have")?;
    ensure!(path.starts_with('/'), "a path starts with `/`");
    ensure!(operation.get("$ref").is_none(), "a `$ref` can stand for a path item, but not for an operation");
    let server = match levels.iter().find_map(|level| level["servers"].get(0)) {
        Some(server) => ServerUrl::of_openapi(server).map_err(anyhow::Error::msg)?,
        None => ServerUrl::of_swagger(document),
    };
    let mut entries = levels.iter().filter_map(|level| level.as_object()).flatten();
    let price = entries.find(|(key, _)| key.eq_ignore_ascii_case("x-credits"));
    Ok(Operation {
        label: label.to_owned(),
        id: text(&operation["operationId"]),
        summary: text(&operation["summary"]),
        method,
        path: with_catch_all(path),
        server,
        credits: price.map(|(_, value)| credits(value)).transpose()?,
    })
}

/// Takes `5`, `5.0` and `"5"`.
fn credits(value: &Value) -> anyhow::Result<Credits> {
    let written = text(value);
    let digits = written.strip_suffix(".0").unwrap_or(&written);
    let credits = digits.parse().ok().and_then(|number| Credits::new(number).ok());
    credits.with_context(|| format!("`x-credits` is {value}, not a whole number from 0 to {}", Credits::MAX))
}

/// A parameter that may hold slashes is `{+name}` in a URI template, and `{name+}` to Amazon API Gateway.
fn with_catch_all(path: &str) -> String {
    let catch_all = path.rsplit_once("/{").and_then(|(head, last)| {
        let inner = last.strip_suffix('}').filter(|inner| !inner.contains(['{', '}', '/']))?;
        let name = inner.strip_prefix('+').or(inner.strip_suffix('+'))?;
        Some(format!("{head}/{{*{name}}}"))
    });
    catch_all.unwrap_or_else(|| path.to_owned())
}

fn is_extension(key: &str) -> bool {
    key.starts_with("x-") || key.starts_with("X-")
}

/// YAML reads an unquoted `2.0` or `404` as a number.
fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.trim().to_owned(),
        other => other.to_string(),
    }
}
