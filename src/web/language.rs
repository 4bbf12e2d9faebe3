//! English and Korean.

use std::sync::LazyLock;

use fluent_bundle::concurrent::FluentBundle;
use fluent_bundle::{FluentArgs, FluentResource};
use http::HeaderMap;
use http::header::ACCEPT_LANGUAGE;
use paystile_engine::Problem;
use paystile_ledger::Currency;

use super::{Ui, cookie};

pub const COOKIE: &str = "paystile_language";

paystile_ledger::named_enum! {
    Language { English = "en", Korean = "ko" }
}

const MESSAGES: [&str; 2] = [include_str!("locales/en.ftl"), include_str!("locales/ko.ftl")];

static BUNDLES: LazyLock<[FluentBundle<FluentResource>; 2]> = LazyLock::new(|| {
    [Language::English, Language::Korean].map(|language| {
        let mut bundle = FluentBundle::new_concurrent(language.as_str().parse().into_iter().collect());
        bundle.set_use_isolating(false);
        let resource = FluentResource::try_new(MESSAGES[language as usize].to_owned());
        bundle.add_resource_overriding(resource.unwrap_or_else(|(readable_part, _)| readable_part));
        bundle
    })
});

impl Language {
    /// The language from the `lang` parameter or its cookie, else the one that `Accept-Language` prefers.
    pub fn of(chosen: Option<&str>, headers: &HeaderMap) -> Self {
        let accepted = headers.get(ACCEPT_LANGUAGE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let chosen = chosen.into_iter().chain(cookie::get(headers, COOKIE)).map(str::to_owned);
        let mut wishes = chosen.chain(
            accept_language::parse_with_quality(accepted)
                .into_iter()
                .filter(|(_, weight)| *weight > 0.0)
                .map(|(tag, _)| tag),
        );
        wishes
            .find_map(|tag| tag.split('-').next()?.to_ascii_lowercase().parse().ok())
            .unwrap_or(Self::English)
    }

    fn message(self, id: &str, arguments: &FluentArgs<'_>) -> Option<String> {
        let bundle = &BUNDLES[self as usize];
        Some(
            bundle
                .format_pattern(bundle.get_message(id)?.value()?, Some(arguments), &mut Vec::new())
                .into_owned(),
        )
    }
}

impl Ui {
    /// Any message may name the books' `$zone` and `$currency`.
    pub fn find(&self, id: &str) -> Option<String> {
        let currency = self.currency.map_or("", Currency::code);
        let arguments = [("zone", self.zone.as_str()), ("currency", currency)].into_iter().collect();
        self.language.message(id, &arguments)
    }

    pub fn t(&self, id: &str) -> String {
        self.find(id).unwrap_or_else(|| id.to_owned())
    }

    pub fn fill(&self, id: &str, arguments: &[(&str, String)]) -> String {
        let arguments = arguments.iter().map(|(name, value)| (*name, value.as_str())).collect();
        self.language.message(id, &arguments).unwrap_or_else(|| id.to_owned())
    }

    /// Translates one of the API's identifiers, such as an outcome.
    pub fn name(&self, kind: &str, name: &str) -> String {
        self.find(&format!("{kind}-{name}")).unwrap_or_else(|| name.to_owned())
    }

    /// Translates a problem, and falls back to the engine's English text if there is no translation.
    pub fn explain(&self, problem: &Problem) -> String {
        let code = problem.code().as_str();
        let for_field = problem.field().and_then(|field| self.find(&format!("problem-{code}-{field}")));
        for_field
            .or_else(|| self.find(&format!("problem-{code}")))
            .unwrap_or_else(|| problem.to_string().replace('`', ""))
    }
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
    fn the_browsers_favourite_wins() {
        let of = |accepted: &str| {
            Language::of(None, &HeaderMap::from_iter([(ACCEPT_LANGUAGE, accepted.parse().unwrap())]))
        };
        assert_eq!(of("fr, en;q=0.5, ko-KR;q=0.8"), Language::Korean);
        assert_eq!(of("ko;q=0, de"), Language::English);
    }
}
