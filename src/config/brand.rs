//! `[brand]`

use bytes::Bytes;
use url::Url;

use super::ConfigError;
use super::value::Value;
use super::webhooks::parse_url;

const KEYS: &[&str] = &["name", "logo", "support_email", "docs_url", "terms_url"];
const LARGEST_LOGO: u64 = 1 << 20;

/// How the seller appears on customers' pages and in mail.
#[derive(Debug, Clone)]
pub struct Brand {
    pub name: String,
    pub logo: Option<Logo>,
    pub support_email: Option<lettre::Address>,
    pub docs_url: Option<Url>,
    pub terms_url: Option<Url>,
}

#[derive(Debug, Clone)]
pub struct Logo {
    pub media_type: &'static str,
    pub bytes: Bytes,
}

impl Default for Brand {
    fn default() -> Self {
        Self { name: "Paystile".to_owned(), logo: None, support_email: None, docs_url: None, terms_url: None }
    }
}

pub fn read(value: &Value<'_>) -> Result<Brand, ConfigError> {
    let table = value.table(KEYS)?;
    let address =
        |value: &Value<'_>| value.parsed(|text| text.parse().map_err(|_| "expected an e-mail address"));
    Ok(Brand {
        name: table.optional("name", |value| value.parsed(parse_name))?.unwrap_or(Brand::default().name),
        logo: table.optional("logo", logo)?,
        support_email: table.optional("support_email", address)?,
        docs_url: table.optional("docs_url", |value| value.parsed(parse_url))?,
        terms_url: table.optional("terms_url", |value| value.parsed(parse_url))?,
    })
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    let name = text.trim();
    let is_valid = (1..=100).contains(&name.chars().count()) && !name.contains(char::is_control);
    is_valid.then(|| name.to_owned()).ok_or("expected one line of at most 100 characters")
}

fn logo(value: &Value<'_>) -> Result<Logo, ConfigError> {
    let path = value.path()?;
    let media_type = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("svg") => "image/svg+xml",
        Some("png") => "image/png",
        Some("jpg" | "jpeg") => "image/jpeg",
        Some("webp") => "image/webp",
        _ => return Err(value.error("expected a .svg, .png, .jpg or .webp file")),
    };
    let unreadable = |error| value.error(format!("cannot read {}: {error}", path.display()));
    if path.metadata().map_err(unreadable)?.len() > LARGEST_LOGO {
        return Err(value.error("the file is larger than 1 MiB"));
    }
    Ok(Logo { media_type, bytes: std::fs::read(&path).map_err(unreadable)?.into() })
}
