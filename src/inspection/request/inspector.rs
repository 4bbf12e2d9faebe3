//! Looks for each selector in its own place, and for its name in the other places that frameworks merge with it.

use std::ops::Range;
use std::sync::Arc;

use http::{HeaderMap, Uri};
use paystile_ledger::{Doubt, Field, Pointer, RequestFacts, Selector};

use super::body::{self, Body};
use super::form;
use super::lookup::{Lookup, header};
use super::parameters::Sighting;
use crate::inspection::json::Document;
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
        let reads_form = needs.priced.iter().any(|selector| matches!(selector, Selector::Form(_)));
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
        let mut prompt = Vec::from_iter(needs.prompt.iter().map(|pointer| tree.add_text(pointer)));
        prompt.sort_unstable();
        prompt.dedup();
        let reads_body =
            selectors.iter().any(|selector| matches!(selector, Selector::Json(_) | Selector::Form(_)));
        let mut lookups = Vec::from_iter(selectors.iter().map(|selector| Lookup::new(selector, &mut tree)));
        lookups.iter_mut().for_each(|lookup| lookup.find_lookalikes(&tree));
        Some(Arc::new(Self {
            lookups,
            selectors: selectors.into(),
            tree: Arc::new(tree),
            reads_body: reads_body || !prompt.is_empty(),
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
            // No framework takes parameters from the items of a list.
            let merged_json = || Some(in_json()).filter(|seen| seen.doubt != Some(Doubt::WrongContainer));
            let (own, others) = match selector {
                Selector::Header(name) => (header(headers, name), Default::default()),
                Selector::Json(_) => (in_json(), [lookup.among(&query), lookup.among(&body.form)]),
                Selector::Query(_) if !body::may_have_parameters(headers) => {
                    (lookup.among(&query), Default::default())
                }
                Selector::Query(_) => {
                    (lookup.among(&query), [merged_json().unwrap_or_default(), lookup.among(&body.form)])
                }
                Selector::Form(_) => (lookup.among(&body.form), [in_json(), lookup.among(&query)]),
            };
            let Sighting { value, doubt } =
                others.into_iter().fold(own, |own, other| lookup.reconcile(own, other));
            Field::new(value, doubt)
        });
        let document = body.json.as_ref().ok();
        let span = |lookup: &Lookup| Some(document?.at(*lookup.nodes.first()?)?.span.clone());
        // If the prompt is in doubt, the whole body counts as the prompt.
        let prompt_length = |document: &Document| match self
            .prompt
            .iter()
            .any(|&at| document.doubt(&self.tree, at).is_some())
        {
            true => length,
            false => {
                self.prompt.iter().filter_map(|&node| document.at(node)).map(|found| found.text_length).sum()
            }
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
