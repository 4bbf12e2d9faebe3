//! Text files that people hand to Paystile.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{bail, ensure};
use encoding_rs::Encoding;

pub fn read(file: &Path, largest: usize) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(file)?.take(largest as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= largest, "it is over {} MiB; split it", largest >> 20);
    Ok(bytes)
}

/// A byte-order mark overrules `encoding`. Lines come to end with `\n`.
pub fn decode(bytes: &[u8], encoding: &'static Encoding) -> anyhow::Result<String> {
    let (text, encoding, is_malformed) = encoding.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if is_malformed {
        let line = 1 + text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count();
        bail!("line {line} is not {} text; save the file as UTF-8", encoding.name());
    }
    Ok(text)
}
