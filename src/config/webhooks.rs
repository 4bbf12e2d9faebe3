//! `[[webhooks]]`

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use paystile_engine::webhook_destination;
use sha2::{Digest, Sha256};
use url::Url;

use super::ConfigError;
use super::table::Table;
use super::value::check_name;
use crate::signature::SigningKey;

/// The least that Standard Webhooks allows. A shorter secret works, with a warning.
const SAFE_SECRET_BYTES: usize = 24;

#[derive(Clone)]
pub struct Webhook {
    /// The name that is stored and shown instead of the URL, which may hold a secret.
    pub destination: String,
    pub url: Url,
    pub key: SigningKey,
    has_short_secret: bool,
}

impl Webhook {
    pub fn warning(&self) -> Option<String> {
        self.has_short_secret.then(|| {
            format!(
                "the secret of {} has under {SAFE_SECRET_BYTES} bytes, so it may be guessed and events forged; \
                 make one with: echo whsec_$(openssl rand -base64 32)",
                self.destination
            )
        })
    }
}

impl PartialEq for Webhook {
    fn eq(&self, other: &Self) -> bool {
        // Two keys are the same if they sign alike.
        (&self.destination, &self.url, self.key.sign("", 0, ""))
            == (&other.destination, &other.url, other.key.sign("", 0, ""))
    }
}

impl fmt::Debug for Webhook {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.destination)
    }
}

pub fn read(root: &Table<'_>) -> Result<Vec<Webhook>, ConfigError> {
    let Some(list) = root.get("webhooks") else { return Ok(Vec::new()) };
    let mut names = Vec::new();
    list.list(|value| {
        let table = value.table(&["name", "url", "secret"])?;
        let url = table.required("url", "give the address to send events to")?.parsed(parse_url)?;
        let (key, secret_bytes) =
            table.required("secret", "give the secret to sign events with")?.parsed(parse_secret)?;
        let name = table.optional("name", |value| value.parsed(check_name))?.unwrap_or_else(|| name_of(&url));
        if names.contains(&name) {
            let key = if table.get("name").is_some() { "name" } else { "url" };
            return Err(table.error(key, format!("another webhook has this {key}")));
        }
        let destination = webhook_destination(&name);
        names.push(name);
        Ok(Webhook { destination, url, key, has_short_secret: secret_bytes < SAFE_SECRET_BYTES })
    })
}

pub(super) fn parse_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("expected an http or https URL")
}

/// The key, and its length in bytes.
fn parse_secret(text: &str) -> Result<(SigningKey, usize), &'static str> {
    let text = text.trim();
    let bytes = STANDARD_NO_PAD.decode(text.strip_prefix("whsec_").unwrap_or(text).trim_end_matches('='));
    bytes
        .ok()
        .and_then(|bytes| Some((SigningKey::new(&bytes)?, bytes.len())))
        .ok_or("expected `whsec_` and then base64; make one with: echo whsec_$(openssl rand -base64 32)")
}

fn name_of(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default().replace(['[', ']'], "");
    format!("{host}-{}", hex::encode(&Sha256::digest(url.as_str())[..4]))
}
