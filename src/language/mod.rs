//! What pages and mail say, in English and Korean.

use std::fmt::Display;
use std::sync::LazyLock;

use fluent_bundle::FluentResource;
use fluent_bundle::concurrent::FluentBundle;
use paystile_engine::Language;

const MESSAGES: [&str; 2] = [include_str!("en.ftl"), include_str!("ko.ftl")];

static BUNDLES: LazyLock<[FluentBundle<FluentResource>; 2]> = LazyLock::new(|| {
    [Language::English, Language::Korean].map(|language| {
        let mut bundle = FluentBundle::new_concurrent(language.as_str().parse().into_iter().collect());
        bundle.set_use_isolating(false);
        let resource = FluentResource::try_new(MESSAGES[language as usize].to_owned());
        bundle.add_resource_overriding(resource.unwrap_or_else(|(readable_part, _)| readable_part));
        bundle
    })
});

pub fn message<'a>(
    language: Language,
    id: &str,
    arguments: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Option<String> {
    let (bundle, arguments) = (&BUNDLES[language as usize], arguments.into_iter().collect());
    Some(
        bundle
            .format_pattern(bundle.get_message(id)?.value()?, Some(&arguments), &mut Vec::new())
            .into_owned(),
    )
}

/// With a comma between thousands, as both languages write it.
pub fn number(value: impl Display) -> String {
    let text = value.to_string();
    let (digits, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
    let mut grouped = String::new();
    for (position, digit) in digits.char_indices() {
        let follows_digit = grouped.ends_with(|last: char| last.is_ascii_digit());
        grouped.extend((follows_digit && (digits.len() - position).is_multiple_of(3)).then_some(','));
        grouped.push(digit);
    }
    grouped + fraction
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(messages: &str) -> Vec<&str> {
        let ids = messages.lines().filter_map(|line| Some(line.split_once(" = ")?.0));
        ids.filter(|id| !id.starts_with("problem-")).collect()
    }

    #[test]
    fn both_languages_say_everything() {
        assert_eq!(ids(MESSAGES[0]), ids(MESSAGES[1]));
        assert!(MESSAGES.iter().all(|messages| FluentResource::try_new((*messages).to_owned()).is_ok()));
    }

    #[test]
    fn thousands_are_grouped() {
        assert_eq!(
            [0, 999, 1000, -123_456, 1_234_567].map(number),
            ["0", "999", "1,000", "-123,456", "1,234,567"]
        );
    }
}
