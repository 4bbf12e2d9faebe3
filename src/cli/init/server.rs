//! Where a document says that an operation is served.

use std::net::Ipv4Addr;

use serde_json::Value;

use crate::config::Upstream;

#[derive(Default)]
pub struct ServerUrl {
    /// The scheme, host and port, if they can be an upstream.
    pub origin: Option<String>,
    /// Empty, or a path with no trailing slash.
    pub base_path: String,
}

impl ServerUrl {
    /// From Swagger's `schemes`, `host` and `basePath`.
    pub fn of_swagger(document: &Value) -> Self {
        let offers =
            |scheme| document["schemes"].as_array().is_some_and(|all| all.iter().any(|one| one == scheme));
        let scheme = if offers("http") && !offers("https") { "http" } else { "https" };
        let origin = document["host"].as_str().map(|host| format!("{scheme}://{host}"));
        Self::new(origin, document["basePath"].as_str().unwrap_or_default())
    }

    /// From an entry of OpenAPI's `servers`.
    pub fn of_openapi(server: &Value) -> Result<Self, &'static str> {
        let url = with_defaults(server).ok_or("its server has no `url`")?;
        let url = url.trim();
        let absolute = url.split_once("://").or_else(|| Some(("https", url.strip_prefix("//")?)));
        if let Some((scheme, rest)) = absolute {
            let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
            return Ok(Self::new(Some(format!("{scheme}://{host}")), path));
        }
        // A relative URL starts from where the document is served, which is taken to be the root.
        match url.split_once('/').unwrap_or((url, "")) {
            ("." | "..", path) => Ok(Self::new(None, path.trim_start_matches("../"))),
            (first, _) if could_be_host(first) => {
                Err("its server's `url` could be a host or a path; start it with `https://` or `/`")
            }
            _ => Ok(Self::new(None, url)),
        }
    }

    fn new(origin: Option<String>, path: &str) -> Self {
        let path = path.trim_matches('/');
        Self {
            origin: origin.filter(|origin| !origin.contains('{') && Upstream::new("api", origin).is_ok()),
            base_path: if path.is_empty() { String::new() } else { format!("/{path}") },
        }
    }
}

/// True of `api.example.com`, `10.0.0.5`, `api:8080` and `{host}`, but not of `api` or `v1.0`.
fn could_be_host(segment: &str) -> bool {
    let has_domain = segment.rsplit_once('.').is_some_and(|(_, last)| last.starts_with(char::is_alphabetic));
    has_domain
        || segment.contains([':', '{'])
        || segment.eq_ignore_ascii_case("localhost")
        || segment.parse::<Ipv4Addr>().is_ok()
}

/// The URL with each variable at its default. One that has none stays, and in a path it is a parameter.
fn with_defaults(server: &Value) -> Option<String> {
    let mut url = String::new();
    let mut rest = server["url"].as_str()?;
    while let Some((before, after)) = rest.split_once('{')
        && let Some((name, after)) = after.split_once('}')
    {
        url.push_str(before);
        match &server["variables"][name]["default"] {
            Value::String(text) => url.push_str(text),
            Value::Number(number) => url.push_str(&number.to_string()),
            _ => url.extend(["{", name, "}"]),
        }
        rest = after;
    }
    Some(url + rest)
}
