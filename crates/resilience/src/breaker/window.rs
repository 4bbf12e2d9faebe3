//! The sliding window of recent results.

use std::collections::VecDeque;
use std::ops::{AddAssign, SubAssign};

use super::Clock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Calls(u32),
    Seconds(u32),
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    calls: u64,
    failed: u64,
    slow: u64,
}

/// Percentages.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rates {
    pub failed: f32,
    pub slow: f32,
}

impl Tally {
    pub fn one(failed: bool, slow: bool) -> Self {
        Self { calls: 1, failed: failed.into(), slow: slow.into() }
    }

    /// In `f32` like Resilience4j, so that a rate right at its threshold falls on the same side.
    pub fn rates(self, minimum_calls: u32) -> Option<Rates> {
        let percent = |part: u64| part as f32 * 100.0 / self.calls as f32;
        (self.calls >= minimum_calls.into())
            .then(|| Rates { failed: percent(self.failed), slow: percent(self.slow) })
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.failed += other.failed;
        self.slow += other.slow;
    }
}

impl SubAssign for Tally {
    fn sub_assign(&mut self, other: Self) {
        self.calls -= other.calls;
        self.failed -= other.failed;
        self.slow -= other.slow;
    }
}

/// Buckets by position, which is the number of the call or the second of the clock.
#[derive(Debug, Default)]
pub(super) struct Window {
    buckets: VecDeque<(u64, Tally)>,
    total: Tally,
    position: u64,
}

impl Window {
    pub fn record(&mut self, result: Tally, shape: Shape, clock: &Clock) {
        match shape {
            Shape::Calls(size) => self.slide_to(self.position + 1, size),
            Shape::Seconds(size) => self.slide_to(clock().as_secs(), size),
        }
        match self.buckets.back_mut() {
            Some((position, bucket)) if *position == self.position => *bucket += result,
            _ => self.buckets.push_back((self.position, result)),
        }
        self.total += result;
    }

    /// Forgets results that time alone has pushed out.
    pub fn expire(&mut self, shape: Shape, clock: &Clock) {
        if let Shape::Seconds(size) = shape {
            self.slide_to(clock().as_secs(), size);
        }
    }

    pub fn total(&self) -> Tally {
        self.total
    }

    fn slide_to(&mut self, position: u64, size: u32) {
        self.position = self.position.max(position);
        while let Some((_, bucket)) = self.buckets.pop_front_if(|(at, _)| self.position - *at >= size.into())
        {
            self.total -= bucket;
        }
    }
}
