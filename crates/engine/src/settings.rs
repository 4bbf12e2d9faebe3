use std::path::Path;

use crate::books::BookSettings;
use crate::model::Database;
use crate::redis::Redis;
use crate::store::postgres_url::check_postgres_url;

pub struct Settings {
    pub books: BookSettings,
    pub redis: Option<Redis>,
}

/// A relative SQLite path starts from `directory`.
pub fn parse_database(text: &str, directory: &Path) -> Result<Database, String> {
    if text.starts_with("postgres://") || text.starts_with("postgresql://") {
        check_postgres_url(text)?;
        return Ok(Database::Postgres(text.to_owned()));
    }
    let path = text.strip_prefix("sqlite:").ok_or(r#"expected "sqlite:FILE" or "postgres://…""#)?;
    match path.strip_prefix("//").unwrap_or(path) {
        "" | ":memory:" => Err(r#"the books need a file, as in "sqlite:paystile.db""#.into()),
        path if path.contains('?') => Err("a SQLite file takes no `?` options".into()),
        path => Ok(Database::Sqlite(directory.join(path))),
    }
}
