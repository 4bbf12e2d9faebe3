//! A first config file, from flags and perhaps an OpenAPI document.

use std::collections::{BTreeSet, HashSet};

use paystile_ledger::Credits;
use url::{Position, Url};

use super::openapi::{Api, Operation, left_out};
use crate::config::{check_name, derive_name};
use crate::routing::{Route, Routes};

const PLACEHOLDER_URL: &str = "http://127.0.0.1:3000";

/// Displays as the config file.
#[derive(Default)]
pub struct Draft {
    /// The upstreams' URLs, indexed by `Route::upstream`.
    pub upstreams: Vec<String>,
    /// Each with its summary, which may be empty.
    pub routes: Vec<(Route, String)>,
    pub warnings: Vec<String>,
}

impl Draft {
    pub fn flat_rate(upstream: Option<&Url>, price: Credits) -> Self {
        let url = upstream.map_or_else(|| PLACEHOLDER_URL.to_owned(), |url| without_base_path(url, ""));
        let summary =
            "Every path and method. A more specific route, such as \"/devices/{id}\", wins over it.";
        Self {
            upstreams: vec![url],
            routes: vec![(Route::new("all", "/{*rest}", price), summary.to_owned())],
            warnings: Vec::new(),
        }
    }

    pub fn of_api(api: Api, upstream: Option<&Url>, price: Credits) -> Self {
        let mut draft = Self { warnings: api.warnings, ..Self::default() };
        let mut taken = HashSet::new();
        // Reserve the names from `operationId` first, so that a generated name cannot take one.
        let names = api
            .operations
            .iter()
            .map(|operation| name_from_id(&operation.id).filter(|name| taken.insert(name.clone())));
        let names: Vec<_> = names.collect();
        let mut table = Routes::default();
        for (operation, name) in api.operations.iter().zip(names) {
            let path = format!("{}{}", operation.server.base_path, operation.path);
            let mut route = Route::new("", &path, operation.credits.unwrap_or(price));
            route.method = Some(operation.method.clone());
            route.name = name.unwrap_or_else(|| derive_name(&route, &mut taken)).into();
            match table.add(route.clone()) {
                Ok(()) => {
                    route.upstream = draft.upstream_of(operation, upstream);
                    draft.routes.push((route, operation.summary.clone()));
                }
                Err(error) => draft.warnings.push(left_out(&operation.label, error)),
            }
        }
        draft.warnings.extend(host_warning(&api.operations, upstream));
        draft
    }

    fn upstream_of(&mut self, operation: &Operation, given: Option<&Url>) -> usize {
        let url = match given {
            Some(url) => without_base_path(url, &operation.server.base_path),
            None => operation.server.origin.as_deref().unwrap_or(PLACEHOLDER_URL).to_owned(),
        };
        self.upstreams.iter().position(|known| *known == url).unwrap_or_else(|| {
            self.upstreams.push(url);
            self.upstreams.len() - 1
        })
    }
}

fn host_warning(operations: &[Operation], given: Option<&Url>) -> Option<String> {
    let origins = operations.iter().map(|operation| operation.server.origin.as_deref());
    if given.is_some() {
        let hosts: BTreeSet<_> = origins.flatten().collect();
        (hosts.len() > 1)
            .then(|| format!("the document names {} hosts, and --upstream replaces all", hosts.len()))
    } else {
        origins.clone().any(|origin| origin.is_none()).then(|| {
            format!("{PLACEHOLDER_URL} stands in where the document names no HTTP host; change it, or give --upstream")
        })
    }
}

/// Routes already start with the base path, so remove any part of it from the end of the URL.
fn without_base_path(url: &Url, base_path: &str) -> String {
    let path = url.path().trim_end_matches('/');
    let starts_base = |tail: &str| {
        base_path.strip_prefix(tail).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let overlap = path.match_indices('/').map(|(at, _)| at).find(|&at| starts_base(&path[at..]));
    format!("{}{}", &url[..Position::BeforePath], &path[..overlap.unwrap_or(path.len())])
}

fn name_from_id(id: &str) -> Option<String> {
    check_name(id).ok().or_else(|| {
        let words = id.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
        check_name(&Vec::from_iter(words).join("-")).ok()
    })
}
