//! The admin token: from the environment, or else from a file that only its owner can read.

use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, ensure};
use tempfile::NamedTempFile;

use crate::config::Server;

pub const VARIABLE: &str = "PAYSTILE_ADMIN_TOKEN";

/// The token that the gateway accepts. The first start makes one if none is given.
pub fn load_or_create(server: &Server) -> anyhow::Result<String> {
    let file = &server.token_file;
    if let Some(token) = existing(file)? {
        return Ok(token);
    }
    create(file).with_context(|| {
        format!("cannot write the admin token to {}; set {VARIABLE} to need no file", file.display())
    })?;
    find(file)
}

/// The token that the command line sends. It is never created here.
pub fn find(file: &Path) -> anyhow::Result<String> {
    existing(file)?.with_context(|| {
        format!(
            "no admin token: {VARIABLE} is not set and {} does not exist; \
             run this where the gateway was started, or with its --config",
            file.display()
        )
    })
}

pub fn from_environment() -> anyhow::Result<Option<String>> {
    std::env::var_os(VARIABLE).map(|token| checked(&token.to_string_lossy(), VARIABLE)).transpose()
}

pub fn generate() -> anyhow::Result<String> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret)?;
    Ok(hex::encode(secret))
}

fn existing(file: &Path) -> anyhow::Result<Option<String>> {
    from_environment()?.map_or_else(|| from_file(file), |token| Ok(Some(token)))
}

fn from_file(file: &Path) -> anyhow::Result<Option<String>> {
    match std::fs::read_to_string(file) {
        Ok(text) => checked(&text, &file.display().to_string()).map(Some),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => {
            Err(error).with_context(|| format!("cannot read the admin token in {}", file.display()))
        }
    }
}

fn checked(text: &str, origin: &str) -> anyhow::Result<String> {
    let token = text.trim_start_matches('\u{feff}').trim();
    ensure!(!token.is_empty(), "{origin} is empty; put a token in it, or remove it to have one made");
    ensure!(
        token.bytes().all(|byte| matches!(byte, b' '..=b'~')),
        "the admin token in {origin} must be one line of printable ASCII"
    );
    Ok(token.to_owned())
}

/// Creates the file atomically with mode 0600. If two processes race, the first one's token is kept.
fn create(file: &Path) -> anyhow::Result<()> {
    let mut draft = NamedTempFile::new_in(file.parent().unwrap_or(Path::new(".")))?;
    writeln!(draft, "{}", generate()?)?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(file) {
        Ok(_) => tracing::info!(file = %file.display(), "made an admin token"),
        Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => {}
        Err(failure) => return Err(failure.error.into()),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_made_once_and_only_its_owner_can_read_it() {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("paystile.token");
        assert_eq!(from_file(&file).unwrap(), None);
        create(&file).unwrap();
        let first = from_file(&file).unwrap().unwrap();
        assert_eq!(first.len(), 64);
        create(&file).unwrap();
        assert_eq!(from_file(&file).unwrap().unwrap(), first);
        assert_eq!(std::fs::read_dir(directory.path()).unwrap().count(), 1);
        #[cfg(unix)]
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777, 0o600);
    }

    #[test]
    fn a_token_saved_by_an_editor_is_the_same_token() {
        assert_eq!(checked("\u{feff}secret\r\n", "file").unwrap(), "secret");
    }

    #[test]
    fn an_unusable_token_is_refused_without_being_shown() {
        assert!(
            checked(" \n", VARIABLE).unwrap_err().to_string().starts_with("PAYSTILE_ADMIN_TOKEN is empty")
        );
        let message = checked("hunter2\nhunter3", "file").unwrap_err().to_string();
        assert!(message.contains("one line") && !message.contains("hunter"));
    }
}
