//! A parsed file that keeps each value's position, for error messages.

use std::env::VarError;
use std::path::Path;

use encoding_rs::UTF_8;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::ConfigError;
use super::value::Value;
use crate::input;

const LARGEST_FILE: usize = 64 << 20;

pub struct Document<'a> {
    pub file: &'a Path,
    pub environment: fn(&str) -> Result<String, VarError>,
    text: &'a str,
    root: Spanned<DeValue<'a>>,
}

pub fn read_file(file: &Path) -> Result<String, ConfigError> {
    input::read(file, LARGEST_FILE).and_then(|bytes| input::decode(&bytes, UTF_8)).map_err(|error| {
        ConfigError {
            file: file.to_owned(),
            line: None,
            key: String::new(),
            message: format!("cannot read the config file: {error}"),
        }
    })
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str, file: &'a Path) -> Result<Self, ConfigError> {
        // The parser's own rendering quotes the line, which may hold a secret.
        let root = DeTable::parse(text).map_err(|error| {
            let line = error.span().map(|span| line_at(text, span.start));
            let key = line.and_then(|line| key_on(text, line)).unwrap_or_default();
            let message = input::with_hint(error.message(), text, line.unwrap_or_default());
            ConfigError { file: file.to_owned(), line, key, message }
        })?;
        let root = Spanned::new(root.span(), DeValue::Table(root.into_inner()));
        Ok(Self { file, environment: |name| std::env::var(name), text, root })
    }

    pub fn root(&self) -> Value<'_> {
        Value { document: self, key: String::new(), offset: 0, node: self.root.get_ref() }
    }

    pub fn error(&self, offset: usize, key: String, message: String) -> ConfigError {
        ConfigError { file: self.file.to_owned(), line: Some(line_at(self.text, offset)), key, message }
    }
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// The key that a line sets, for a file that is too broken to have a tree.
fn key_on(text: &str, line: usize) -> Option<String> {
    let key = text.lines().nth(line - 1)?.split_once('=')?.0.trim();
    key.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)).then(|| key.to_owned())
}
