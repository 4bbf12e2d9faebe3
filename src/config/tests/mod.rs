mod errors;
mod mail;
mod protocols;
mod values;
mod variables;

use std::env::VarError;

use super::*;

const SECRET: &str = "hunter2";

/// Reads `text` as `etc/paystile.toml`, in an environment that holds only `SECRET` and `NESTED`.
fn parse(text: &str) -> Result<Config, ConfigError> {
    let mut document = Document::parse(text, Path::new("etc/paystile.toml"))?;
    document.environment = |name| match name {
        "SECRET" => Ok(SECRET.to_owned()),
        "NESTED" => Ok("${SECRET}".to_owned()),
        _ => Err(VarError::NotPresent),
    };
    Config::read(&document)
}
