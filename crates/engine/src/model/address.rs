//! The e-mail addresses that Paystile sends to.

use super::{Problem, text};

/// Plain ASCII, with no quotes, comments or routes, since each of those gives one mailbox more spellings.
#[derive(Clone, Debug)]
pub(crate) struct Address(String);

impl Address {
    pub fn parse(given: &str) -> Result<Self, Problem> {
        let address = text::line("email", given, 254)?;
        let is_word = |word: &str| {
            !word.is_empty()
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "#$&'*+-/=?^_`{|}~".contains(c))
        };
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && label.trim_matches('-') == label
                && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        let is_valid = address.split_once('@').is_some_and(|(local, domain)| {
            local.len() <= 64 && local.split('.').all(is_word) && domain.split('.').all(is_label)
        });
        if !is_valid {
            return Err(Problem::invalid(
                "email",
                "must be one e-mail address in ASCII, such as ops@example.com",
            ));
        }
        Ok(Self(address))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The same for all spellings that reach one inbox: any letter case, any `+tag`, and at Gmail any dots.
    pub fn mailbox(&self) -> String {
        let address = self.0.to_ascii_lowercase();
        let (local, domain) = address.split_once('@').unwrap_or_default();
        let name = local.split('+').next().unwrap_or_default();
        match domain {
            "gmail.com" | "googlemail.com" => format!("{}@gmail.com", name.replace('.', "")),
            _ => format!("{name}@{domain}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_inbox_have_one_mailbox() {
        let mailbox = |address| Address::parse(address).unwrap().mailbox();
        assert_eq!(mailbox(" Dev.Ops+trial+2@Example.COM "), "dev.ops@example.com");
        assert_eq!(mailbox("d.e.v+x@googlemail.com"), "dev@gmail.com");
    }

    #[test]
    fn anything_but_one_plain_address_is_refused() {
        for address in [
            "\"dev\"@example.com",
            "dev(x)@example.com",
            "dev@example.com.",
            "dev%example.com@relay.example",
            "Dev <dev@example.com>",
            "a@example.com,b@example.com",
            "a@example.com\r\nBcc: b@example.com",
            "\u{212a}ey@example.com",
            "dev@[127.0.0.1]",
            "@example.com",
        ] {
            assert_eq!(Address::parse(address).unwrap_err().field(), Some("email"), "{address}");
        }
    }
}
