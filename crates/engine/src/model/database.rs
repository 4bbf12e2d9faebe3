use std::fmt;
use std::path::PathBuf;

/// Where the books are kept.
#[derive(Clone, PartialEq, Eq)]
pub enum Database {
    Sqlite(PathBuf),
    /// A `postgres://` URL.
    Postgres(String),
}

impl fmt::Debug for Database {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => write!(formatter, "sqlite:{}", path.display()),
            // The URL may hold a password.
            Self::Postgres(_) => formatter.write_str("postgres://…"),
        }
    }
}

/// What a receipt survives on SQLite. PostgreSQL follows its own `synchronous_commit`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Durability {
    #[default]
    Process,
    Power,
}
