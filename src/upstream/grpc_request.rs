//! What a gRPC request says of how its caller may end the call.

use std::time::Duration;

use http::HeaderMap;
use tokio::time::Instant;

/// A server may round a deadline down.
const DEADLINE_MARGIN: Duration = Duration::from_millis(5);

/// When the server may end the call because of the caller's `grpc-timeout`.
pub fn deadline(headers: &HeaderMap, sent: Instant) -> Option<Instant> {
    let (unit, digits) = headers.get("grpc-timeout")?.as_bytes().split_last()?;
    let unit = match unit {
        b'H' => Duration::from_hours(1),
        b'M' => Duration::from_mins(1),
        b'S' => Duration::from_secs(1),
        b'm' => Duration::from_millis(1),
        b'u' => Duration::from_micros(1),
        b'n' => Duration::from_nanos(1),
        _ => return None,
    };
    let timeout = unit.checked_mul(str::from_utf8(digits).ok()?.parse().ok()?)?;
    sent.checked_add(timeout.saturating_sub(DEADLINE_MARGIN))
}

/// Sees whether anything follows a body's first message, which starts with a flag and its length.
#[derive(Clone, Copy, Default)]
pub struct FirstMessage {
    prefix: [u8; 5],
    seen: u64,
}

impl FirstMessage {
    pub fn see(&mut self, data: &[u8]) {
        let filled = usize::try_from(self.seen).unwrap_or(usize::MAX);
        self.prefix.iter_mut().skip(filled).zip(data).for_each(|(kept, byte)| *kept = *byte);
        self.seen += data.len() as u64;
    }

    pub fn is_whole(&self) -> bool {
        self.seen >= self.end()
    }

    pub fn is_followed(&self) -> bool {
        self.seen > self.end()
    }

    fn end(&self) -> u64 {
        let [_, length @ ..] = self.prefix;
        self.prefix.len() as u64 + u64::from(u32::from_be_bytes(length))
    }
}
