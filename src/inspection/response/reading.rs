//! What has been read from one response so far.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue};
use paystile_engine::ResponseReader;
use paystile_ledger::{Condition, Format, Measurement, Text, Value};

use super::events::Events;
use super::inspector::{Place, ResponseInspector};
use crate::inspection::json::{Document, Mode, Scanner};
use crate::inspection::openai::UsageFilter;

pub struct Reading {
    tally: Tally,
    pub(super) body: Body,
    fails_in_head: bool,
    filter: Option<UsageFilter>,
}

pub(super) enum Body {
    Unread,
    Json(Scanner),
    Events(Events),
}

struct Tally {
    inspector: Arc<ResponseInspector>,
    measured: Measurement,
    /// Of the last document.
    meets_free_if: bool,
    has_error: bool,
}

impl ResponseInspector {
    /// With `hides_usage`, the caller does not get the event that has only the usage.
    pub fn read(self: &Arc<Self>, headers: &mut HeaderMap, hides_usage: bool) -> Reading {
        let values = |place: &Place| -> Vec<Value> {
            let Place::Header(name) = place else { return Vec::new() };
            headers.get_all(name).iter().map(|value| Value::Text(Text::whole(value.as_bytes()))).collect()
        };
        let figures = self.figures.iter();
        let figures =
            figures.map(|(place, measure)| values(place).iter().rev().find_map(|value| measure.of(value)));
        let measured = Measurement { figures: figures.collect(), ..Measurement::default() };
        let fails_in_head = self
            .free_if
            .iter()
            .any(|(place, condition)| values(place).iter().any(|value| condition.holds(value)));
        let body = Body::new(self, headers);
        let filter = (hides_usage && matches!(body, Body::Events(_))).then(|| {
            headers.remove(CONTENT_LENGTH);
            UsageFilter::default()
        });
        let tally = Tally { inspector: Arc::clone(self), measured, meets_free_if: false, has_error: false };
        Reading { tally, body, fails_in_head, filter }
    }
}

impl Reading {
    fn scan(&mut self, data: &[u8]) {
        let on_document = &mut |document: &mut Document| self.tally.add(document);
        match &mut self.body {
            Body::Unread => {}
            Body::Json(scanner) => scanner.feed(data, on_document),
            Body::Events(events) => events.feed(data, on_document),
        }
    }
}

impl ResponseReader for Reading {
    fn see(&mut self, data: &[u8]) {
        self.tally.measured.body_length += data.len() as u64;
        self.scan(data);
    }

    fn for_caller(&mut self, data: Bytes, is_last: bool) -> Bytes {
        match &mut self.filter {
            Some(filter) => filter.pass(&data, is_last),
            None => data,
        }
    }

    fn fails_in_head(&self) -> bool {
        self.fails_in_head
    }

    fn fails_in_body(&self) -> bool {
        let Tally { meets_free_if, has_error, .. } = self.tally;
        match &self.body {
            Body::Unread => false,
            Body::Json(scanner) => {
                scanner.is_idle() && (meets_free_if || has_error && scanner.is_array_stream)
            }
            Body::Events(events) => meets_free_if && events.ends_in_document(),
        }
    }

    fn finish(mut self: Box<Self>, is_complete: bool) -> Measurement {
        // Ends a number that is the whole document.
        self.scan(b"\n");
        let Tally { inspector, mut measured, .. } = self.tally;
        let has_all_figures = match &self.body {
            Body::Events(events) if inspector.format.is_some() => events.saw_done || measured.is_complete,
            Body::Unread => !inspector.measures_extent,
            _ if inspector.has_figures_in_body() => measured.is_complete,
            _ => !inspector.measures_extent,
        };
        if let Body::Json(scanner) = &self.body {
            measured.produced.bytes += scanner.open_text_length();
        }
        Measurement { is_complete: is_complete || has_all_figures, ..measured }
    }
}

impl Tally {
    fn add(&mut self, document: &Document) {
        let Self { inspector, measured, .. } = self;
        let holds = |(place, condition): &(Place, Condition)| {
            document.found.iter().any(|found| place.is_at(found.node) && condition.holds(&found.value))
        };
        for found in &document.found {
            for ((place, measure), figure) in inspector.figures.iter().zip(&mut measured.figures) {
                if place.is_at(found.node) {
                    *figure = measure.of(&found.value).or(*figure);
                }
            }
        }
        let texts = inspector.produced.iter().filter_map(|&node| document.at(node));
        let produced: u64 = texts.map(|found| found.text_length).sum();
        measured.produced.bytes += produced;
        measured.produced.events += u64::from(produced > 0);
        // With several candidates, text can follow the end of one of them.
        measured.is_complete =
            inspector.last_event.iter().any(holds) || measured.is_complete && produced == 0;
        self.meets_free_if = inspector.free_if.iter().any(holds);
        self.has_error =
            inspector.error.and_then(|node| document.at(node)).is_some_and(|at| at.value == Value::Object);
    }
}

impl Body {
    /// Other media types are not parsed as JSON: a caller may control their text, and so forge a figure.
    fn new(inspector: &ResponseInspector, headers: &HeaderMap) -> Self {
        let mut encodings = headers.get_all(CONTENT_ENCODING).iter();
        if !inspector.reads_body() || encodings.any(|name| !name.as_bytes().eq_ignore_ascii_case(b"identity"))
        {
            return Self::Unread;
        }
        let content_type = headers.get(CONTENT_TYPE).map_or(&b"application/json"[..], HeaderValue::as_bytes);
        let media_type = content_type.split(|&byte| byte == b';').next().unwrap_or_default();
        let scanner = |mode| Scanner::new(Arc::clone(&inspector.tree), mode);
        match media_type.trim_ascii().to_ascii_lowercase().as_slice() {
            b"text/event-stream" => Self::Events(Events::new(scanner(Mode::Response))),
            other if !other.ends_with(b"json") && !other.ends_with(b"jsonl") => Self::Unread,
            _ if inspector.format == Some(Format::Gemini) => Self::Json(scanner(Mode::ArrayAsStream)),
            _ => Self::Json(scanner(Mode::Response)),
        }
    }
}
