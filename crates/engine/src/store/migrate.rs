//! Brings a database to the current schema. A released migration never changes: add another.

use super::sql::{Sql, sql};
use super::upgrade_progress::Progress;
use super::{Connection, StoreError, customers, meta, nodes};

struct Migration {
    both: &'static str,
    sqlite: &'static str,
    postgres: &'static str,
}

const MIGRATIONS: &[Migration] = &[
    Migration {
        both: include_str!("migrations/1.sql"),
        sqlite: include_str!("migrations/1.sqlite.sql"),
        postgres: include_str!("migrations/1.postgres.sql"),
    },
    Migration {
        both: include_str!("migrations/2.sql"),
        sqlite: include_str!("migrations/2.sqlite.sql"),
        postgres: include_str!("migrations/2.postgres.sql"),
    },
];

const CURRENT: i64 = MIGRATIONS.len() as i64;

/// The first schema whose `search_text` is folded as it is now.
const FOLDED_AS_NOW: i64 = 2;

/// "paystile" in ASCII.
const ADVISORY_LOCK: i64 = 0x7061_7973_7469_6c65;

pub async fn run(connection: &mut Connection) -> Result<(), StoreError> {
    connection.begin().await?;
    if !connection.is_sqlite() {
        let encoding =
            connection.value::<String>(Sql::new("SELECT current_setting('server_encoding')")).await?;
        if !matches!(encoding.as_deref(), Some("UTF8" | "SQL_ASCII")) {
            return Err(StoreError::Other(
                "the database cannot hold all text; create it with ENCODING 'UTF8'".to_owned(),
            ));
        }
        connection.script("SET LOCAL lock_timeout = 0").await?;
        connection.execute(sql!("SELECT pg_advisory_xact_lock($1)", ADVISORY_LOCK)).await?;
    }
    let found = version(connection).await?;
    if !connection.is_sqlite() && (1..CURRENT).contains(&found) {
        // A node migrates before it takes a lease, so every lease here is an older version's.
        let nodes = nodes::lock_and_count_live(connection).await?;
        if nodes > 0 {
            return Err(StoreError::OlderNodes { nodes, found, known: CURRENT });
        }
    }
    if found == CURRENT {
        return connection.commit().await;
    }
    let (steps, is_upgrade) = (steps_after(found, connection.is_sqlite()), found > 0);
    if is_upgrade {
        tracing::info!(
            from = found,
            to = CURRENT,
            "upgrading the database; a stop before the end undoes that"
        );
    }
    let progress = is_upgrade.then(|| Progress::start(steps.len()));
    for step in &steps {
        connection.script(step).await?;
        progress.iter().for_each(Progress::finish_step);
    }
    if found < FOLDED_AS_NOW {
        customers::refold(connection).await?;
    }
    if found == 0 {
        meta::insert(connection).await?;
    }
    connection.execute(sql!("UPDATE meta SET schema_version = $1", CURRENT)).await?;
    connection.commit().await?;
    if is_upgrade {
        tracing::info!("upgraded the database");
    }
    Ok(())
}

/// The SQL of the migrations after `version`. A step ends at a blank line that follows a statement.
fn steps_after(version: i64, is_sqlite: bool) -> Vec<String> {
    let for_sqlite = |both: &str| {
        both.replace("/* clustered */", "WITHOUT ROWID")
            .replace("BIGSERIAL PRIMARY KEY", "INTEGER PRIMARY KEY AUTOINCREMENT")
    };
    let later = (1..).zip(MIGRATIONS).filter(|(number, _)| *number > version);
    let scripts = later.flat_map(|(_, migration)| match is_sqlite {
        true => [for_sqlite(migration.both), migration.sqlite.to_owned()],
        false => [migration.both.to_owned(), migration.postgres.to_owned()],
    });
    scripts.flat_map(|script| Vec::from_iter(script.split_inclusive(";\n\n").map(str::to_owned))).collect()
}

pub async fn require_current(connection: &mut Connection) -> Result<(), StoreError> {
    let why = match version(connection).await? {
        CURRENT => return Ok(()),
        0 => "this database holds no Paystile books; check `server.database`",
        _ => {
            "this database is from an earlier Paystile; use that version, or run `paystile serve` once to migrate it"
        }
    };
    Err(StoreError::Other(why.to_owned()))
}

/// 0 where there are no books.
pub async fn version(connection: &mut Connection) -> Result<i64, StoreError> {
    let exists = Sql::new(match connection.is_sqlite() {
        true => "SELECT count(*) FROM sqlite_schema WHERE name = 'meta'",
        false => "SELECT count(*) FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'meta'",
    });
    if connection.value(exists).await? != Some(true) {
        return Ok(0);
    }
    known_version(connection).await
}

/// The version of books that exist. It fails if a later Paystile has migrated them.
pub async fn known_version(connection: &mut Connection) -> Result<i64, StoreError> {
    match connection.value(Sql::new("SELECT schema_version FROM meta")).await?.unwrap_or(0) {
        found if found > CURRENT => Err(StoreError::TooNew { found, known: CURRENT }),
        found => Ok(found),
    }
}
