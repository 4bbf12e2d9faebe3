//! Working configs for the common kinds of API.

use url::Url;

use crate::output;

/// The line of each recipe that `--upstream` replaces.
const URL_LINE: &str = r#"url = "http://127.0.0.1:8000""#;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Recipe {
    Openai,
    Anthropic,
    Gemini,
    Mcp,
}

impl Recipe {
    pub fn config(self, upstream: Option<&Url>) -> String {
        let (text, prefix) = match self {
            Self::Openai => (include_str!("recipes/openai.toml"), "/v1"),
            Self::Anthropic => (include_str!("recipes/anthropic.toml"), "/v1"),
            Self::Gemini => (include_str!("recipes/gemini.toml"), "/v1beta"),
            Self::Mcp => (include_str!("recipes/mcp.toml"), "/mcp"),
        };
        let Some(url) = upstream.map(|url| url.as_str().trim_end_matches('/')) else {
            return text.to_owned();
        };
        // People paste the base URL that their SDK uses.
        let prefix = if matches!(self, Self::Gemini) && url.ends_with("/v1") { "/v1" } else { prefix };
        let base = url.strip_suffix(prefix).filter(|base| !base.ends_with('/')).inspect(|_| {
            output::note(format!(
                "note: {prefix} is left off the upstream's URL, since each route's path has it"
            ));
        });
        let url = toml::Value::from(base.unwrap_or(url).replace("${", "$${"));
        text.replacen(URL_LINE, &format!("url = {url}"), 1)
    }
}
