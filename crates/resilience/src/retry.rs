//! How often to try, and how long to wait in between.

use std::time::Duration;

use crate::setting::{InvalidSetting, require, require_count};

const MAX_ATTEMPTS: u32 = 1000;

/// How often to try, with exponential back-off and jitter. The default is one attempt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RetryPolicy {
    max_attempts: u32,
    wait: Duration,
    multiplier: f64,
    jitter: f64,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self { max_attempts: 1, wait: Duration::ZERO, multiplier: 1.0, jitter: 0.0 }
    }
}

impl RetryPolicy {
    /// `max_attempts` includes the first. The first wait is `wait`, each later one is `multiplier` times
    /// as long, and a `jitter` of j spreads each from 1 − j to 1 + j times its length.
    ///
    /// # Errors
    /// Unless `max_attempts` is from 1 to 1000, `multiplier` is at least 1 and `jitter` is from 0 to 1.
    pub fn new(
        max_attempts: u32,
        wait: Duration,
        multiplier: f64,
        jitter: f64,
    ) -> Result<Self, InvalidSetting> {
        require_count("max_attempts", max_attempts, MAX_ATTEMPTS)?;
        require(
            (1.0..f64::INFINITY).contains(&multiplier),
            "multiplier",
            "finite and at least 1",
            multiplier,
        )?;
        require((0.0..=1.0).contains(&jitter), "jitter", "from 0 to 1", jitter)?;
        Ok(Self { max_attempts, wait, multiplier, jitter })
    }

    /// The most attempts that one call gets, the first included.
    pub fn max_attempts(&self) -> u32 {
        self.max_attempts
    }

    /// The wait after `attempt` (counted from 1) has failed, for a `random` number from 0 to 1.
    /// Saturates at [`Duration::MAX`].
    pub fn wait_after(&self, attempt: u32, random: f64) -> Duration {
        let random = if random.is_nan() { 0.5 } else { random.clamp(0.0, 1.0) };
        let spread = 1.0 + self.jitter * (2.0 * random - 1.0);
        let seconds = self.wait.as_secs_f64() * spread;
        if seconds == 0.0 {
            // The growth may be infinite, and zero times that is not a number.
            return Duration::ZERO;
        }
        let growth = self.multiplier.powf(f64::from(attempt.saturating_sub(1)));
        Duration::try_from_secs_f64(seconds * growth).unwrap_or(Duration::MAX)
    }

    /// How long a call takes if every attempt lasts `per_attempt` and every wait is its longest.
    pub fn worst_case(&self, per_attempt: Duration) -> Duration {
        (1..self.max_attempts)
            .map(|attempt| self.wait_after(attempt, 1.0))
            .fold(per_attempt.saturating_mul(self.max_attempts), Duration::saturating_add)
    }
}
