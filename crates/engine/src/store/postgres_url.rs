//! A `postgres://` URL, with libpq's TLS parameters, of which the driver knows only some.

use std::path::Path;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::StoreError;
use crate::tls::{self, Authorities, Trust};

/// Finds what is wrong with a URL without connecting. The message never has the password.
pub fn check_postgres_url(url: &str) -> Result<(), String> {
    read(url).map(drop)
}

pub(super) fn parse(url: &str) -> Result<(Config, MakeRustlsConnect), String> {
    let (config, trust) = read(url)?;
    let mut client = tls::client(trust)?;
    // `sslnegotiation=direct` requires it.
    client.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok((config, MakeRustlsConnect::new(client)))
}

fn read(url: &str) -> Result<(Config, Trust), String> {
    // As for the driver, a `?` in the password does not start the parameters.
    let (credentials, rest) = url.split_at(url.find('@').unwrap_or(0));
    let (address, parameters) = rest.split_once('?').unwrap_or((rest, ""));
    let (mut mode, mut root, mut for_driver) = (None, None, Vec::new());
    for parameter in parameters.split('&').filter(|parameter| !parameter.is_empty()) {
        let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
        let value = percent_decode_str(value).decode_utf8_lossy();
        match (name, &*value) {
            ("sslmode", _) => mode = Some(value),
            ("ssl", "true") => mode = Some("require".into()),
            ("sslrootcert", _) => root = Some(value).filter(|path| !path.is_empty()),
            ("gssencmode", "disable" | "prefer") | ("sslcompression", "0") | ("sslsni", "1") => {}
            ("sslcert" | "sslkey" | "sslpassword", _) => {
                return Err(format!("`{name}`: client certificates are not supported; use a password"));
            }
            _ => for_driver.push(parameter),
        }
    }
    let mut config: Config = format!("{credentials}{address}?{}", for_driver.join("&"))
        .parse()
        .map_err(|error: tokio_postgres::Error| StoreError::other(error).to_string())?;
    if config.get_hosts().is_empty() {
        // The driver starts no handshake without a name.
        for address in config.get_hostaddrs().to_vec() {
            config.host(address.to_string());
        }
    }
    let (mode, trust) = protection(mode.as_deref(), root.as_deref())?;
    let over_tcp = config.get_hosts().iter().any(|host| matches!(host, Host::Tcp(_)));
    config.ssl_mode(if over_tcp || !config.get_hostaddrs().is_empty() { mode } else { SslMode::Disable });
    Ok((config, trust))
}

fn protection(mode: Option<&str>, root: Option<&str>) -> Result<(SslMode, Trust), String> {
    let file = |path| Authorities::in_file(Path::new(path)).map_err(|why| format!("`sslrootcert`: {why}"));
    let default = if root == Some("system") { "verify-full" } else { "prefer" };
    Ok(match (mode.unwrap_or(default), root) {
        ("disable", _) => (SslMode::Disable, Trust::Anyone),
        ("prefer", None) => (SslMode::Prefer, Trust::Anyone),
        ("require", None) => (SslMode::Require, Trust::Anyone),
        ("verify-full", None | Some("system")) => {
            (SslMode::Require, Trust::IssuerAndName(Authorities::of_system()?))
        }
        // Anyone can get a certificate from a public authority, so only its name proves something.
        ("prefer" | "require" | "verify-ca", None | Some("system")) => {
            return Err(
                "give `sslrootcert` a file, or use `sslmode=verify-full` with the system's CAs".into()
            );
        }
        ("prefer", Some(path)) => (SslMode::Prefer, Trust::Issuer(file(path)?)),
        ("require" | "verify-ca", Some(path)) => (SslMode::Require, Trust::Issuer(file(path)?)),
        ("verify-full", Some(path)) => (SslMode::Require, Trust::IssuerAndName(file(path)?)),
        _ => return Err("`sslmode` must be disable, prefer, require, verify-ca or verify-full".into()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_urls_as_hosting_services_write_them() {
        for (url, mode) in [
            ("postgres://u:p?w@db/books", SslMode::Prefer),
            ("postgresql://u:p%3Fw@db/books?sslmode=require&channel_binding=require", SslMode::Require),
            ("postgres://u:p?w@a:1,b:2/books?ssl=true&gssencmode=disable&", SslMode::Require),
            ("postgres://u:p?w@db/books?sslmode=disable&sslrootcert=absent.pem", SslMode::Disable),
            ("postgres://u:p?w@/books?host=/run/postgresql&sslmode=require", SslMode::Disable),
            ("postgres://u:p?w@/books?hostaddr=127.0.0.1&sslmode=require", SslMode::Require),
        ] {
            let (config, _) = parse(url).unwrap();
            assert_eq!((config.get_ssl_mode(), config.get_dbname()), (mode, Some("books")), "{url}");
            assert_eq!(config.get_password(), Some(&b"p?w"[..]));
            assert!(!config.get_hosts().is_empty());
        }
        assert!(rustls::crypto::CryptoProvider::get_default().is_none());
    }

    #[test]
    fn names_what_is_unsupported() {
        for (parameters, cause) in [
            ("sslmode=allow", "must be disable, prefer"),
            ("sslmode=verify-ca", "give `sslrootcert` a file"),
            ("sslmode=require&sslrootcert=system", "verify-full"),
            ("sslrootcert=no%20such.pem", "cannot read no such.pem"),
            ("sslrootcert=Cargo.toml", "holds no PEM certificate"),
            ("sslpassword=hunter2", "client certificates"),
            ("sslcrl=list.pem", "sslcrl"),
        ] {
            let error = check_postgres_url(&format!("postgres://u:hunter2@db/b?{parameters}")).unwrap_err();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
    }
}
