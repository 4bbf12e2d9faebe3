//! The `timeout` table of an upstream or a route.

use super::ConfigError;
use super::table::Table;
use super::value::Value;
use crate::routing::Timeouts;

const KEYS: &[&str] = &["connect", "read", "call", "stream", "upload"];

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
