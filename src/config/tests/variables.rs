//! `${NAME}` against a reader that takes one character at a time.

use proptest::prelude::*;

use super::{SECRET, parse};

fn expand(mut rest: &str) -> Option<String> {
    let mut text = String::new();
    while let Some(letter) = rest.chars().next() {
        let known = [("$${", "${"), ("${SECRET}", SECRET), ("${NESTED}", "${SECRET}")];
        let (written, meant) = match known.into_iter().find(|(written, _)| rest.starts_with(written)) {
            Some(found) => found,
            None if rest.starts_with("${") => return None,
            None => (&rest[..letter.len_utf8()], &rest[..letter.len_utf8()]),
        };
        text += meant;
        rest = &rest[written.len()..];
    }
    Some(text)
}

proptest! {
    #![proptest_config(crate::seeded::cases(512))]

    #[test]
    fn variables_are_replaced_once_and_escapes_are_kept(text in r"([${}é ]|SECRET|\$\{(SECRET|NESTED)\}|\$\$\{){0,7}") {
        let config = parse(&format!("[upstreams.a]\nurl = 'http://a'\n[plans.pro]\npage = 'x{text}'"));
        let page = config.ok().and_then(|config| config.plans["pro"].page.clone());
        prop_assert_eq!(page, expand(&format!("x{text}")));
    }
}
