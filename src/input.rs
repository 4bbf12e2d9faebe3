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

/// Decodes text and normalises line endings to `\n`. A byte-order mark overrides `encoding`.
pub fn decode(bytes: &[u8], encoding: &'static Encoding) -> anyhow::Result<String> {
    let (text, encoding, is_malformed) = encoding.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if is_malformed {
        let line = 1 + text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count();
        bail!("line {line} is not {} text; save the file as UTF-8", encoding.name());
    }
    Ok(text)
}

/// Adds a hint to a parser's `message` if `line` has a look-alike character, as text pasted from the web often
/// does.
pub fn with_hint(message: &str, text: &str, line: usize) -> String {
    let hint = |letter| match letter {
        '\u{a0}' | '\u{202f}' | '\u{3000}' => Some("a no-break or wide space; type an ordinary one"),
        '“' | '”' | '‘' | '’' => Some("curly quotes; type straight ones"),
        _ => None,
    };
    let mut letters =
        line.checked_sub(1).and_then(|index| text.lines().nth(index)).unwrap_or_default().chars();
    match letters.find_map(hint) {
        Some(hint) => format!("{message} (the line has {hint})"),
        None => message.to_owned(),
    }
}
