//! Where in a response a route's selectors point. It is made once for each route.

use std::sync::Arc;

use http::header::ACCEPT_ENCODING;
use http::{HeaderName, HeaderValue, Uri, request};
use paystile_ledger::{Condition, Format, Measure, Pointer, Price, Selector, Side};

use crate::inspection::tree::{NodeId, Tree};

#[derive(Debug)]
pub struct ResponseInspector {
    pub(super) tree: Arc<Tree>,
    pub(super) format: Option<Format>,
    /// In the order of a measurement's figures.
    pub(super) figures: Vec<(Place, Measure)>,
    pub(super) free_if: Vec<(Place, Condition)>,
    /// For an array that is read as a stream, where an item has its error.
    pub(super) error: Option<NodeId>,
    /// For an estimate, where events have their text, and what marks the last one.
    pub(super) produced: Vec<NodeId>,
    pub(super) last_event: Option<(Place, Condition)>,
    /// Whether a unit counts the bytes or the seconds.
    pub(super) measures_extent: bool,
    has_units: bool,
}

#[derive(Debug)]
pub(super) enum Place {
    Header(String),
    Json(Vec<NodeId>),
}

impl Place {
    pub fn is_at(&self, node: NodeId) -> bool {
        matches!(self, Self::Json(nodes) if nodes.contains(&node))
    }
}

impl ResponseInspector {
    /// `None` if the price needs nothing from the response but its status.
    pub fn new(price: &Price) -> Option<Arc<Self>> {
        let tariff = price.tariff.as_deref().filter(|tariff| tariff.depends_on_response());
        let free_if = price.free_if.as_deref().unwrap_or_default();
        if tariff.is_none() && free_if.is_empty() {
            return None;
        }
        let format = tariff.and_then(|tariff| tariff.format());
        let estimated = format.filter(|_| price.is_estimated_if_cancelled());
        let mut tree = Tree::default();
        let error = (format == Some(Format::Gemini) && price.free_if.is_none())
            .then(|| tree.add(&Pointer::to_member("error")));
        let produced =
            estimated.map(|format| format.produced().pointers().iter().map(|at| tree.add_text(at)).collect());
        let mut place = |selector: &Selector| match selector {
            Selector::Header(name) => Place::Header(name.clone()),
            _ => Place::Json(selector.pointers().iter().map(|pointer| tree.add(pointer)).collect()),
        };
        let selectors = tariff.iter().flat_map(|tariff| tariff.response_selectors());
        let mut units = tariff.iter().flat_map(|tariff| tariff.units_from(Side::Response));
        Some(Arc::new(Self {
            format,
            figures: selectors.map(|(selector, measure)| (place(selector), measure)).collect(),
            free_if: free_if
                .iter()
                .map(|condition| (place(&condition.selector), condition.clone()))
                .collect(),
            error,
            produced: produced.unwrap_or_default(),
            last_event: estimated.map(Format::last_event).map(|last| (place(&last.selector), last)),
            measures_extent: units.any(|unit| matches!(unit.measure, Measure::Bytes | Measure::Seconds)),
            has_units: tariff.is_some(),
            tree: Arc::new(tree),
        }))
    }

    pub(super) fn has_figures_in_body(&self) -> bool {
        self.figures.iter().any(|(place, _)| matches!(place, Place::Json(_)))
    }

    pub(super) fn reads_body(&self) -> bool {
        self.has_figures_in_body() || self.free_if.iter().any(|(place, _)| matches!(place, Place::Json(_)))
    }

    /// Removes request headers that would let a caller hide the figures, by compression, a range, a 304 or a
    /// field mask.
    pub fn ask_for_readable_response(&self, head: &mut request::Parts) {
        let (reads_body, is_read) = (self.reads_body(), head.method.is_safe());
        if !reads_body && !self.has_units {
            return;
        }
        let is_gemini = self.format == Some(Format::Gemini);
        if is_gemini {
            remove_field_masks(&mut head.uri);
        }
        // CGI-style servers read `_` and `-` as the same.
        let hides_figures = |name: &&HeaderName| match name.as_str().replace('_', "-").as_str() {
            "accept-encoding" => true,
            "range" | "if-range" => reads_body,
            "x-goog-fieldmask" => is_gemini,
            // A write's preconditions guard its data, so they stay.
            "if-none-match" | "if-modified-since" => reads_body && is_read,
            _ => false,
        };
        for name in Vec::from_iter(head.headers.keys().filter(hides_figures).cloned()) {
            head.headers.remove(name);
        }
        head.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    }
}

/// Google's APIs leave out of a response whatever the parameter `fields` does not list.
fn remove_field_masks(uri: &mut Uri) {
    let is_mask = |pair: &str| {
        let mut names = pair.split(';').flat_map(|part| form_urlencoded::parse(part.as_bytes()));
        names.any(|(name, _)| name.trim_start_matches('$').eq_ignore_ascii_case("fields"))
    };
    let Some(query) = uri.query().filter(|query| query.split('&').any(is_mask)) else { return };
    let kept = Vec::from_iter(query.split('&').filter(|pair| !is_mask(pair))).join("&");
    if let Ok(shorter) = format!("{}?{kept}", uri.path()).trim_end_matches('?').parse() {
        *uri = shorter;
    }
}
