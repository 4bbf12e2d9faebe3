//! Reads what a call used from its response, in bounded memory. The ledger prices it.

mod events;
mod json;
mod pointer;
#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use events::Events;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, request};
use paystile_engine::UnitReader;
use paystile_ledger::{Measurement, Tariff, UnitCount};
pub use pointer::Pointer;
use pointer::Tree;

/// Where a unit's count is found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    Header(HeaderName),
    /// Alternative JSON Pointers into a JSON body, or into the data of server-sent events.
    Json(Vec<Pointer>),
}

impl Source {
    /// What the unit is called on a usage row and in the price list.
    pub fn name(&self) -> &str {
        match self {
            Self::Header(name) => name.as_str(),
            Self::Json(pointers) => pointers.first().map_or("", Pointer::as_str),
        }
    }
}

/// A route's `metered`.
#[derive(Debug, PartialEq, Eq)]
pub struct Metered {
    pub tariff: Arc<Tariff>,
    /// One for each of the tariff's rates.
    pub sources: Vec<Source>,
    tree: Arc<Tree>,
}

impl Metered {
    pub fn new(tariff: Tariff, sources: Vec<Source>) -> Self {
        let mut tree = Tree::default();
        for (unit, source) in sources.iter().enumerate() {
            if let Source::Json(pointers) = source {
                pointers.iter().for_each(|pointer| tree.add(pointer, unit));
            }
        }
        Self { tariff: Arc::new(tariff), sources, tree: Arc::new(tree) }
    }

    fn reads_body(&self) -> bool {
        self.sources.iter().any(|source| matches!(source, Source::Json(_)))
    }

    /// Removes request headers that would let a caller hide the unit counts, by compression, a range or a 304.
    pub fn ask_for_readable_response(&self, head: &mut request::Parts) {
        let (reads_body, is_read) = (self.reads_body(), head.method.is_safe());
        // CGI-style servers read `_` and `-` as the same.
        let hides_figures = |name: &&HeaderName| match name.as_str().replace('_', "-").as_str() {
            "accept-encoding" => true,
            "range" | "if-range" => reads_body,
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

/// The unit counts read from one response so far.
pub struct Reading {
    counts: Vec<Option<UnitCount>>,
    body: Body,
}

enum Body {
    Unread,
    Json(json::Scanner),
    Events(Events),
}

impl Reading {
    pub fn new(metered: &Metered, headers: &HeaderMap) -> Self {
        let counts = metered.sources.iter().map(|source| match source {
            Source::Header(name) => {
                headers.get_all(name).iter().rev().find_map(|value| UnitCount::parse(value.to_str().ok()?))
            }
            Source::Json(_) => None,
        });
        Self { counts: counts.collect(), body: Body::new(metered, headers) }
    }
}

impl UnitReader for Reading {
    fn see(&mut self, data: &[u8]) {
        match &mut self.body {
            Body::Unread => {}
            Body::Json(scanner) => scanner.feed(data, &mut self.counts),
            Body::Events(events) => events.feed(data, &mut self.counts),
        }
    }

    fn finish(mut self: Box<Self>, is_complete: bool) -> Measurement {
        // Ends a number that is the whole document.
        self.see(b"\n");
        Measurement { is_complete: is_complete || matches!(self.body, Body::Unread), counts: self.counts }
    }
}

impl Body {
    /// Other media types are not parsed as JSON: a caller may control their text, and so forge a unit count.
    fn new(metered: &Metered, headers: &HeaderMap) -> Self {
        let mut encodings = headers.get_all(CONTENT_ENCODING).iter();
        if !metered.reads_body() || encodings.any(|name| !name.as_bytes().eq_ignore_ascii_case(b"identity")) {
            return Self::Unread;
        }
        let content_type = headers.get(CONTENT_TYPE).map_or(&b"application/json"[..], HeaderValue::as_bytes);
        let media_type = content_type.split(|&byte| byte == b';').next().unwrap_or_default();
        let scanner = json::Scanner::new(Arc::clone(&metered.tree));
        match media_type.trim_ascii().to_ascii_lowercase().as_slice() {
            b"text/event-stream" => Self::Events(Events::new(scanner)),
            other if other.ends_with(b"json") || other.ends_with(b"jsonl") => Self::Json(scanner),
            _ => Self::Unread,
        }
    }
}
