//! The three readers of server-sent events, against eventsource-stream and serde_json.

use std::convert::Infallible;
use std::sync::Arc;

use eventsource_stream::{Event, Eventsource};
use futures_util::{FutureExt, TryStreamExt, stream};
use paystile_ledger::LastEvent;
use serde_json::Value;

use super::json::{TREE, compare};
use super::pieces;
use crate::inspection::events::Events;
use crate::inspection::json::{Document, Mode, Scanner};
use crate::inspection::openai::UsageFilter;

pub fn check(data: &[u8]) {
    let stream = [data, b"\n\n\n"].concat();
    let (mut last, mut filter) = (LastEvent::default(), UsageFilter::default());
    let mut reader = Events::new(Scanner::new(Arc::clone(&TREE.0), Mode::Request));
    let (mut documents, mut passed) = (Vec::new(), Vec::new());
    for piece in pieces(&stream) {
        last.see(piece);
        reader.feed(piece, &mut |document| documents.push(std::mem::take(document)));
        passed.extend(filter.pass(piece, false));
    }
    passed.extend(filter.pass(b"", true));

    let Some(events) = read(&stream) else { return };
    let has_usage = |event: &&Event| parsed(event).is_some_and(|data| !data["usage"].is_null());
    let without_usage = |events: &[Event]| {
        Vec::from_iter(events.iter().filter(|event| !has_usage(event)).map(|event| event.data.clone()))
    };
    assert_eq!(without_usage(&read(&passed).unwrap()), without_usage(&events));

    let events = Vec::from_iter(events.iter().filter(|event| event.data != "[DONE]"));
    let Some(values) = events.iter().map(|event| parsed(event)).collect::<Option<Vec<_>>>() else { return };
    compare_documents(&documents, &values);
    let last_event = events.last().zip(values.last());
    let expected =
        last_event.is_some_and(|(event, value)| is_named_error(event) || value["error"].is_object());
    // Paystile heeds an error's name even where clients see no event, and whatever spaces are around it.
    let text = String::from_utf8_lossy(&stream);
    let mut names = text
        .trim_start_matches('\u{feff}')
        .split(['\r', '\n'])
        .filter_map(|line| line.strip_prefix("event:"));
    let names_error = names.any(|name| matches!(name.trim_ascii(), "error" | "response.failed"));
    assert!(last.is_error() == expected || last.is_error() && names_error);
}

fn is_named_error(event: &Event) -> bool {
    matches!(event.event.as_str(), "error" | "response.failed")
}

fn compare_documents(documents: &[Document], values: &[Value]) {
    assert_eq!(documents.len(), values.len());
    documents.iter().zip(values).for_each(|(document, value)| compare(document, value));
}

fn parsed(event: &Event) -> Option<Value> {
    serde_json::from_str(&event.data).ok()
}

fn read(stream: &[u8]) -> Option<Vec<Event>> {
    // The library panics on a byte-order mark at the start.
    let text = str::from_utf8(stream).ok()?;
    let text =
        Some(text.strip_prefix('\u{feff}').unwrap_or(text)).filter(|text| !text.starts_with('\u{feff}'))?;
    stream::iter([Ok::<_, Infallible>(text)]).eventsource().try_collect().now_or_never()?.ok()
}
