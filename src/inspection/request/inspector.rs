//! Looks for each selector in its own place, and for its name in the other places that frameworks merge with it.

use std::ops::Range;
use std::sync::Arc;

use compact_str::CompactString;
use http::header::CONNECTION;
use http::{HeaderMap, Uri};
use paystile_ledger::{Doubt, Field, Pointer, RequestFacts, Selector, Text, Value};

use super::body::{self, Body};
use super::form;
use super::parameters::{self, Parameter, Sighting};
use crate::inspection::json::Document;
use crate::inspection::names;
use crate::inspection::tree::{NodeId, Tree};

/// What the routes of one method and path want to know of a request.
#[derive(Default)]
pub struct Needs {
    /// The selectors that a route or a price depends on.
    pub priced: Vec<Selector>,
    /// Selectors whose value is only kept.
    pub noted: Vec<Selector>,
    /// Where the text of a model's prompt is.
    pub prompt: Vec<Pointer>,
    pub body_length: bool,
}

#[derive(Debug)]
pub struct RequestInspector {
    selectors: Arc<[Selector]>,
    /// One for each selector.
    lookups: Vec<Lookup>,
    tree: Arc<Tree>,
    prompt: Vec<NodeId>,
    reads_body: bool,
    reads_form: bool,
    is_priced_by_query: bool,
    needs_body_length: bool,
}

#[derive(Debug)]
struct Lookup {
    nodes: Vec<NodeId>,
    /// The names that it has as a parameter, each with its folded form.
    names: Vec<(String, CompactString)>,
    /// False if it is so deep in a document that no parameter has its value.
    is_top_level: bool,
}

pub struct Inspected {
    pub facts: RequestFacts,
    spans: Vec<Option<Range<usize>>>,
}

impl Inspected {
    /// Where in the body a `json` selector's value is.
    pub fn span(&self, selector: &Selector) -> Option<Range<usize>> {
        self.spans.get(self.facts.selectors.iter().position(|own| own == selector)?)?.clone()
    }
}

impl RequestInspector {
    /// `None` if nothing is needed.
    pub fn new(needs: Needs) -> Option<Arc<Self>> {
        let is_priced_by_query = needs.priced.iter().any(|selector| matches!(selector, Selector::Query(_)));
        let mut selectors = Vec::new();
        for selector in needs.priced.into_iter().chain(needs.noted) {
            if !selectors.contains(&selector) {
                selectors.push(selector);
            }
        }
        if selectors.is_empty() && needs.prompt.is_empty() && !needs.body_length {
            return None;
        }
        let mut tree = Tree::default();
        let mut prompt = Vec::from_iter(needs.prompt.iter().map(|pointer| tree.add(pointer)));
        prompt.sort_unstable();
        prompt.dedup();
        let reads_form = selectors.iter().any(|selector| matches!(selector, Selector::Form(_)));
        let reads_json = selectors.iter().any(|selector| matches!(selector, Selector::Json(_)));
        Some(Arc::new(Self {
            lookups: selectors.iter().map(|selector| Lookup::new(selector, &mut tree)).collect(),
            selectors: selectors.into(),
            tree: Arc::new(tree),
            reads_body: reads_form || reads_json || !prompt.is_empty(),
            prompt,
            reads_form,
            is_priced_by_query,
            needs_body_length: needs.body_length,
        }))
    }

    /// Whether the body must be read before the call. `length` is what the request declares.
    pub fn needs_body(&self, headers: &HeaderMap, length: Option<u64>) -> bool {
        length != Some(0) && (self.parses_body(headers) || self.needs_body_length && length.is_none())
    }

    fn parses_body(&self, headers: &HeaderMap) -> bool {
        self.reads_body || self.is_priced_by_query && body::may_have_parameters(headers)
    }

    /// `bytes` is empty if the body was not needed. `length` is that of the body all the same.
    pub fn inspect(&self, uri: &Uri, headers: &HeaderMap, bytes: &[u8], length: u64) -> Inspected {
        let query = uri.query().map_or(Ok(Vec::new()), |query| form::parse(query.as_bytes()));
        let body = if bytes.is_empty() || !self.parses_body(headers) {
            Body::empty()
        } else {
            Body::read(headers, bytes, &self.tree, self.reads_form)
        };
        let fields = self.selectors.iter().zip(&self.lookups).map(|(selector, lookup)| {
            let in_json = || lookup.in_json(&body.json, &self.tree);
            let (own, others) = match selector {
                Selector::Header(name) => (header(headers, name), Default::default()),
                Selector::Json(_) => (in_json(), [lookup.among(&query), lookup.among(&body.form)]),
                Selector::Query(_) => (lookup.among(&query), [in_json(), lookup.among(&body.form)]),
                Selector::Form(_) => (lookup.among(&body.form), [in_json(), lookup.among(&query)]),
            };
            let Sighting { value, doubt } =
                others.into_iter().fold(own, |own, other| lookup.reconcile(own, other));
            Field::new(value, doubt)
        });
        let document = body.json.as_ref().ok();
        let span = |lookup: &Lookup| Some(document?.at(*lookup.nodes.first()?)?.span.clone());
        let prompt_length = |document: &Document| {
            self.prompt.iter().filter_map(|&node| document.at(node)).map(|found| found.text_length).sum()
        };
        let facts = RequestFacts {
            selectors: Arc::clone(&self.selectors),
            fields: fields.collect(),
            body_length: (!self.needs_body_length || !body::is_compressed(headers)).then_some(length),
            prompt_length: document.map_or(length, prompt_length),
        };
        Inspected { facts, spans: self.lookups.iter().map(span).collect() }
    }
}

impl Lookup {
    fn new(selector: &Selector, tree: &mut Tree) -> Self {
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
            names: names.into_iter().map(|name| (name.clone(), names::fold(&name))).collect(),
            is_top_level: paths.iter().all(|keys| keys.len() == 1),
        }
    }

    fn in_json(&self, json: &Result<Document, Doubt>, tree: &Tree) -> Sighting {
        let sighting = |&node| match json {
            Ok(document) => Sighting {
                value: document
                    .at(node)
                    .map(|found| found.value.clone())
                    .filter(|value| *value != Value::Null),
                doubt: document.doubt(tree, node),
            },
            Err(doubt) => Sighting { value: None, doubt: Some(*doubt) },
        };
        self.nodes.iter().map(sighting).reduce(of_alternatives).unwrap_or_default()
    }

    fn among(&self, parameters: &Result<Vec<Parameter<'_>>, Doubt>) -> Sighting {
        let sightings = self.names.iter().map(|(name, folded)| parameters::find(parameters, name, folded));
        sightings.reduce(of_alternatives).unwrap_or_default()
    }

    /// Adds what another place says of the same name.
    fn reconcile(&self, own: Sighting, other: Sighting) -> Sighting {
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

fn header(headers: &HeaderMap, name: &str) -> Sighting {
    let mut named = headers.iter().filter(|(sent, _)| body::is_same_header(sent.as_str(), name));
    let Some((sent, value)) = named.next() else { return Sighting::default() };
    // A header that `Connection` names does not reach the upstream.
    let mut unforwarded =
        headers.get_all(CONNECTION).iter().flat_map(|list| list.as_bytes().split(|&byte| byte == b','));
    let doubt = if named.next().is_some() {
        Some(Doubt::Repeated)
    } else if sent != name {
        Some(Doubt::SimilarName)
    } else {
        unforwarded
            .any(|listed| listed.trim_ascii().eq_ignore_ascii_case(name.as_bytes()))
            .then_some(Doubt::Spelling)
    };
    Sighting { value: Some(Value::Text(Text::whole(value.as_bytes()))), doubt }
}
