//! How current a cached account and its keys are, on shared books.

use std::time::{Duration, Instant};

use crate::model::Revision;

/// How long cached keys may allow calls, counted from the start of their read. Other nodes' changes show within it.
pub(super) const TRUSTED_FOR: Duration = Duration::from_millis(900);

#[derive(Default)]
pub(super) struct Versions {
    pub account: Cached,
    /// Of the account at that revision.
    pub response_bytes: u64,
    keys: Cached,
    /// Counts the times that the keys were replaced.
    generation: u32,
    /// The keys were right at some time after this.
    keys_read_at: Option<Instant>,
}

/// The revision that is cached, and when it was put there.
#[derive(Default)]
pub(super) struct Cached(Option<(Revision, Instant)>);

impl Cached {
    pub fn is(&self, revision: Revision) -> bool {
        self.0.is_some_and(|(cached, _)| cached == revision)
    }

    /// Reads may finish out of order, so a lower version is taken only from a read that began later, as after
    /// a restore or a failover.
    pub fn advance(&mut self, revision: Revision, read_at: Instant) -> bool {
        let newer = self
            .0
            .is_none_or(|(cached, cached_at)| revision.version >= cached.version || read_at > cached_at);
        if newer {
            self.0 = Some((revision, Instant::now()));
        }
        newer
    }
}

impl Versions {
    /// The generation of the keys that were read, or `None` if newer ones are cached.
    pub fn replace_keys(&mut self, revision: Revision, read_at: Instant) -> Option<u32> {
        self.keys.advance(revision, read_at).then(|| {
            (self.generation, self.keys_read_at) = (self.generation.wrapping_add(1), Some(read_at));
            self.generation
        })
    }

    /// A transaction that began at `began_at` found the account at `locked`, and changed none of its keys. If the
    /// cached keys are those of `locked`, that is as good as reading them again.
    pub fn confirm_keys(&mut self, locked: Revision, committed: Revision, began_at: Instant) {
        if self.keys.is(locked) && self.keys.advance(committed, began_at) {
            self.keys_read_at = self.keys_read_at.max(Some(began_at));
        }
    }

    pub fn trusts_keys(&self, generation: u32, now: Instant) -> bool {
        generation == self.generation
            && self.keys_read_at.is_some_and(|read_at| now.saturating_duration_since(read_at) < TRUSTED_FOR)
    }

    pub fn keys_are_older_than(&self, read_at: Instant) -> bool {
        self.keys_read_at < Some(read_at)
    }
}
