//! Looks for one selector in each part of a request, and compares what the parts say.

use compact_str::CompactString;
use http::HeaderMap;
use http::header::CONNECTION;
use paystile_ledger::{Doubt, Pointer, Selector, Text, Value};

use super::body;
use super::parameters::{self, Parameter, Sighting};
use crate::header_list;
use crate::inspection::json::Document;
use crate::inspection::names;
use crate::inspection::tree::{NodeId, Tree};

#[derive(Debug)]
pub struct Lookup {
    pub nodes: Vec<NodeId>,
    /// Nodes of other selectors, whose keys some parser takes for one of its own.
    lookalikes: Vec<NodeId>,
    /// The names that it has as a parameter, each with its folded form.
    names: Vec<(String, CompactString)>,
    /// False if it is so deep in a document that no parameter has its value.
    is_top_level: bool,
}

impl Lookup {
    pub fn new(selector: &Selector, tree: &mut Tree) -> Self {
        let pointers = match selector {
            Selector::Json(pointers) => pointers.clone(),
            Selector::Query(name) | Selector::Form(name) => vec![Pointer::to_member(name)],
            Selector::Header(_) => Vec::new(),
        };
        let paths = Vec::from_iter(pointers.iter().map(|pointer| Vec::from_iter(pointer.keys())));
        let mut names = Vec::from_iter(
            paths.iter().flat_map(|keys| [keys.first().cloned(), Some(keys.join("."))]).flatten(),
        );
        names.dedup();
        Self {
            nodes: pointers.iter().map(|pointer| tree.add(pointer)).collect(),
            lookalikes: Vec::new(),
            names: names.into_iter().map(|name| (name.clone(), names::fold(&name))).collect(),
            is_top_level: paths.iter().all(|keys| keys.len() == 1),
        }
    }

    pub fn find_lookalikes(&mut self, tree: &Tree) {
        let own = Vec::from_iter(self.nodes.iter().flat_map(|&node| tree.lineage(node)));
        self.lookalikes =
            own.iter().flat_map(|&node| tree.lookalikes(node)).filter(|other| !own.contains(other)).collect();
    }

    pub fn in_json(&self, json: &Result<Document, Doubt>, tree: &Tree) -> Sighting {
        let sighting = |&node| match json {
            Ok(document) => Sighting {
                value: document
                    .at(node)
                    .map(|found| found.value.clone())
                    .filter(|value| *value != Value::Null),
                doubt: document.doubt(tree, node).or_else(|| {
                    self.lookalikes
                        .iter()
                        .any(|&other| document.at(other).is_some())
                        .then_some(Doubt::SimilarName)
                }),
            },
            Err(doubt) => Sighting { value: None, doubt: Some(*doubt) },
        };
        self.nodes.iter().map(sighting).reduce(of_alternatives).unwrap_or_default()
    }

    pub fn among(&self, parameters: &Result<Vec<Parameter<'_>>, Doubt>) -> Sighting {
        let sightings = self.names.iter().map(|(name, folded)| parameters::find(parameters, name, folded));
        sightings.reduce(of_alternatives).unwrap_or_default()
    }

    /// Adds what another place says of the same name.
    pub fn reconcile(&self, own: Sighting, other: Sighting) -> Sighting {
        let doubt = match (&own, &other) {
            (_, Sighting { value: None, doubt: None }) => return own,
            (Sighting { doubt: Some(doubt), .. }, _) if *doubt != Doubt::Misplaced => return own,
            (_, Sighting { doubt: Some(doubt), .. }) => *doubt,
            _ if !self.is_top_level => Doubt::Contradicted,
            (Sighting { value: None, .. }, _) => return Sighting { doubt: Some(Doubt::Misplaced), ..other },
            _ if agree(&own, &other) => return own,
            _ => Doubt::Contradicted,
        };
        Sighting { doubt: Some(doubt), ..own }
    }
}

/// Servers differ on which of two alternatives they prefer.
fn of_alternatives(first: Sighting, second: Sighting) -> Sighting {
    let differ = first.value.is_some() && second.value.is_some() && !agree(&first, &second);
    let doubt = first.doubt.or(second.doubt).or(differ.then_some(Doubt::Contradicted));
    Sighting { value: first.value.or(second.value), doubt }
}

fn agree(first: &Sighting, second: &Sighting) -> bool {
    fn text(sighting: &Sighting) -> Option<&str> {
        sighting
            .value
            .as_ref()
            .filter(|value| !matches!(value, Value::Text(Text { is_cut: true, .. })))?
            .as_text()
    }
    text(first).is_some() && text(first) == text(second)
}

pub fn header(headers: &HeaderMap, name: &str) -> Sighting {
    let mut named = headers.iter().filter(|(sent, _)| body::is_same_header(sent.as_str(), name));
    let Some((sent, value)) = named.next() else { return Sighting::default() };
    // A header that `Connection` names does not reach the upstream.
    let mut unforwarded = header_list::items(headers, CONNECTION);
    let doubt = if named.next().is_some() {
        Some(Doubt::Repeated)
    } else if sent != name {
        Some(Doubt::SimilarName)
    } else {
        unforwarded.any(|listed| listed.eq_ignore_ascii_case(name.as_bytes())).then_some(Doubt::Spelling)
    };
    Sighting { value: Some(Value::Text(Text::whole(value.as_bytes()))), doubt }
}
