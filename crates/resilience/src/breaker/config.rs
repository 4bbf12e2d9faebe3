//! A circuit breaker's settings.

use std::time::Duration;

use super::window::Shape;
use crate::setting::{InvalidSetting, require, require_count};

/// Bounds the memory of a window.
const MAX_WINDOW: u32 = 1_000_000;

/// The settings of a [`CircuitBreaker`](super::CircuitBreaker), which checks them when it takes them.
/// The defaults are those of Resilience4j.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct BreakerConfig {
    pub(super) window: Shape,
    pub(super) minimum_calls: u32,
    pub(super) failure_rate_threshold: f32,
    pub(super) slow_call_rate_threshold: f32,
    pub(super) slow_call_duration: Duration,
    pub(super) wait_in_open_state: Duration,
    pub(super) half_open_permits: u32,
    pub(super) automatic_transition: bool,
}

impl Default for BreakerConfig {
    fn default() -> Self {
        Self {
            window: Shape::Calls(100),
            minimum_calls: 100,
            failure_rate_threshold: 50.0,
            slow_call_rate_threshold: 100.0,
            slow_call_duration: Duration::from_secs(60),
            wait_in_open_state: Duration::from_secs(60),
            half_open_permits: 10,
            automatic_transition: false,
        }
    }
}

impl BreakerConfig {
    /// Judges by the last `calls` results, from 1 to 1,000,000. The default is a count window of 100.
    pub fn count_window(self, calls: u32) -> Self {
        Self { window: Shape::Calls(calls), ..self }
    }

    /// Judges by the results of the last `seconds` whole seconds, from 1 to 1,000,000.
    pub fn time_window(self, seconds: u32) -> Self {
        Self { window: Shape::Seconds(seconds), ..self }
    }

    /// Judges only once the window holds this many results (default 100), or a count window is full.
    pub fn minimum_calls(self, minimum_calls: u32) -> Self {
        Self { minimum_calls, ..self }
    }

    /// Opens when at least this percentage of calls failed (default 50).
    pub fn failure_rate_threshold(self, percent: f32) -> Self {
        Self { failure_rate_threshold: percent, ..self }
    }

    /// Opens when at least this percentage of calls was slow (default 100).
    pub fn slow_call_rate_threshold(self, percent: f32) -> Self {
        Self { slow_call_rate_threshold: percent, ..self }
    }

    /// A call that takes longer than this is slow, whether or not it failed (default 60 s).
    pub fn slow_call_duration(self, slow_call_duration: Duration) -> Self {
        Self { slow_call_duration, ..self }
    }

    /// How long an open breaker refuses every call (default 60 s).
    pub fn wait_in_open_state(self, wait_in_open_state: Duration) -> Self {
        Self { wait_in_open_state, ..self }
    }

    /// How many probes a half-open breaker lets through in all (default 10). It judges them once it has
    /// that many results, or `minimum_calls` if that is less.
    pub fn half_open_permits(self, half_open_permits: u32) -> Self {
        Self { half_open_permits, ..self }
    }

    /// Whether reading the state after the wait makes it half-open, as a call always does (default false).
    pub fn automatic_transition(self, automatic_transition: bool) -> Self {
        Self { automatic_transition, ..self }
    }

    pub(super) fn validate(&self) -> Result<(), InvalidSetting> {
        match self.window {
            Shape::Calls(calls) => require_count("count_window", calls, MAX_WINDOW)?,
            Shape::Seconds(seconds) => require_count("time_window", seconds, MAX_WINDOW)?,
        }
        for (setting, count) in
            [("minimum_calls", self.minimum_calls), ("half_open_permits", self.half_open_permits)]
        {
            require(count > 0, setting, "at least 1", count)?;
        }
        for (setting, percent) in [
            ("failure_rate_threshold", self.failure_rate_threshold),
            ("slow_call_rate_threshold", self.slow_call_rate_threshold),
        ] {
            let in_range = percent > 0.0 && percent <= 100.0;
            require(in_range, setting, "a percentage above 0 and at most 100", format_args!("{percent}"))?;
        }
        for (setting, duration) in
            [("slow_call_duration", self.slow_call_duration), ("wait_in_open_state", self.wait_in_open_state)]
        {
            require(!duration.is_zero(), setting, "above zero", duration)?;
        }
        Ok(())
    }

    pub(super) fn minimum_when_closed(&self) -> u32 {
        match self.window {
            Shape::Calls(calls) => self.minimum_calls.min(calls),
            Shape::Seconds(_) => self.minimum_calls,
        }
    }

    pub(super) fn minimum_when_half_open(&self) -> u32 {
        self.minimum_calls.min(self.half_open_permits)
    }
}
