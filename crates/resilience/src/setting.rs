//! The error for a setting that cannot work.

use std::fmt::{Debug, Display};

/// A setting that cannot work. Its message gives the rule and the value that broke it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{setting} must be {rule}, not {value}")]
pub struct InvalidSetting {
    setting: &'static str,
    rule: String,
    value: String,
}

impl InvalidSetting {
    /// The name of the parameter or setter at fault, such as `failure_rate_threshold`.
    pub fn setting(&self) -> &'static str {
        self.setting
    }
}

pub(crate) fn require(
    holds: bool,
    setting: &'static str,
    rule: impl Display,
    value: impl Debug,
) -> Result<(), InvalidSetting> {
    if holds {
        return Ok(());
    }
    Err(InvalidSetting { setting, rule: rule.to_string(), value: format!("{value:?}") })
}

pub(crate) fn require_count(setting: &'static str, value: u32, max: u32) -> Result<(), InvalidSetting> {
    require((1..=max).contains(&value), setting, format_args!("from 1 to {max}"), value)
}
