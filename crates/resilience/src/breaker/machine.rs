//! The breaker's rules, with no locking and no clock of their own.

use std::time::Duration;

use super::window::{Rates, Tally, Window};
use super::{BreakerConfig, BreakerState, CircuitOpen, Clock};

/// Nobody knows when the probes will finish, so this is only a hint to come back soon.
const RETRY_WHILE_PROBING: Duration = Duration::from_secs(1);

#[derive(Debug)]
enum Phase {
    Closed(Window),
    Open { since: Duration, failure_rate: f32 },
    HalfOpen { permits_taken: u32, results: Tally },
    ForcedOpen,
}

/// Counts changes of state, so that a permit from an earlier one can be told apart.
pub(super) type Epoch = u64;

#[derive(Debug)]
pub(super) struct Machine {
    /// `None` for a breaker that is only a switch, which is always closed or forced open.
    config: Option<BreakerConfig>,
    phase: Phase,
    epoch: Epoch,
}

impl Machine {
    pub fn new(config: Option<BreakerConfig>) -> Self {
        Self { config, phase: Phase::Closed(Window::default()), epoch: 0 }
    }

    pub fn state(&self) -> BreakerState {
        match self.phase {
            Phase::Closed(_) => BreakerState::Closed,
            Phase::Open { .. } => BreakerState::Open,
            Phase::HalfOpen { .. } => BreakerState::HalfOpen,
            Phase::ForcedOpen => BreakerState::ForcedOpen,
        }
    }

    /// Whether every call is let through and no result matters.
    pub fn is_idle(&self) -> bool {
        self.config.is_none() && self.state() == BreakerState::Closed
    }

    pub fn acquire(&mut self, clock: &Clock) -> Result<Epoch, CircuitOpen> {
        if let Some(retry_after) = self.wait_left(clock) {
            return Err(CircuitOpen { retry_after });
        }
        match (&mut self.phase, &self.config) {
            (Phase::Open { .. }, _) => self.start_probing(1),
            (Phase::HalfOpen { permits_taken, .. }, Some(config)) => {
                if *permits_taken >= config.half_open_permits {
                    return Err(CircuitOpen {
                        retry_after: RETRY_WHILE_PROBING.min(config.wait_in_open_state),
                    });
                }
                *permits_taken += 1;
            }
            _ => {}
        }
        Ok(self.epoch)
    }

    pub fn release(&mut self, epoch: Epoch) {
        if epoch == self.epoch
            && let Phase::HalfOpen { permits_taken, .. } = &mut self.phase
        {
            *permits_taken -= 1;
        }
    }

    pub fn record(&mut self, epoch: Epoch, failed: bool, duration: Duration, clock: &Clock) {
        let Some(config) = self.config.as_ref().filter(|_| epoch == self.epoch) else { return };
        let result = Tally::one(failed, duration > config.slow_call_duration);
        match &mut self.phase {
            Phase::Closed(window) => window.record(result, config.window, clock),
            Phase::HalfOpen { results, .. } => *results += result,
            Phase::Open { .. } | Phase::ForcedOpen => {}
        }
        self.judge(clock);
    }

    /// Applies what the passing of time alone changes.
    pub fn catch_up(&mut self, clock: &Clock) {
        let Some(config) = &self.config else { return };
        if let Phase::Closed(window) = &mut self.phase {
            window.expire(config.window, clock);
        } else if config.automatic_transition
            && self.state() == BreakerState::Open
            && self.wait_left(clock).is_none()
        {
            self.start_probing(0);
        }
    }

    pub fn failure_rate(&self) -> Option<f32> {
        match self.phase {
            Phase::Open { failure_rate, .. } => Some(failure_rate),
            _ => self.rates().map(|rates| rates.failed),
        }
    }

    pub fn force_open(&mut self) {
        self.enter(Phase::ForcedOpen);
    }

    pub fn close(&mut self) {
        self.enter(Phase::Closed(Window::default()));
    }

    pub fn reconfigure(&mut self, config: Option<BreakerConfig>, clock: &Clock) {
        let shape = |config: &Option<BreakerConfig>| config.as_ref().map(|config| config.window);
        let reshaped = shape(&self.config) != shape(&config);
        self.config = config;
        match self.state() {
            BreakerState::Closed if reshaped => self.close(),
            BreakerState::Open | BreakerState::HalfOpen if self.config.is_none() => self.close(),
            // With fewer permits than before, no further result may ever come to prompt the verdict.
            BreakerState::HalfOpen => self.judge(clock),
            _ => {}
        }
    }

    /// How long every call will still be refused, if it is so now.
    fn wait_left(&self, clock: &Clock) -> Option<Duration> {
        let wait = || self.config.clone().unwrap_or_default().wait_in_open_state;
        match self.phase {
            Phase::ForcedOpen => Some(wait()),
            // The wait includes its last instant, where zero would be a false hint.
            Phase::Open { since, .. } => wait()
                .checked_sub(clock().saturating_sub(since))
                .map(|left| left.max(Duration::from_nanos(1))),
            Phase::Closed(_) | Phase::HalfOpen { .. } => None,
        }
    }

    fn rates(&self) -> Option<Rates> {
        let config = self.config.as_ref()?;
        match &self.phase {
            Phase::Closed(window) => window.total().rates(config.minimum_when_closed()),
            Phase::HalfOpen { results, .. } => results.rates(config.minimum_when_half_open()),
            Phase::Open { .. } | Phase::ForcedOpen => None,
        }
    }

    fn judge(&mut self, clock: &Clock) {
        let (Some(config), Some(rates)) = (&self.config, self.rates()) else { return };
        if rates.failed >= config.failure_rate_threshold || rates.slow >= config.slow_call_rate_threshold {
            self.enter(Phase::Open { since: clock(), failure_rate: rates.failed });
        } else if self.state() == BreakerState::HalfOpen {
            self.close();
        }
    }

    fn start_probing(&mut self, permits_taken: u32) {
        self.enter(Phase::HalfOpen { permits_taken, results: Tally::default() });
    }

    fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        self.epoch += 1;
    }
}
