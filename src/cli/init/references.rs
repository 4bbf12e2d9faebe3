//! Follows a path item's `$ref`, within its file and into other local files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, anyhow, bail, ensure};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};
use url::Url;

use super::document;

const MOST_REFERENCES: usize = 16;
/// For all the other files together: their text, and the values that it expands to.
const MOST_BYTES: u64 = 256 << 20;

pub struct File {
    pub path: PathBuf,
    pub contents: Value,
}

/// The files that references have led to. Each is read once, even if that fails.
#[derive(Default)]
pub struct References {
    files: HashMap<PathBuf, Result<Rc<File>, String>>,
    bytes: u64,
}

impl References {
    /// A path item of `file`, together with those that its `$ref` leads to.
    pub fn resolve(&mut self, file: &Rc<File>, item: &Value) -> anyhow::Result<Map<String, Value>> {
        let (mut file, mut item, mut merged) = (Rc::clone(file), item, Map::new());
        for _ in 0..MOST_REFERENCES {
            for (key, value) in item.as_object().context("it is not a mapping of methods to operations")? {
                merged.entry(key).or_insert_with(|| value.clone());
            }
            let Some(reference) = item.get("$ref") else { return Ok(merged) };
            let reference = reference.as_str().context("its `$ref` is not text")?.trim().to_owned();
            let (location, pointer) = reference.split_once('#').unwrap_or((&reference, ""));
            if !location.is_empty() {
                let other = self.open(&file.path, location);
                file = other.map_err(|why| anyhow!("`$ref` {reference} cannot be read: {why:#}"))?;
            }
            item = file
                .contents
                .pointer(&percent_decode_str(pointer).decode_utf8_lossy())
                .with_context(|| format!("`$ref` {reference} leads nowhere"))?;
        }
        bail!("its `$ref` goes in a circle, or through more than {MOST_REFERENCES} others")
    }

    fn open(&mut self, from: &Path, location: &str) -> anyhow::Result<Rc<File>> {
        let relative = percent_decode_str(location).decode_utf8_lossy();
        ensure!(
            Url::parse(location).is_err() && !relative.starts_with("//"),
            "only local files are followed; save it beside the document, and refer to it by its path"
        );
        let path = from.parent().unwrap_or(from).join(&*relative).canonicalize()?;
        let file = match self.files.get(&path) {
            Some(known) => known.clone(),
            None => {
                let file = self.read(&path).map_err(|why| format!("{why:#}"));
                self.files.insert(path, file.clone());
                file
            }
        };
        file.map_err(anyhow::Error::msg)
    }

    fn read(&mut self, path: &Path) -> anyhow::Result<Rc<File>> {
        let metadata = path.metadata()?;
        // Reading a pipe or a device might never end.
        ensure!(metadata.is_file(), "it is not a file");
        ensure!(self.bytes < MOST_BYTES, "the files before it take over {} MiB", MOST_BYTES >> 20);
        self.bytes = self.bytes.saturating_add(metadata.len());
        let contents = document::read(path)?;
        self.bytes = self.bytes.saturating_add(size_in_memory(&contents) as u64);
        Ok(Rc::new(File { path: path.to_owned(), contents }))
    }
}

fn size_in_memory(value: &Value) -> usize {
    let inside = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size_in_memory).sum(),
        Value::Object(fields) => fields.iter().map(|(key, value)| key.len() + size_in_memory(value)).sum(),
        _ => 0,
    };
    size_of::<Value>() + inside
}
