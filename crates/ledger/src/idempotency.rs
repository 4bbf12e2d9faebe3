/// A customer's name for one request: 1 to 255 printable ASCII characters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IdempotencyKey(String);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidIdempotencyKey {
    #[error("must be 1 to 255 characters long")]
    Length,
    #[error("must be printable ASCII")]
    Character,
    #[error("is malformed: in quotes, a `\"` or `\\` needs a `\\` before it, and the quote must be closed")]
    Quoting,
}

impl IdempotencyKey {
    /// The bare and the quoted spelling are the same key.
    pub fn parse(header: &[u8]) -> Result<Self, InvalidIdempotencyKey> {
        if !header.iter().all(|byte| matches!(byte, b' '..=b'~')) {
            return Err(InvalidIdempotencyKey::Character);
        }
        let text: String = header.iter().copied().map(char::from).collect();
        let key = match text.strip_prefix('"') {
            Some(quoted) => unquote(quoted).ok_or(InvalidIdempotencyKey::Quoting)?,
            None => text,
        };
        if (1..=255).contains(&key.len()) { Ok(Self(key)) } else { Err(InvalidIdempotencyKey::Length) }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn unquote(after_quote: &str) -> Option<String> {
    let (mut key, mut characters) = (String::new(), after_quote.chars());
    loop {
        match characters.next()? {
            '"' => return characters.next().is_none().then_some(key),
            '\\' => key.push(characters.next().filter(|escaped| matches!(escaped, '"' | '\\'))?),
            plain => key.push(plain),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_are_only_a_spelling() {
        assert_eq!(IdempotencyKey::parse(br#""a\"b\\""#), IdempotencyKey::parse(br#"a"b\"#));
        assert_eq!(
            IdempotencyKey::parse(format!("\"{}\"", "k".repeat(255)).as_bytes()).unwrap().as_str().len(),
            255
        );
    }

    #[test]
    fn malformed_keys_are_refused() {
        for text in ["", "\"\"", "\"open", "\"a\"b", "\"a\\n\"", "é", "a\tb", &"k".repeat(256)] {
            assert!(IdempotencyKey::parse(text.as_bytes()).is_err(), "{text:?}");
        }
    }
}
