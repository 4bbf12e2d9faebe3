//! A throwaway PgBouncer in front of a test's PostgreSQL.

use std::{env, fs};

use tempfile::TempDir;

use super::postgres::{as_owner, free_port, owned_directory};
use super::{Database, Process, eventually};

pub struct PgBouncer {
    pub url: String,
    pub port: u16,
    _process: Process,
    _directory: TempDir,
}

impl PgBouncer {
    /// `settings` are lines for the `[pgbouncer]` section.
    pub async fn start(database: &Database, settings: &str) -> Self {
        let Database::Postgres(server) = database else { panic!("only PostgreSQL can be pooled") };
        let program = env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .chain(["/usr/sbin".into()])
            .map(|directory| directory.join("pgbouncer"))
            .find(|program| program.exists())
            .expect("no pgbouncer on PATH or in /usr/sbin: install PgBouncer");
        let directory = owned_directory();
        let file = directory.path().join("pgbouncer.ini");
        loop {
            let port = free_port();
            let config = format!(
                "[databases]\npostgres = host=127.0.0.1 port={} user=postgres\n[pgbouncer]\n\
                 listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n{settings}\n",
                server.port
            );
            fs::write(&file, config).unwrap();
            let mut process = Process::spawn(as_owner(&program).arg(&file));
            eventually("PgBouncer", async || {
                !process.is_running() || process.stderr().contains("process up")
            })
            .await;
            if process.is_running() {
                let url = format!("postgres://postgres@127.0.0.1:{port}/postgres");
                return Self { url, port, _process: process, _directory: directory };
            }
            // Something else may have taken the port first.
            assert!(process.stderr().contains("in use"), "PgBouncer did not start");
        }
    }

    /// Leaves the pool with at least `count` idle server sessions.
    pub async fn warm_up(&self, count: usize) {
        let mut clients = Vec::new();
        for _ in 0..count {
            let (client, connection) =
                tokio_postgres::connect(&self.url, tokio_postgres::NoTls).await.unwrap();
            tokio::spawn(connection);
            client.batch_execute("BEGIN").await.unwrap();
            clients.push(client);
        }
        for client in clients {
            client.batch_execute("COMMIT").await.unwrap();
        }
    }
}
