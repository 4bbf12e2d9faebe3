//! `[mail]`

use std::fmt;
use std::path::PathBuf;

use lettre::message::Mailbox;
use paystile_engine::{Authorities, Language};
use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::table::Table;
use super::upstreams::authorities;
use super::{ConfigError, Server};

const KEYS: &[&str] = &["from", "smtp", "folder", "ca_file", "language"];

#[derive(Debug, Clone)]
pub struct Mail {
    pub from: Mailbox,
    pub transport: MailTransport,
    /// For a reader whose language is not known.
    pub language: Language,
}

#[derive(Debug, Clone)]
pub enum MailTransport {
    Smtp(Smtp),
    Folder(PathBuf),
}

#[derive(Clone)]
pub struct Smtp {
    pub host: String,
    pub port: u16,
    pub security: SmtpSecurity,
    /// The user name and the password.
    pub login: Option<(String, String)>,
    /// Trusted besides the system's roots.
    pub authorities: Authorities,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SmtpSecurity {
    Tls,
    StartTls,
    /// Only for a relay on this machine that takes no password.
    Plain,
}

impl fmt::Debug for Smtp {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

pub fn read(root: &Table<'_>, server: &Server) -> Result<Option<Mail>, ConfigError> {
    let Some(table) = root.optional("mail", |value| value.table(KEYS))? else { return Ok(None) };
    if server.public_url.is_none() {
        return Err(root.error("mail", "needs `server.public_url`, which its links start with"));
    }
    let from = table.required("from", r#"give the sender, such as "Example API <api@example.com>""#)?;
    let from =
        from.parsed(|text| text.parse().map_err(|_| "expected an address, or a name and then <address>"))?;
    let trusted = table.optional("ca_file", authorities)?;
    let transport = match (table.get("smtp"), table.get("folder")) {
        (Some(url), None) => MailTransport::Smtp(url.parsed(|url| parse_smtp(url, trusted))?),
        (None, Some(folder)) => MailTransport::Folder(folder.path()?),
        (Some(_), Some(_)) => return Err(table.error("folder", "cannot be given with `smtp`; give one")),
        (None, None) => return Err(table.error("smtp", "missing; give the mail server's URL, or a `folder`")),
    };
    let language = table.optional("language", |value| value.parsed(str::parse))?;
    Ok(Some(Mail { from, transport, language: language.unwrap_or(Language::English) }))
}

fn parse_smtp(text: &str, trusted: Option<Authorities>) -> Result<Smtp, &'static str> {
    const EXPECTED: &str = "expected smtps://USER:PASSWORD@HOST or smtp://USER:PASSWORD@HOST, with no path or query; \
        percent-encode `/`, `?`, `#` and `%` in the password";
    let url = Url::parse(text).map_err(|_| EXPECTED)?;
    if url.query().is_some() || url.fragment().is_some() || !matches!(url.path(), "" | "/") {
        return Err(EXPECTED);
    }
    let decode = |part| percent_decode_str(part).decode_utf8().map(String::from).map_err(|_| EXPECTED);
    let login = match url.username() {
        "" => None,
        user => Some((decode(user)?, decode(url.password().unwrap_or_default())?)),
    };
    let (host, is_loopback) = match Host::parse(url.host_str().ok_or(EXPECTED)?).map_err(|_| EXPECTED)? {
        Host::Domain(name) => (name.clone(), name == "localhost"),
        Host::Ipv4(address) => (address.to_string(), address.is_loopback()),
        Host::Ipv6(address) => (address.to_string(), address.is_loopback()),
    };
    let (security, port) = match url.scheme() {
        "smtps" => (SmtpSecurity::Tls, 465),
        "smtp" if is_loopback && login.is_none() && trusted.is_none() => (SmtpSecurity::Plain, 25),
        "smtp" => (SmtpSecurity::StartTls, 587),
        _ => return Err(EXPECTED),
    };
    Ok(Smtp {
        host,
        port: url.port().unwrap_or(port),
        security,
        login,
        authorities: trusted.unwrap_or_default(),
    })
}
