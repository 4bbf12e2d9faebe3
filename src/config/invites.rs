//! `[invites]`

use super::ConfigError;
use super::table::Table;

pub const DEFAULT_DIGITS: u8 = 4;

/// The number of digits in an invite code.
pub fn read(root: &Table<'_>) -> Result<u8, ConfigError> {
    let Some(table) = root.optional("invites", |value| value.table(&["digits"]))? else {
        return Ok(DEFAULT_DIGITS);
    };
    Ok(table.optional("digits", |value| value.integer(4..=12))?.unwrap_or(DEFAULT_DIGITS))
}
