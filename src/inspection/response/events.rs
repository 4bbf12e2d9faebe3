//! Hands the data of server-sent events to the JSON scanner as it passes, keeping only its first bytes.

use memchr::memchr2;
use smallvec::SmallVec;

use crate::inspection::json::{Document, Scanner};

const DATA: &[u8] = b"data:";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Events {
    scanner: Scanner,
    line: Line,
    is_past_first_line: bool,
    after_carriage_return: bool,
    event: Event,
    /// Of the last event that was closed by an empty line.
    was_one_document: bool,
    pub saw_done: bool,
}

#[derive(Default)]
struct Event {
    has_data: bool,
    start: SmallVec<[u8; 16]>,
    documents: u64,
}

impl Event {
    /// OpenAI's mark for the end of a stream, which is no event.
    fn is_done(&self) -> bool {
        self.start.trim_ascii() == b"[DONE]"
    }
}

#[derive(Clone, Copy)]
enum Line {
    /// The line so far matches this many bytes of `data:`.
    Begun(usize),
    Data,
    Other,
}

impl Events {
    pub fn new(scanner: Scanner) -> Self {
        let (is_past_first_line, after_carriage_return, event, was_one_document, saw_done) =
            Default::default();
        Self {
            scanner,
            line: Line::Begun(0),
            is_past_first_line,
            after_carriage_return,
            event,
            was_one_document,
            saw_done,
        }
    }

    /// Whether the last event's data is one JSON document. Text around a document makes it a quotation, which a
    /// caller could have asked for.
    pub fn ends_in_document(&self) -> bool {
        if self.event.has_data && !self.event.is_done() {
            self.event.documents == 1 && self.scanner.is_idle()
        } else {
            self.was_one_document
        }
    }

    pub fn feed(&mut self, mut data: &[u8], on_document: &mut impl FnMut(&mut Document)) {
        while let Some(&byte) = data.first() {
            let mut used = 1;
            match (self.line, byte) {
                (_, b'\n') if self.after_carriage_return => {}
                (_, b'\r' | b'\n') => self.end_line(on_document),
                (Line::Begun(0), _) if !self.is_past_first_line && BYTE_ORDER_MARK.contains(&byte) => {}
                (Line::Begun(matched), _) if byte != DATA[matched] => self.line = Line::Other,
                (Line::Begun(matched), _) if matched + 1 < DATA.len() => self.line = Line::Begun(matched + 1),
                (Line::Begun(_), _) => self.line = Line::Data,
                (Line::Data | Line::Other, _) => {
                    used = memchr2(b'\r', b'\n', data).unwrap_or(data.len());
                    if matches!(self.line, Line::Data) {
                        self.see_data(&data[..used], on_document);
                    }
                }
            }
            self.after_carriage_return = byte == b'\r';
            data = &data[used..];
        }
    }

    fn see_data(&mut self, data: &[u8], on_document: &mut impl FnMut(&mut Document)) {
        let Self { scanner, event, saw_done, .. } = self;
        event.has_data = true;
        event.start.extend_from_slice(&data[..data.len().min(event.start.inline_size() - event.start.len())]);
        scanner.feed(data, &mut |document| {
            event.documents += 1;
            if event.is_done() { *saw_done = true } else { on_document(document) }
        });
    }

    fn end_line(&mut self, on_document: &mut impl FnMut(&mut Document)) {
        self.is_past_first_line = true;
        match std::mem::replace(&mut self.line, Line::Begun(0)) {
            Line::Begun(0) => {
                (self.was_one_document, self.event) = (self.ends_in_document(), Event::default());
                self.scanner.restart();
            }
            Line::Data => self.see_data(b"\n", on_document),
            Line::Begun(_) | Line::Other => {}
        }
    }
}
