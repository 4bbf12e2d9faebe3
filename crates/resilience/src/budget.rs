//! The time that one call may take in all.

use std::time::Duration;

use crate::setting::{InvalidSetting, require};

/// The time that all attempts and waits of one call may take together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    available: Duration,
}

impl Budget {
    pub(crate) const UNLIMITED: Self = Self { available: Duration::MAX };

    /// Takes the `total` promised to your own caller and the `reserve` that you keep of it for other work.
    ///
    /// # Errors
    /// If the reserve is not below the total.
    pub fn new(total: Duration, reserve: Duration) -> Result<Self, InvalidSetting> {
        require(!total.is_zero(), "total", "above zero", total)?;
        require(reserve < total, "reserve", format_args!("below the total of {total:?}"), reserve)?;
        Ok(Self { available: total - reserve })
    }

    /// The total less the reserve.
    pub fn available(&self) -> Duration {
        self.available
    }
}
