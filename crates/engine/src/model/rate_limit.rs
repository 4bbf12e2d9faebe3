//! A rate limit by the generic cell rate algorithm (GCRA).
//!
//! Time is counted in ticks of 1/`requests` ns. One request then costs a whole number of ticks, so nothing
//! drifts. A `Duration` has 94 bits of nanoseconds and `requests` has 32, so the sums fit in a `u128`.

use std::time::Duration;

/// So many requests per period, evenly refilled, with a burst of exactly that many.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RateLimit {
    requests: u32,
    per: Duration,
}

/// What one caller has used of a [`RateLimit`]. The default has the whole burst left, as has a state that
/// was last checked against a different limit.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RateState {
    limit: Option<RateLimit>,
    refilled_at_tick: u128,
}

/// The answer of [`RateLimit::check`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) struct RateDecision {
    pub limit: RateLimit,
    /// How many more requests would be allowed at this same instant.
    pub remaining: u32,
    /// The time until the whole burst is back. After it, the state can be forgotten.
    pub reset: Duration,
    /// The time until a refused request would be allowed; zero for an allowed one.
    pub retry_after: Duration,
}

impl RateLimit {
    /// For probing Redis.
    pub(crate) const ROOMY: Self = Self { requests: u32::MAX, per: Duration::from_secs(1) };

    /// `None` if either is zero.
    pub fn new(requests: u32, per: Duration) -> Option<Self> {
        (requests > 0 && !per.is_zero()).then_some(Self { requests, per })
    }

    /// The requests allowed in one period, and so the burst.
    pub fn requests(&self) -> u32 {
        self.requests
    }

    /// The period.
    pub fn per(&self) -> Duration {
        self.per
    }

    /// Decides on one request at `now`, the time since any fixed origin. A refusal uses nothing up.
    pub(crate) fn check(&self, state: &mut RateState, now: Duration) -> RateDecision {
        if state.limit != Some(*self) {
            *state = RateState { limit: Some(*self), refilled_at_tick: 0 };
        }
        let now = now.as_nanos() * u128::from(self.requests);
        let used = state.refilled_at_tick.saturating_sub(now);
        let decision = self.decide(used);
        if decision.allowed() {
            state.refilled_at_tick = now + used + self.per.as_nanos();
        }
        decision
    }

    /// Decides on one request whose state is kept elsewhere. `used` is the time until the whole burst is
    /// back, in ticks of 1/`requests` ns. An allowed request adds `per` / `requests` to that time.
    pub(crate) fn decide(&self, used: u128) -> RateDecision {
        let cost = self.per.as_nanos();
        let burst = cost * u128::from(self.requests);
        let wanted = used.saturating_add(cost);
        if wanted > burst {
            let retry_after = self.duration_of(wanted - burst);
            return RateDecision { limit: *self, remaining: 0, reset: self.duration_of(used), retry_after };
        }
        RateDecision {
            limit: *self,
            remaining: u32::try_from((burst - wanted) / cost).unwrap_or(u32::MAX),
            reset: self.duration_of(wanted),
            retry_after: Duration::ZERO,
        }
    }

    /// Rounds up, so that whoever waits this long has waited enough.
    fn duration_of(&self, ticks: u128) -> Duration {
        let nanos = ticks.div_ceil(u128::from(self.requests));
        Duration::from_nanos_u128(nanos.min(Duration::MAX.as_nanos()))
    }
}

impl RateDecision {
    /// Whether the request may go ahead.
    pub fn allowed(&self) -> bool {
        self.retry_after.is_zero()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(milliseconds: u64) -> Duration {
        Duration::from_millis(milliseconds)
    }

    #[test]
    fn the_burst_is_exact_and_a_refusal_says_when_to_return() {
        let (limit, mut state) = (RateLimit::new(3, ms(1000)).unwrap(), RateState::default());
        for remaining in [2, 1, 0] {
            let decision = limit.check(&mut state, ms(0));
            assert_eq!((decision.allowed(), decision.remaining), (true, remaining));
        }
        let refusal = limit.check(&mut state, ms(0));
        assert_eq!((refusal.allowed(), refusal.reset), (false, ms(1000)));
        assert!(!limit.check(&mut state, refusal.retry_after - Duration::from_nanos(1)).allowed());
        assert!(limit.check(&mut state, refusal.retry_after).allowed());
    }

    #[test]
    fn a_rate_that_does_not_divide_evenly_never_drifts() {
        let (limit, mut state) = (RateLimit::new(7, ms(1000)).unwrap(), RateState::default());
        for second in 0..1000 {
            assert_eq!((0..9).filter(|_| limit.check(&mut state, ms(second * 1000)).allowed()).count(), 7);
        }
    }

    #[test]
    fn a_changed_limit_starts_afresh_and_extremes_do_not_overflow() {
        let mut state = RateState::default();
        let huge = RateLimit::new(u32::MAX, Duration::MAX).unwrap();
        assert_eq!(huge.check(&mut state, Duration::MAX).remaining, u32::MAX - 1);
        assert_eq!(huge.check(&mut state, Duration::ZERO).reset, Duration::MAX);
        assert_eq!(RateLimit::new(5, ms(1000)).unwrap().check(&mut state, ms(0)).remaining, 4);
    }
}
