//! Queries and URL-encoded forms.

use paystile_ledger::{Doubt, Text};

use super::parameters::{
    Content, MOST_PARAMETERS, MOST_READ_BY_ALL, Parameter, TOO_MANY, decode, has_unicode_escape,
};

pub fn parse(text: &[u8]) -> Result<Vec<Parameter<'_>>, Doubt> {
    let mut parameters = Vec::new();
    for (index, pair) in text.split(|&byte| byte == b'&').enumerate() {
        // Older servers also end a parameter at a semicolon.
        let hidden = pair.split(|&byte| byte == b';').skip(1).map(|pair| (pair, false));
        for (pair, is_clear) in [(pair, index < MOST_READ_BY_ALL)].into_iter().chain(hidden) {
            if index.max(parameters.len()) >= MOST_PARAMETERS {
                return Err(TOO_MANY);
            }
            parameters.extend((!text.is_empty()).then(|| parameter(pair, is_clear)));
        }
    }
    Ok(parameters)
}

fn parameter(pair: &[u8], is_clear: bool) -> Parameter<'_> {
    let (name, value) = pair.split_at(memchr::memchr(b'=', pair).unwrap_or(pair.len()));
    // PHP ignores any number of spaces before a name.
    let padding = decode(name).take_while(|&byte| byte == b' ').count();
    let mut decoded = Vec::from_iter(decode(name).skip(padding.saturating_sub(1)).take(Text::LONGEST));
    if has_unicode_escape(name) {
        let shortened = String::from_utf8_lossy(&decoded).to_ascii_lowercase().replace("%u00", "%");
        decoded = decode(shortened.as_bytes()).collect();
    } else if is_clear {
        return Parameter::new(&decoded, Content::UrlEncoded(value.get(1..).unwrap_or_default()));
    }
    Parameter::new(&decoded, Content::Unclear)
}
