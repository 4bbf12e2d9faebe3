//! The reader's language, and the page's text in it.

use http::HeaderMap;
use http::header::ACCEPT_LANGUAGE;
use paystile_engine::{Language, Problem};
use paystile_ledger::Currency;

use super::{Ui, cookie};
use crate::language::message;

pub const COOKIE: &str = "paystile_language";

/// The language from the `lang` parameter or its cookie, else the one that `Accept-Language` prefers.
pub fn choose(chosen: Option<&str>, headers: &HeaderMap) -> Language {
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
        .unwrap_or(Language::English)
}

impl Ui {
    pub fn find(&self, id: &str) -> Option<String> {
        self.message(id, &[])
    }

    pub fn t(&self, id: &str) -> String {
        self.fill(id, &[])
    }

    pub fn fill(&self, id: &str, arguments: &[(&str, String)]) -> String {
        self.message(id, arguments).unwrap_or_else(|| id.to_owned())
    }

    /// Any message may name the books' `$zone` and `$currency`.
    fn message(&self, id: &str, arguments: &[(&str, String)]) -> Option<String> {
        let books = [("zone", self.zone.as_str()), ("currency", self.currency.map_or("", Currency::code))];
        message(
            self.language,
            id,
            books.into_iter().chain(arguments.iter().map(|(name, value)| (*name, value.as_str()))),
        )
    }

    /// Translates one of the API's identifiers, such as an outcome.
    pub fn name(&self, kind: &str, name: &str) -> String {
        self.find(&format!("{kind}-{}", name.replace('.', "-"))).unwrap_or_else(|| name.to_owned())
    }

    /// Translates a problem, and falls back to the engine's English text if there is no translation.
    pub fn explain(&self, problem: &Problem) -> String {
        let code = problem.code().as_str();
        let mut causes = problem.reason().into_iter().chain(problem.field());
        causes
            .find_map(|cause| self.find(&format!("problem-{code}-{cause}")))
            .or_else(|| self.find(&format!("problem-{code}")))
            .unwrap_or_else(|| problem.to_string().replace('`', ""))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_browsers_favourite_wins() {
        let of = |accepted: &str| {
            choose(None, &HeaderMap::from_iter([(ACCEPT_LANGUAGE, accepted.parse().unwrap())]))
        };
        assert_eq!(of("fr, en;q=0.5, ko-KR;q=0.8"), Language::Korean);
        assert_eq!(of("ko;q=0, de"), Language::English);
    }
}
