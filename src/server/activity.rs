//! Tells when an HTTP/2 connection is idle, or its peer has stopped taking a response. hyper has no timeout for
//! either, and flow control keeps both from showing on the socket.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use hyper::body::{Body, Frame, SizeHint};
use parking_lot::Mutex;

use crate::proxy::Reply;

pub struct Activity {
    slots: Arc<Mutex<Vec<Slot>>>,
    stall: Duration,
}

/// The state of one request and its response. Slots are reused, so a request allocates nothing.
struct Slot {
    /// The response's body has not ended.
    is_open: bool,
    unsent_chunks: usize,
    active_at: Instant,
}

impl Slot {
    fn unused() -> Self {
        Self { is_open: false, unsent_chunks: 0, active_at: Instant::now() }
    }

    fn is_over(&self) -> bool {
        !self.is_open && self.unsent_chunks == 0
    }

    fn has_stalled(&self, stall: Duration) -> bool {
        self.unsent_chunks > 0 && self.active_at.elapsed() >= stall
    }
}

impl Activity {
    pub fn new(stall: Duration) -> Self {
        Self { slots: Arc::new(Mutex::new(vec![Slot::unused()])), stall }
    }

    pub fn begin(&self) -> Exchange {
        let mut slots = self.slots.lock();
        let index = slots.iter().position(Slot::is_over).unwrap_or_else(|| {
            slots.push(Slot::unused());
            slots.len() - 1
        });
        slots[index].is_open = true;
        Exchange(SlotHandle { slots: Arc::clone(&self.slots), index })
    }

    pub fn is_idle_for(&self, period: Duration) -> bool {
        self.slots.lock().iter().all(|slot| slot.is_over() && slot.active_at.elapsed() >= period)
    }

    pub fn has_stalled(&self) -> bool {
        self.slots.lock().iter().any(|slot| slot.has_stalled(self.stall))
    }

    /// Whether any exchange is still worth waiting for.
    pub fn has_active_exchange(&self) -> bool {
        self.slots.lock().iter().any(|slot| !slot.is_over() && !slot.has_stalled(self.stall))
    }
}

#[derive(Clone)]
struct SlotHandle {
    slots: Arc<Mutex<Vec<Slot>>>,
    index: usize,
}

impl SlotHandle {
    fn update(&self, change: impl FnOnce(&mut Slot)) {
        let slot = &mut self.slots.lock()[self.index];
        change(slot);
        slot.active_at = Instant::now();
    }
}

pub struct Exchange(SlotHandle);

impl Exchange {
    pub fn watch(self, body: Reply) -> TrackedBody {
        TrackedBody { body, exchange: self }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.0.update(|slot| slot.is_open = false);
    }
}

pub struct TrackedBody {
    body: Reply,
    exchange: Exchange,
}

impl Body for TrackedBody {
    type Data = Chunk;
    type Error = axum::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Chunk>, Self::Error>>> {
        let Self { body, exchange: Exchange(slot_handle) } = self.get_mut();
        Pin::new(body).poll_frame(context).map_ok(|frame| {
            frame.map_data(|bytes| {
                slot_handle.update(|slot| slot.unsent_chunks += 1);
                Chunk { bytes, slot_handle: slot_handle.clone() }
            })
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// A chunk of a response body. hyper holds it until flow control lets it through, so its lifetime shows a stall.
pub struct Chunk {
    bytes: Bytes,
    slot_handle: SlotHandle,
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
        self.slot_handle.update(|_| {});
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        self.slot_handle.update(|slot| slot.unsent_chunks -= 1);
    }
}
