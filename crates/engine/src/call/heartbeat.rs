//! Comments that keep a quiet event stream from being cut off by a balancer.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

pub(super) struct Heartbeat {
    every: Duration,
    last_sent: Instant,
    /// The last bytes that the caller was sent.
    tail: [u8; 4],
}

impl Heartbeat {
    pub const COMMENT: Bytes = Bytes::from_static(b": keep-alive\n\n");

    pub fn new(every: Duration) -> Self {
        Self { every, last_sent: Instant::now(), tail: [b'\n'; 4] }
    }

    pub fn note_sent(&mut self, data: &[u8]) {
        self.last_sent = Instant::now();
        for &byte in &data[data.len().saturating_sub(self.tail.len())..] {
            self.tail = [self.tail[1], self.tail[2], self.tail[3], byte];
        }
    }

    /// `None` in the middle of an event.
    pub fn due(&self) -> Option<Instant> {
        let is_between_events = [&b"\n\n"[..], b"\n\r\n", b"\r\r"].iter().any(|end| self.tail.ends_with(end));
        is_between_events.then(|| self.last_sent + self.every)
    }
}
