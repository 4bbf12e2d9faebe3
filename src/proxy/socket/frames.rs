//! Follows the WebSocket frames in one direction's bytes, without changing or keeping them.

use std::io::Cursor;

use tungstenite::protocol::CloseFrame;
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};
use tungstenite::protocol::frame::{Frame, FrameHeader};

/// A part of a message. Only an upstream's is readable, since a caller's is masked.
pub struct Piece<'a> {
    pub bytes: &'a [u8],
    pub is_text: bool,
    pub ends_message: bool,
}

#[derive(Default)]
pub struct Frames {
    /// What is still to come of the present frame.
    pub payload_left: u64,
    /// For a frame of a message, whether it is the last.
    data_frame: Option<bool>,
    is_text: bool,
    pub has_seen_close: bool,
}

impl Frames {
    /// Returns how many bytes it has followed, which is all but the start of a header. `None` if they are no frames.
    pub fn follow(&mut self, bytes: &[u8], on_piece: &mut impl FnMut(Piece<'_>)) -> Option<usize> {
        let mut rest = bytes;
        while !rest.is_empty() {
            if self.payload_left == 0 {
                let mut cursor = Cursor::new(rest);
                let Some((header, length)) = FrameHeader::parse(&mut cursor).ok()? else { break };
                rest = rest.get(usize::try_from(cursor.position()).ok()?..)?;
                self.begin(&header, length);
            }
            let (payload, after) =
                rest.split_at(rest.len().min(usize::try_from(self.payload_left).unwrap_or(usize::MAX)));
            (rest, self.payload_left) = (after, self.payload_left - payload.len() as u64);
            if let Some(is_last) = self.data_frame {
                on_piece(Piece {
                    bytes: payload,
                    is_text: self.is_text,
                    ends_message: is_last && self.payload_left == 0,
                });
            }
        }
        Some(bytes.len() - rest.len())
    }

    fn begin(&mut self, header: &FrameHeader, length: u64) {
        self.payload_left = length;
        self.data_frame = matches!(header.opcode, OpCode::Data(_)).then_some(header.is_final);
        match header.opcode {
            OpCode::Data(Data::Continue) => {}
            OpCode::Data(kind) => self.is_text = kind == Data::Text,
            OpCode::Control(kind) => self.has_seen_close |= kind == Control::Close,
        }
    }
}

/// A frame to an upstream needs a `mask`.
pub fn close(code: u16, reason: &'static str, mask: Option<[u8; 4]>) -> Vec<u8> {
    let mut frame = Frame::close(Some(CloseFrame { code: code.into(), reason: reason.into() }));
    frame.header_mut().mask = mask;
    encoded(frame)
}

pub fn ping() -> Vec<u8> {
    encoded(Frame::ping(Vec::new()))
}

fn encoded(frame: Frame) -> Vec<u8> {
    let mut bytes = Vec::new();
    // Writing to a vector cannot fail.
    let _ = frame.format(&mut bytes);
    bytes
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;

    /// Whether it is text, and its bytes.
    type Message = (bool, Vec<u8>);

    /// Each size of length field, and frames with no payload.
    fn fragment() -> impl Strategy<Value = Vec<u8>> {
        prop_oneof![
            8 => vec(any::<u8>(), 0..4),
            4 => vec(any::<u8>(), 124..129),
            1 => (any::<u8>(), 65_535..65_538_usize).prop_map(|(byte, length)| vec![byte; length]),
        ]
    }

    fn messages_in<'a>(reads: impl Iterator<Item = &'a [u8]>) -> Vec<Message> {
        let (mut frames, mut buffer, mut open, mut messages) = (Frames::default(), vec![], vec![], vec![]);
        for read in reads {
            assert!(!frames.has_seen_close || frames.payload_left > 0 || read.is_empty());
            buffer.extend(read);
            let followed = frames.follow(&buffer, &mut |piece| {
                open.extend(piece.bytes);
                if piece.ends_message {
                    messages.push((piece.is_text, std::mem::take(&mut open)));
                }
            });
            buffer.drain(..followed.unwrap());
        }
        assert!(frames.has_seen_close && frames.payload_left == 0 && buffer.is_empty() && open.is_empty());
        messages
    }

    proptest! {
        #[test]
        fn splitting_the_bytes_anywhere_gives_the_same_messages(
            sent in vec((any::<bool>(), vec((fragment(), any::<bool>()), 1..4)), 0..4),
            cuts in vec(any::<Index>(), 0..8),
        ) {
            let (mut bytes, mut expected) = (Vec::new(), Vec::<Message>::new());
            for (is_text, fragments) in sent {
                let (mut kind, mut whole) = (if is_text { Data::Text } else { Data::Binary }, Vec::new());
                for (index, (payload, has_ping)) in fragments.iter().enumerate() {
                    if *has_ping {
                        bytes.extend(encoded(Frame::ping(&b"ping"[..])));
                    }
                    bytes.extend(encoded(Frame::message(payload.clone(), OpCode::Data(kind), index + 1 == fragments.len())));
                    whole.extend(payload);
                    kind = Data::Continue;
                }
                expected.push((is_text, whole));
            }
            bytes.extend(close(1000, "Done.", Some([1, 2, 3, 4])));

            let mut ends = Vec::from_iter(cuts.iter().map(|cut| cut.index(bytes.len())).chain([0, bytes.len()]));
            ends.sort_unstable();
            prop_assert_eq!(&messages_in(ends.windows(2).map(|pair| &bytes[pair[0]..pair[1]])), &expected);
            prop_assert_eq!(&messages_in(bytes.chunks(1)), &expected);
        }
    }
}
