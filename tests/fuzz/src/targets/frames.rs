//! The follower of WebSocket frames, against tungstenite's reader of messages.

use futures_util::FutureExt;
use tokio::io::AsyncWriteExt;
use tungstenite::protocol::{Role, WebSocketConfig};
use tungstenite::{Message, WebSocket};

use super::pieces;
use crate::direction::Direction;
use crate::frames::{self, Frames};

/// Whether each is text, and its bytes.
type Messages = Vec<(bool, Vec<u8>)>;

pub fn check(data: &[u8]) {
    let messages = ours(pieces(data));
    assert_eq!(messages, ours([data].into_iter()));
    // The library stops at the first fault of any kind. Paystile leaves most of those to the two ends.
    assert!(messages.starts_with(&tungstenites(data)));

    // A ping of the gateway's, wherever it is asked for, comes between two frames.
    let (early, rest) = data.split_at(data.len() / 3);
    let (mut passed, (mut sender, receiver)) = (Vec::new(), tokio::io::duplex(data.len() + 1));
    let mut direction = Direction::new(receiver, &mut passed, early);
    let _ = direction.pass(|_| {}).now_or_never();
    direction.insert(frames::ping());
    sender.write_all(rest).now_or_never().unwrap().unwrap();
    drop(sender);
    direction.pass(|_| {}).now_or_never().unwrap();
    let received = ours([&passed[..]].into_iter());
    assert!(messages.starts_with(&received));
    let mut frames = Frames::default();
    if frames.follow(data, &mut |_| {}) == Some(data.len()) && frames.payload_left == 0 {
        assert_eq!((received, passed.len()), (messages, data.len() + frames::ping().len()));
    }
}

fn ours<'a>(reads: impl Iterator<Item = &'a [u8]>) -> Messages {
    let (mut frames, mut buffer, mut open, mut messages) = (Frames::default(), vec![], vec![], vec![]);
    for read in reads {
        buffer.extend_from_slice(read);
        let followed = frames.follow(&buffer, &mut |piece| {
            open.extend_from_slice(piece.bytes);
            if piece.ends_message {
                messages.push((piece.is_text, std::mem::take(&mut open)));
            }
        });
        let Some(followed) = followed else { break };
        buffer.drain(..followed);
        assert!(buffer.len() < 14, "more than a header is left");
    }
    messages
}

fn tungstenites(data: &[u8]) -> Messages {
    let config = WebSocketConfig::default().read_buffer_size(1024).max_frame_size(Some(1 << 17));
    let mut socket =
        WebSocket::from_partially_read(std::io::empty(), data.to_vec(), Role::Client, Some(config));
    let messages = std::iter::from_fn(|| socket.read().ok()).filter_map(|message| match message {
        Message::Text(text) => Some((true, text.as_bytes().to_vec())),
        Message::Binary(bytes) => Some((false, bytes.to_vec())),
        _ => None,
    });
    messages.collect()
}
