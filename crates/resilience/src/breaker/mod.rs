//! A circuit breaker that many threads can share.

mod config;
mod machine;
mod window;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

pub use self::config::BreakerConfig;
use self::machine::{Epoch, Machine};
use crate::InvalidSetting;

type Clock = dyn Fn() -> Duration + Send + Sync;
type Listener = dyn Fn(BreakerState, BreakerState) + Send + Sync;

/// What a [`CircuitBreaker`] does with the next call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BreakerState {
    /// Calls go through, and their results are watched.
    Closed,
    /// Calls are refused until the wait is over.
    Open,
    /// A few probes go through, and their results decide the next state.
    HalfOpen,
    /// Calls are refused until [`CircuitBreaker::close`].
    ForcedOpen,
}

impl BreakerState {
    /// `closed`, `open`, `half_open` or `forced_open`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Closed => "closed",
            Self::Open => "open",
            Self::HalfOpen => "half_open",
            Self::ForcedOpen => "forced_open",
        }
    }
}

impl fmt::Display for BreakerState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

/// The breaker refused a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the circuit breaker is open")]
pub struct CircuitOpen {
    retry_after: Duration,
}

impl CircuitOpen {
    /// When to try again; never zero. It is the rest of the wait while open, the whole wait while forced
    /// open, and at most a second while half-open.
    pub fn retry_after(&self) -> Duration {
        self.retry_after
    }
}

/// Stops calling a dependency while too many of its recent calls failed or were slow.
///
/// It follows Resilience4j's state machine, except that it drops a result whose permit came from an earlier
/// state. Clones share the state.
#[derive(Clone)]
pub struct CircuitBreaker {
    shared: Arc<Shared>,
}

struct Shared {
    machine: Mutex<Machine>,
    /// Mirrors [`Machine::is_idle`], so that a plain switch takes no lock.
    idle: AtomicBool,
    clock: Box<Clock>,
    listener: Mutex<Option<Arc<Listener>>>,
}

impl Shared {
    /// Takes one step, which changes the state at most once, and then tells the listener.
    fn step<T>(&self, step: impl FnOnce(&mut Machine, &Clock) -> T) -> T {
        let mut machine = self.machine.lock();
        let (from, was_idle) = (machine.state(), machine.is_idle());
        let answer = step(&mut machine, &*self.clock);
        let to = machine.state();
        if machine.is_idle() != was_idle {
            self.idle.store(!was_idle, Ordering::Release);
        }
        drop(machine);
        if from != to {
            let listener = self.listener.lock().clone();
            if let Some(listener) = listener {
                listener(from, to);
            }
        }
        answer
    }
}

fn tokio_clock() -> impl Fn() -> Duration {
    let origin = Instant::now();
    move || origin.elapsed()
}

impl CircuitBreaker {
    /// A closed breaker on tokio's clock. It needs no runtime.
    ///
    /// # Errors
    /// If a size or duration is zero, a window is too large, or a threshold is not above 0 and at most 100.
    pub fn new(config: BreakerConfig) -> Result<Self, InvalidSetting> {
        Self::with_clock(config, tokio_clock())
    }

    /// A closed breaker on your own `clock`, which gives the time since any fixed origin and must not call
    /// the breaker.
    ///
    /// # Errors
    /// As for [`CircuitBreaker::new`].
    pub fn with_clock(
        config: BreakerConfig,
        clock: impl Fn() -> Duration + Send + Sync + 'static,
    ) -> Result<Self, InvalidSetting> {
        config.validate()?;
        Ok(Self::around(Machine::new(Some(config)), Box::new(clock)))
    }

    /// A breaker that never opens by itself but can be forced open. While closed, it takes no lock.
    pub fn switch_only() -> Self {
        Self::around(Machine::new(None), Box::new(tokio_clock()))
    }

    fn around(machine: Machine, clock: Box<Clock>) -> Self {
        let idle = AtomicBool::new(machine.is_idle());
        Self {
            shared: Arc::new(Shared {
                machine: Mutex::new(machine),
                idle,
                clock,
                listener: Mutex::new(None),
            }),
        }
    }

    /// Asks leave for one call.
    ///
    /// # Errors
    /// While open or forced open, and while half-open once every permit is taken.
    pub fn try_acquire(&self) -> Result<BreakerPermit, CircuitOpen> {
        if self.shared.idle.load(Ordering::Acquire) {
            return Ok(BreakerPermit { issuer: None });
        }
        // The permit exists before the listener runs, so that a panic in there cannot leak it.
        self.shared.step(|machine, clock| {
            machine.acquire(clock).map(|epoch| BreakerPermit { issuer: Some((self.clone(), epoch)) })
        })
    }

    /// The state now. No timer runs: an automatic transition happens when somebody looks.
    pub fn state(&self) -> BreakerState {
        self.read(Machine::state)
    }

    /// The percentage of failed calls in the window or among the probes, or `None` while there are too few
    /// to judge. While open, it is the rate at which the breaker opened.
    pub fn failure_rate(&self) -> Option<f32> {
        self.read(Machine::failure_rate)
    }

    /// Refuses every call until [`CircuitBreaker::close`].
    pub fn force_open(&self) {
        self.shared.step(|machine, _| machine.force_open());
    }

    /// Closes the breaker, from any state, with an empty window.
    pub fn close(&self) {
        self.shared.step(|machine, _| machine.close());
    }

    /// Calls `listener(from, to)` after each change of state, in place of any earlier listener.
    ///
    /// It runs on the thread that made the change, with no lock held. So it may use the breaker, and changes
    /// that race on different threads may reach it in either order.
    pub fn on_transition(&self, listener: impl Fn(BreakerState, BreakerState) + Send + Sync + 'static) {
        let _earlier = self.shared.listener.lock().replace(Arc::new(listener));
    }

    /// Changes the settings and keeps the state, and the window too if its kind and size are the same.
    /// `None` leaves [only a switch](CircuitBreaker::switch_only), which is closed unless it was forced open.
    ///
    /// # Errors
    /// As for [`CircuitBreaker::new`]; the old settings then stay.
    pub fn reconfigure(&self, config: Option<BreakerConfig>) -> Result<(), InvalidSetting> {
        config.as_ref().map_or(Ok(()), BreakerConfig::validate)?;
        self.shared.step(|machine, clock| machine.reconfigure(config, clock));
        Ok(())
    }

    fn read<T>(&self, read: impl FnOnce(&Machine) -> T) -> T {
        self.shared.step(|machine, clock| {
            machine.catch_up(clock);
            read(machine)
        })
    }
}

impl fmt::Debug for CircuitBreaker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.shared.machine.lock().state();
        formatter.debug_struct("CircuitBreaker").field("state", &state).finish_non_exhaustive()
    }
}

/// Leave for one call. Dropping it records nothing, and lets another call be the half-open probe.
#[derive(Debug)]
#[must_use = "record the call's result on the permit"]
pub struct BreakerPermit {
    issuer: Option<(CircuitBreaker, Epoch)>,
}

impl BreakerPermit {
    /// Records the call's result, unless the breaker has changed state since it gave this permit.
    pub fn record(mut self, failed: bool, duration: Duration) {
        if let Some((breaker, epoch)) = self.issuer.take() {
            breaker.shared.step(|machine, clock| machine.record(epoch, failed, duration, clock));
        }
    }
}

impl Drop for BreakerPermit {
    fn drop(&mut self) {
        if let Some((breaker, epoch)) = &self.issuer {
            breaker.shared.machine.lock().release(*epoch);
        }
    }
}
