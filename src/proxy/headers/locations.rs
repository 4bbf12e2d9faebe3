//! Puts the gateway's address in place of the upstream's, in a response's headers.

use http::header::{LINK, LOCATION, REFRESH, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue};
use memchr::memmem;
use url::Url;

use crate::config::Upstream;

/// The gateway's address, as one caller knows it.
#[derive(Clone, Copy)]
pub struct GatewayAddress<'a> {
    /// Has no trailing slash. If set, `scheme` and `host` are not used to build URLs.
    pub public_url: Option<&'a str>,
    pub scheme: &'a str,
    /// The `Host` that the caller sent, which the upstream was told.
    pub host: Option<&'a str>,
}

impl GatewayAddress<'_> {
    /// Empty if it is not known, which leaves addresses relative.
    fn url(self) -> String {
        let is_plain = |host: &&str| host.bytes().all(|byte| is_in_authority(byte) && byte != b'@');
        match (self.public_url, self.host.filter(is_plain).filter(|host| !host.is_empty())) {
            (Some(url), _) => url.to_owned(),
            (None, Some(host)) => format!("{}://{host}", self.scheme),
            (None, None) => String::new(),
        }
    }

    /// The path that another proxy serves the gateway under, if any.
    fn prefix(&self) -> &str {
        let Some((_, after_scheme)) = self.public_url.and_then(|url| url.split_once("//")) else { return "" };
        after_scheme.find('/').map_or("", |start| &after_scheme[start..])
    }
}

pub fn rewrite(headers: &mut HeaderMap, upstream: &Upstream, gateway: GatewayAddress<'_>) {
    if !upstream.rewrite_locations {
        return;
    }
    let rewriter = Rewriter { upstream, gateway };
    for (name, value) in headers.iter_mut() {
        let rewritten = match value.as_bytes() {
            cookie if name == SET_COOKIE => Some(rewriter.cookie(cookie)),
            text if rewriter.may_hold_address(text) => Some(rewriter.addresses(name, text)),
            _ => None,
        };
        if let Some(rewritten) = rewritten.and_then(|bytes| HeaderValue::from_bytes(&bytes).ok()) {
            *value = rewritten;
        }
    }
}

/// The gateway path that `Location` redirects to, if any. `sent` is the path that the upstream received.
///
/// The caller's `Host` is ignored. A forged one could make a redirect to another site look like a redirect to the
/// gateway, which is not charged.
pub fn path_led_back_to(
    headers: &HeaderMap,
    sent: &str,
    upstream: &Upstream,
    public_url: Option<&str>,
) -> Option<String> {
    let location = str::from_utf8(headers.get(LOCATION)?.as_bytes()).ok()?;
    let to = Url::parse(&format!("http://{}{sent}", upstream.servers.first()?.address))
        .ok()?
        .join(location)
        .ok()?;
    let inside =
        |path: &str| Some(str::from_utf8(after_base_path(upstream, path.as_bytes())?).ok()?.to_owned());
    if is_upstreams(upstream, to.authority().as_bytes()) {
        let needs_no_rewrite = split_address(location.as_bytes()).is_none() && upstream.base_path.is_empty();
        return inside(to.path()).filter(|_| upstream.rewrite_locations || needs_no_rewrite);
    }
    let own = Url::parse(public_url?).ok().filter(|own| own.authority() == to.authority())?;
    let path = to.path().strip_prefix(own.path().trim_end_matches('/'))?;
    inside(path).or_else(|| Some(path.to_owned()))
}

struct Rewriter<'a> {
    upstream: &'a Upstream,
    gateway: GatewayAddress<'a>,
}

impl Rewriter<'_> {
    fn moves_paths(&self) -> bool {
        !self.upstream.base_path.is_empty() || !self.gateway.prefix().is_empty()
    }

    fn may_hold_address(&self, text: &[u8]) -> bool {
        memchr::memchr_iter(b'/', text).any(|slash| text.get(slash + 1) == Some(&b'/'))
            || self.moves_paths() && memmem::find(text, self.upstream.base_path.as_bytes()).is_some()
    }

    fn addresses(&self, name: &HeaderName, mut rest: &[u8]) -> Vec<u8> {
        let (mut written, mut previous) = (Vec::with_capacity(rest.len()), None::<u8>);
        while let Some((&byte, after_byte)) = rest.split_first() {
            // A browser reads a backslash as a slash and drops a tab, so a change after one could move the host.
            let may_start_url =
                previous.is_none_or(|byte| !byte.is_ascii_alphanumeric() && !b":/\\\t".contains(&byte));
            let may_start_path = previous.is_none_or(|byte| {
                name == LINK && byte == b'<'
                    || name == REFRESH && b"=;'\" ".contains(&byte) && !written.contains(&b'/')
            });
            let found = may_start_url.then(|| self.url(rest)).flatten();
            match found.or_else(|| may_start_path.then(|| self.path(rest)).flatten()) {
                Some((start, after)) => {
                    written.extend_from_slice(joinable(start, after).as_bytes());
                    (rest, previous) = (after, Some(b'/'));
                }
                None => {
                    written.push(byte);
                    (rest, previous) = (after_byte, Some(byte));
                }
            }
        }
        written
    }

    /// The new start of the URL that `text` begins with, and what follows the old start.
    fn url<'a>(&self, text: &'a [u8]) -> Option<(String, &'a [u8])> {
        let (authority, path) = split_address(text)?;
        let inside = after_base_path(self.upstream, path);
        if is_upstreams(self.upstream, authority) {
            return Some((self.gateway.url(), inside.unwrap_or(path)));
        }
        // An upstream that heeds `X-Forwarded-Host` has the right host, but still adds its base path.
        let is_gateways = self.gateway.host.is_some_and(|host| is_same_authority(host.as_bytes(), authority));
        let inside = inside.filter(|_| is_gateways && !self.upstream.base_path.is_empty())?;
        Some((self.gateway.url(), inside))
    }

    fn path<'a>(&self, text: &'a [u8]) -> Option<(String, &'a [u8])> {
        let is_path = self.moves_paths() && text.starts_with(b"/") && !text.starts_with(b"//");
        let inside = after_base_path(self.upstream, text).filter(|_| is_path)?;
        Some((self.gateway.prefix().to_owned(), inside))
    }

    /// The cookie's own value stays as it is, since it may be signed.
    fn cookie(&self, cookie: &[u8]) -> Vec<u8> {
        let mut parts = cookie.split(|&byte| byte == b';');
        let mut written = parts.next().unwrap_or_default().to_vec();
        for part in parts {
            let mut halves = part.splitn(2, |&byte| byte == b'=').map(<[u8]>::trim_ascii);
            let (name, value) = (halves.next().unwrap_or_default(), halves.next().unwrap_or_default());
            if name.eq_ignore_ascii_case(b"domain") && self.is_upstreams_domain(value) {
                continue;
            }
            match self.path(value).filter(|_| name.eq_ignore_ascii_case(b"path")) {
                Some((start, after)) => {
                    written.extend([b"; Path=", joinable(start, after).as_bytes(), after].concat());
                }
                None => written.extend([b";", part].concat()),
            }
        }
        written
    }

    /// Whether a cookie's `Domain` names only the upstream. If it also covers the gateway, browsers accept it as
    /// is.
    fn is_upstreams_domain(&self, domain: &[u8]) -> bool {
        let domain = String::from_utf8_lossy(domain).trim_start_matches('.').to_ascii_lowercase();
        let host_of = |authority: &str| authority.split(':').next().unwrap_or_default().to_ascii_lowercase();
        let own = host_of(self.gateway.host.unwrap_or_default());
        let mut servers = self.upstream.servers.iter();
        servers.any(|server| {
            domain == server.host || domain == host_of(server.authority.to_str().unwrap_or_default())
        }) && !format!(".{own}").ends_with(&format!(".{domain}"))
    }
}

/// The prefix for `rest`, adjusted so that the result is not empty and does not start with `//`, which names a
/// host.
fn joinable(start: String, rest: &[u8]) -> String {
    match rest {
        _ if !start.is_empty() => start,
        [b'/', b'/' | b'\\' | b'\t', ..] => "/.".to_owned(),
        [b'/', ..] => start,
        _ => "/".to_owned(),
    }
}

/// The authority of the URL that `text` begins with, and all that follows it.
fn split_address(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let rest = ["http://", "https://", "//"].iter().find_map(|scheme| {
        let (start, rest) = text.split_at_checked(scheme.len())?;
        start.eq_ignore_ascii_case(scheme.as_bytes()).then_some(rest)
    })?;
    rest.split_at_checked(rest.iter().take_while(|&&byte| is_in_authority(byte)).count())
}

fn is_in_authority(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-._:[]@".contains(&byte)
}

/// Either scheme counts, since an upstream may take its own from `X-Forwarded-Proto`.
fn is_upstreams(upstream: &Upstream, authority: &[u8]) -> bool {
    upstream
        .servers
        .iter()
        .flat_map(|server| [server.address.as_bytes(), server.authority.as_bytes()])
        .any(|own| is_same_authority(own, authority))
}

fn is_same_authority(one: &[u8], other: &[u8]) -> bool {
    fn without_usual_port(authority: &[u8]) -> &[u8] {
        authority.strip_suffix(b":80").or_else(|| authority.strip_suffix(b":443")).unwrap_or(authority)
    }
    without_usual_port(one).eq_ignore_ascii_case(without_usual_port(other))
}

/// `/inner` is the base of `/inner/a` and `/inner?a`, but not of `/innermost`.
fn after_base_path<'a>(upstream: &Upstream, path: &'a [u8]) -> Option<&'a [u8]> {
    let rest = path.strip_prefix(upstream.base_path.as_bytes())?;
    rest.first().is_none_or(|byte| b"/?#>\"', ;".contains(byte)).then_some(rest)
}
