//! Hands the data of server-sent events to the JSON scanner as it passes, keeping none of it.

use memchr::memchr2;
use paystile_ledger::UnitCount;

use super::json::Scanner;

const DATA: &[u8] = b"data:";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Events {
    scanner: Scanner,
    line: Line,
    after_carriage_return: bool,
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
        Self { scanner, line: Line::Begun(0), after_carriage_return: false }
    }

    pub fn feed(&mut self, mut data: &[u8], counts: &mut [Option<UnitCount>]) {
        while let Some(&byte) = data.first() {
            let mut used = 1;
            match (self.line, byte) {
                (_, b'\n') if self.after_carriage_return => {}
                (_, b'\r' | b'\n') => self.end_line(counts),
                (Line::Begun(0), _) if BYTE_ORDER_MARK.contains(&byte) => {}
                (Line::Begun(matched), _) if byte != DATA[matched] => self.line = Line::Other,
                (Line::Begun(matched), _) if matched + 1 < DATA.len() => self.line = Line::Begun(matched + 1),
                (Line::Begun(_), _) => self.line = Line::Data,
                (Line::Data | Line::Other, _) => {
                    used = memchr2(b'\r', b'\n', data).unwrap_or(data.len());
                    if matches!(self.line, Line::Data) {
                        self.scanner.feed(&data[..used], counts);
                    }
                }
            }
            self.after_carriage_return = byte == b'\r';
            data = &data[used..];
        }
    }

    fn end_line(&mut self, counts: &mut [Option<UnitCount>]) {
        match std::mem::replace(&mut self.line, Line::Begun(0)) {
            Line::Begun(0) => self.scanner.restart(),
            Line::Data => self.scanner.feed(b"\n", counts),
            Line::Begun(_) | Line::Other => {}
        }
    }
}
