//! Takes a response's body out of the bytes that follow its head.

use bytes::{Buf, Bytes};
use hyper::body::Frame;

use super::Fault;
use super::head::{self, Framing, MOST_HEADERS};

/// Bounds the line that gives a chunk's size, and all of a body's chunk extensions together.
const LONGEST_LINE: usize = 16 << 10;

pub struct Decoder {
    next: Part,
    extension_bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// Holds the bytes that are left, as does `Chunk`.
    Counted(u64),
    UntilClose,
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailers,
}

const END: Part = Part::Counted(0);

impl Decoder {
    pub fn new(framing: Framing) -> Self {
        let next = match framing {
            Framing::Length(length) => Part::Counted(length),
            Framing::Chunked => Part::ChunkSize,
            Framing::UntilClose => Part::UntilClose,
        };
        Self { next, extension_bytes: 0 }
    }

    /// The bytes that are left, if that is known.
    pub fn left(&self) -> Option<u64> {
        if let Part::Counted(left) = self.next { Some(left) } else { None }
    }

    pub fn has_ended(&self) -> bool {
        self.next == END
    }

    /// Takes the next frame from the start of `input`. `None` asks for more input, unless the body has ended.
    pub fn decode(&mut self, input: &mut Bytes) -> Result<Option<Frame<Bytes>>, Fault> {
        while !input.is_empty() {
            match self.next {
                END => break,
                Part::Counted(left) => return Ok(Some(self.take_data(input, left, Part::Counted))),
                Part::UntilClose => return Ok(Some(Frame::data(std::mem::take(input)))),
                Part::ChunkSize => match self.take_size(input)? {
                    None => break,
                    Some(0) => self.next = Part::Trailers,
                    Some(size) => self.next = Part::Chunk(size),
                },
                Part::Chunk(0) => self.next = Part::ChunkEnd,
                Part::Chunk(left) => return Ok(Some(self.take_data(input, left, Part::Chunk))),
                Part::ChunkEnd | Part::Trailers if input[..] == *b"\r" => break,
                Part::ChunkEnd | Part::Trailers if input.starts_with(b"\r\n") => {
                    input.advance(2);
                    self.next = if self.next == Part::Trailers { END } else { Part::ChunkSize };
                }
                Part::ChunkEnd => return Err(Fault::Malformed),
                Part::Trailers => return self.take_trailers(input),
            }
        }
        Ok(None)
    }

    /// For when the server has closed the connection, and `decode` asks for more.
    pub fn close(&mut self) -> Result<(), Fault> {
        if !matches!(self.next, Part::UntilClose | END) {
            return Err(Fault::CutOff);
        }
        self.next = END;
        Ok(())
    }

    fn take_data(&mut self, input: &mut Bytes, left: u64, part: fn(u64) -> Part) -> Frame<Bytes> {
        let data = input.split_to(input.len().min(usize::try_from(left).unwrap_or(usize::MAX)));
        self.next = part(left - data.len() as u64);
        Frame::data(data)
    }

    fn take_size(&mut self, input: &mut Bytes) -> Result<Option<u64>, Fault> {
        let Some(end) = memchr::memchr(b'\n', &input[..input.len().min(LONGEST_LINE)]) else {
            return if input.len() < LONGEST_LINE { Ok(None) } else { Err(Fault::Malformed) };
        };
        let line = input[..end].strip_suffix(b"\r").ok_or(Fault::Malformed)?;
        let (digits, rest) = line.split_at(line.iter().take_while(|byte| byte.is_ascii_hexdigit()).count());
        let spaces = rest.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
        match &rest[spaces..] {
            [] => {}
            [b';', extension @ ..] if !extension.contains(&b'\r') => self.extension_bytes += extension.len(),
            _ => return Err(Fault::Malformed),
        }
        let size = head::number(digits, 16).filter(|_| self.extension_bytes < LONGEST_LINE);
        input.advance(end + 1);
        size.map(Some).ok_or(Fault::Malformed)
    }

    fn take_trailers(&mut self, input: &mut Bytes) -> Result<Option<Frame<Bytes>>, Fault> {
        let mut room = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut fields = &[][..];
        let parsed = httparse::parse_headers(input, &mut room).map(|status| match status {
            httparse::Status::Complete((length, parsed)) => {
                fields = parsed;
                httparse::Status::Complete(length)
            }
            httparse::Status::Partial => httparse::Status::Partial,
        });
        let Some(length) = head::bounded(parsed, input)? else { return Ok(None) };
        // httparse lets a line end without its CR. Two parsers could then disagree on where the response ends.
        if !input[..length].split_inclusive(|&byte| byte == b'\n').all(|line| line.ends_with(b"\r\n")) {
            return Err(Fault::Malformed);
        }
        let trailers = head::header_map(input, fields)?;
        input.advance(length);
        self.next = END;
        Ok(Some(Frame::trailers(trailers)))
    }
}
