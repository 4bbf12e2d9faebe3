//! The memory that request bodies take from when they are read until they have been sent on.
//!
//! Small bodies have a pool of their own, so that they never wait behind large ones. A customer may fill only part
//! of each pool.

use std::collections::HashMap;
use std::ops::{DerefMut, Range};
use std::sync::Arc;

use bytes::Bytes;
use memmap2::MmapMut;
use parking_lot::Mutex;
use paystile_engine::CustomerId;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The semaphores count in this many bytes.
const BLOCK: u64 = 1024;

const LARGEST_SMALL: u64 = 256 << 10;

/// Room in a buffer for the edit that asks OpenAI for the usage.
const ROOM_FOR_EDIT: usize = 64;

pub struct InspectionMemory {
    /// `inspection_memory` and `max_inspected_body`.
    pub sizes: (u64, u64),
    small: Pool,
    large: Pool,
    largest_small: u64,
    /// Limits how many large bodies are parsed at once, each on a thread of its own.
    pub parsers: Semaphore,
}

struct Pool {
    free: Arc<Semaphore>,
    /// In blocks.
    share: usize,
    shares: Mutex<HashMap<CustomerId, Arc<Semaphore>>>,
}

/// A body, with the room that it has been given.
pub struct Buffer {
    storage: Box<dyn DerefMut<Target = [u8]> + Send + Sync>,
    length: usize,
    room: u64,
    /// Of its customer's share, and of the pool.
    permits: [OwnedSemaphorePermit; 2],
}

impl InspectionMemory {
    /// `total` must be at least twice `largest_body`.
    pub fn new(total: u64, largest_body: u64, parsers: usize) -> Self {
        let (small, large) = (total / 8, total - total / 8);
        Self {
            sizes: (total, largest_body),
            small: Pool::new(small, small / 8),
            large: Pool::new(large, (large / 4).max(largest_body)),
            largest_small: LARGEST_SMALL.min(small / 8),
            parsers: Semaphore::new(parsers),
        }
    }

    /// The room to ask for first, for a body of unknown length.
    pub fn first_guess(&self) -> u64 {
        self.largest_small / 4
    }

    /// Waits for room for a body of up to `length` bytes. `None` if the system has no memory for it.
    pub async fn buffer(&self, customer: CustomerId, length: u64) -> Option<Buffer> {
        let pool = if length <= self.largest_small { &self.small } else { &self.large };
        let blocks = u32::try_from(blocks(length)).ok()?;
        let own = pool.share_of(customer).acquire_many_owned(blocks).await.ok()?;
        let shared = Arc::clone(&pool.free).acquire_many_owned(blocks).await.ok()?;
        let size = usize::try_from(length).ok()? + ROOM_FOR_EDIT;
        // The allocator keeps large blocks for a while after they are freed, which would take memory past the limit.
        let storage: Box<dyn DerefMut<Target = [u8]> + Send + Sync> = if length > LARGEST_SMALL {
            Box::new(MmapMut::map_anon(size).ok()?)
        } else {
            Box::new(vec![0; size])
        };
        Some(Buffer { storage, length: 0, room: length, permits: [own, shared] })
    }
}

impl Pool {
    fn new(size: u64, share: u64) -> Self {
        Self { free: Arc::new(Semaphore::new(blocks(size))), share: blocks(share), shares: Mutex::default() }
    }

    fn share_of(&self, customer: CustomerId) -> Arc<Semaphore> {
        let mut shares = self.shares.lock();
        // Drops the idle ones whenever the map would otherwise grow.
        if shares.len() >= shares.capacity().max(1024) {
            shares.retain(|_, share| Arc::strong_count(share) > 1);
        }
        Arc::clone(shares.entry(customer).or_insert_with(|| Arc::new(Semaphore::new(self.share))))
    }
}

fn blocks(bytes: u64) -> usize {
    usize::try_from(bytes.div_ceil(BLOCK)).unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS)
}

impl Buffer {
    pub fn has_room_for(&self, more: usize) -> bool {
        (self.length + more) as u64 <= self.room
    }

    /// It must have room for `data`.
    pub fn extend(&mut self, data: &[u8]) {
        self.replace(self.length..self.length, data);
    }

    /// Always has room for one edit that asks for the usage.
    pub fn replace(&mut self, range: Range<usize>, data: &[u8]) {
        let end = range.start + data.len();
        self.storage.copy_within(range.end..self.length, end);
        self.storage[range.start..end].copy_from_slice(data);
        self.length = self.length - range.len() + data.len();
    }

    /// Whether its pool is full. A call that waits has been promised all that was free.
    pub fn is_room_wanted(&self) -> bool {
        self.permits[1].semaphore().available_permits() == 0
    }

    /// Gives back the room that a body of unknown length has turned out not to need.
    pub fn shrink(&mut self) {
        // Only the pages of a mapping that were written take memory.
        if self.room > LARGEST_SMALL {
            let unused = blocks(self.room).saturating_sub(blocks(self.length as u64));
            self.permits.iter_mut().for_each(|permit| drop(permit.split(unused)));
        }
    }

    /// The room is given back when the last of these bytes is dropped.
    pub fn into_bytes(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.storage[..self.length]
    }
}
