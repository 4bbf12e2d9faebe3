//! A limit on calls in flight, with a bounded queue.
//!
//! tokio's semaphore is no fit: it cannot shrink below the permits that are held, nor bound its queue.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::setting::{InvalidSetting, require};

/// Limits how many calls are in flight at once. Clones share the slots.
#[derive(Clone, Debug)]
pub struct Bulkhead {
    slots: Arc<Mutex<Slots>>,
}

/// One place in a [`Bulkhead`], freed on drop.
#[derive(Debug)]
#[must_use = "the slot is freed as soon as it is dropped"]
pub struct BulkheadSlot {
    slots: Arc<Mutex<Slots>>,
    /// Set for a call that had to queue. It holds a slot from the moment that its ticket leaves the queue,
    /// so a drop undoes the right thing however it races with that.
    ticket: Option<u64>,
}

/// No slot was free, or became free in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("too many calls are in flight")]
#[non_exhaustive]
pub struct BulkheadFull;

#[derive(Debug)]
struct Limits {
    max_concurrent: usize,
    max_wait: Duration,
    max_waiting: usize,
}

#[derive(Debug)]
struct Slots {
    limits: Limits,
    in_flight: usize,
    queue: BTreeMap<u64, oneshot::Sender<()>>,
    next_ticket: u64,
}

impl Limits {
    fn new(max_concurrent: usize, max_wait: Duration, max_waiting: usize) -> Result<Self, InvalidSetting> {
        require(max_concurrent > 0, "max_concurrent", "at least 1", max_concurrent)?;
        Ok(Self { max_concurrent, max_wait, max_waiting })
    }
}

impl Slots {
    fn take_free(&mut self) -> bool {
        let free = self.in_flight < self.limits.max_concurrent && self.queue.is_empty();
        self.in_flight += usize::from(free);
        free
    }
}

/// Hands free slots to the longest waiting, and wakes them once the lock is released.
fn admit_waiting(mut slots: MutexGuard<'_, Slots>) {
    let mut admitted = Vec::new();
    while slots.in_flight < slots.limits.max_concurrent
        && let Some((_, waiter)) = slots.queue.pop_first()
    {
        slots.in_flight += 1;
        admitted.push(waiter);
    }
    drop(slots);
    for waiter in admitted {
        // A waiter that has just left frees the slot by its own drop.
        let _ = waiter.send(());
    }
}

impl Bulkhead {
    /// Lets `max_concurrent` calls run, and `max_waiting` more wait for up to `max_wait` each.
    /// [`Duration::MAX`] waits without limit.
    ///
    /// # Errors
    /// If `max_concurrent` is zero.
    pub fn new(
        max_concurrent: usize,
        max_wait: Duration,
        max_waiting: usize,
    ) -> Result<Self, InvalidSetting> {
        Limits::new(max_concurrent, max_wait, max_waiting).map(Self::with_limits)
    }

    pub(crate) fn unlimited() -> Self {
        Self::with_limits(Limits { max_concurrent: usize::MAX, max_wait: Duration::ZERO, max_waiting: 0 })
    }

    fn with_limits(limits: Limits) -> Self {
        let slots = Slots { limits, in_flight: 0, queue: BTreeMap::new(), next_ticket: 0 };
        Self { slots: Arc::new(Mutex::new(slots)) }
    }

    /// Takes a slot if one is free and nobody is waiting for it.
    pub fn try_acquire(&self) -> Option<BulkheadSlot> {
        let taken = self.slots.lock().take_free();
        taken.then(|| self.slot(None))
    }

    /// Takes a slot, waiting in order of arrival. Dropping the future gives up its place.
    ///
    /// # Errors
    /// After `max_wait`, or at once if that is zero or `max_waiting` calls are waiting already.
    pub async fn acquire(&self) -> Result<BulkheadSlot, BulkheadFull> {
        let (slot, admitted, max_wait) = {
            let mut slots = self.slots.lock();
            if slots.take_free() {
                return Ok(self.slot(None));
            }
            if slots.limits.max_wait.is_zero() || slots.queue.len() >= slots.limits.max_waiting {
                return Err(BulkheadFull);
            }
            let (waiter, admitted) = oneshot::channel();
            let ticket = slots.next_ticket;
            slots.next_ticket += 1;
            slots.queue.insert(ticket, waiter);
            (self.slot(Some(ticket)), admitted, slots.limits.max_wait)
        };
        match timeout(max_wait, admitted).await {
            Ok(Ok(())) => Ok(slot),
            _ => Err(BulkheadFull),
        }
    }

    /// The slots that are held.
    pub fn in_flight(&self) -> usize {
        self.slots.lock().in_flight
    }

    /// The calls that are waiting for a slot.
    pub fn waiting(&self) -> usize {
        self.slots.lock().queue.len()
    }

    /// Changes the limits. Slots that are held keep counting, and waiting calls keep their place and deadline.
    ///
    /// # Errors
    /// As for [`Bulkhead::new`]; the old limits then stay.
    pub fn reconfigure(
        &self,
        max_concurrent: usize,
        max_wait: Duration,
        max_waiting: usize,
    ) -> Result<(), InvalidSetting> {
        let limits = Limits::new(max_concurrent, max_wait, max_waiting)?;
        let mut slots = self.slots.lock();
        slots.limits = limits;
        admit_waiting(slots);
        Ok(())
    }

    fn slot(&self, ticket: Option<u64>) -> BulkheadSlot {
        BulkheadSlot { slots: Arc::clone(&self.slots), ticket }
    }
}

impl Drop for BulkheadSlot {
    fn drop(&mut self) {
        let mut slots = self.slots.lock();
        let was_waiting = self.ticket.is_some_and(|ticket| slots.queue.remove(&ticket).is_some());
        if !was_waiting {
            slots.in_flight -= 1;
            admit_waiting(slots);
        }
    }
}
