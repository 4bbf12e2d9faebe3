//! The `timeout` table of an upstream or a route.

use std::time::Duration;

use super::ConfigError;
use super::table::Table;
use super::value::Value;

const KEYS: &[&str] = &["connect", "read", "call", "stream", "upload"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Timeouts {
    pub connect: Duration,
    /// The longest silence.
    pub read: Duration,
    /// One attempt, until the response starts going to the caller.
    pub call: Duration,
    /// The rest of the response.
    pub stream: Duration,
    /// All the waiting for a request's body.
    pub upload: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            connect: Duration::from_secs(1),
            read: Duration::from_secs(30),
            call: Duration::from_secs(30),
            stream: Duration::from_hours(1),
            upload: Duration::from_mins(10),
        }
    }
}

/// Reads the `timeout` of `owner`; what it leaves out comes from `base`.
pub fn read(owner: &Table<'_>, base: Timeouts) -> Result<Timeouts, ConfigError> {
    let Some(table) = owner.optional("timeout", |value| value.table(KEYS))? else { return Ok(base) };
    Ok(Timeouts {
        connect: table.optional("connect", Value::positive_duration)?.unwrap_or(base.connect),
        read: table.optional("read", Value::positive_duration)?.unwrap_or(base.read),
        call: table.optional("call", Value::positive_duration)?.unwrap_or(base.call),
        stream: table.optional("stream", Value::positive_duration)?.unwrap_or(base.stream),
        upload: table.optional("upload", Value::positive_duration)?.unwrap_or(base.upload),
    })
}
