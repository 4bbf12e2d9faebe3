use std::fmt::Display;

use super::ConfigError;
use super::value::Value;

/// A table whose keys are all known ones.
pub struct Table<'a> {
    whole: Value<'a>,
    entries: Vec<(&'a str, Value<'a>)>,
}

impl<'a> Table<'a> {
    pub fn new(whole: &Value<'a>, known: &[&str]) -> Result<Self, ConfigError> {
        let entries = whole.entries()?;
        match entries.iter().find(|(key, _)| !known.contains(key)) {
            Some((_, value)) => {
                Err(value.error(format!("unknown key; expected one of: {}", known.join(", "))))
            }
            None => Ok(Self { whole: whole.clone(), entries }),
        }
    }

    pub fn whole(&self) -> &Value<'a> {
        &self.whole
    }

    pub fn get(&self, key: &str) -> Option<&Value<'a>> {
        self.entries.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Value<'a>) -> Result<T, ConfigError>,
    ) -> Result<Option<T>, ConfigError> {
        self.get(key).map(read).transpose()
    }

    /// `hint` says what to write if the key is missing.
    pub fn required(&self, key: &str, hint: &str) -> Result<&Value<'a>, ConfigError> {
        self.get(key).ok_or_else(|| self.error(key, format!("missing; {hint}")))
    }

    /// An error at the line of `key`, or at that of the table if it lacks the key.
    pub fn error(&self, key: &str, message: impl Display) -> ConfigError {
        let offset = self.get(key).unwrap_or(&self.whole).offset;
        self.whole.document.error(offset, self.whole.path_to(key), message.to_string())
    }
}
