//! The reader's language, and the page's text in it.

use http::HeaderMap;
use http::header::ACCEPT_LANGUAGE;
use paystile_engine::{Code, Language};
use paystile_ledger::Currency;

use super::reply::{Cause, Phrase, Refusal};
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

    pub fn say(&self, phrase: &Phrase) -> String {
        let arguments = phrase.arguments.iter().map(|(name, value)| (name.as_str(), value.clone()));
        self.message(&phrase.id, &Vec::from_iter(arguments)).unwrap_or_default()
    }

    /// A plan's title. Only the plan that Paystile adds by itself has one to translate.
    pub fn plan(&self, name: &str) -> String {
        match self.snapshot.config.plans.get(name).map_or(name, |plan| &plan.title) {
            "default" => self.t("default-plan"),
            title => title.to_owned(),
        }
    }

    /// Says what is wrong, by the field's `label`. English takes the engine's text where it has no message.
    pub fn explain(&self, cause: &Cause, label: Option<&str>) -> String {
        let label_of = |field: &str| {
            let own = label.filter(|_| cause.field.as_deref() == Some(field));
            own.map(str::to_owned).or_else(|| self.find(&format!("field-{field}")))
        };
        let code = cause.code.as_str();
        let specific = cause
            .reason
            .iter()
            .chain(&cause.field)
            .find_map(|name| self.find(&format!("problem-{code}-{name}")));
        let message =
            specific.or_else(|| self.find(&format!("problem-{code}"))).or_else(|| self.find("problem-other"));
        match (message, cause.field.as_deref().and_then(label_of)) {
            (Some(message), Some(label)) => format!("{label}: {message}"),
            (Some(message), None) => message,
            (None, _) => {
                let parts = cause.detail.split('`').zip([false, true].into_iter().cycle());
                parts
                    .map(|(part, is_name)| {
                        label_of(part).filter(|_| is_name).unwrap_or_else(|| part.to_owned())
                    })
                    .collect()
            }
        }
    }

    pub fn explain_refusal(&self, Refusal { cause, was_posted, .. }: &Refusal) -> String {
        let why = match cause.code {
            Code::NotFound if *was_posted && cause.reason.is_none() => self.t("gone"),
            _ => self.explain(cause, None),
        };
        match cause.code {
            _ if !was_posted => why,
            // The database may have failed after its commit.
            Code::StoreUnavailable => format!("{why} {}", self.t("check-first")),
            _ => format!("{} {why}", self.t("nothing-changed")),
        }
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
