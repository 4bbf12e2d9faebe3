//! A throwaway PostgreSQL server, started from a copy of a data directory that is made once.

use std::net::TcpListener;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use rustix::process::{Signal, geteuid};
use tempfile::TempDir;

use super::{Process, wait_for};

const SETTINGS: [&str; 6] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "fsync=off",
    "full_page_writes=off",
    "shared_buffers=16MB",
    "lc_messages=C",
];

static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let path = env::var_os("PATH").unwrap_or_default();
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    env::split_paths(&path)
        .chain(debian.map(|version| version.path().join("bin")))
        .find_map(|directory| Some(directory.join("initdb").canonicalize().ok()?.parent()?.to_owned()))
        .expect("no initdb on PATH or under /usr/lib/postgresql: install PostgreSQL")
});

/// The user and group to run as, since PostgreSQL refuses to run as root.
static OWNER: LazyLock<Option<(u32, u32)>> = LazyLock::new(|| {
    let id = |flag| output_of(Command::new("id").args([flag, "postgres"])).parse().unwrap();
    geteuid().is_root().then(|| (id("-u"), id("-g")))
});

static TEMPLATE: LazyLock<PathBuf> = LazyLock::new(|| {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let version = output_of(program("initdb").arg("--version"));
    let template = cache.join(version.replace(|c: char| !c.is_ascii_alphanumeric(), "-"));
    // Test runners such as nextest give each test a process of its own.
    let lock = fs::File::create(cache.join("initdb.lock")).unwrap();
    lock.lock().unwrap();
    if !template.exists() {
        // Made elsewhere first, because the owner may have no way into the target directory.
        let (made, staged) = (owned_directory(), TempDir::new_in(cache).unwrap());
        let options = "--username=postgres --auth=trust --encoding=UTF8 --locale=C --no-sync --wal-segsize=1";
        output_of(program("initdb").args(options.split(' ')).arg(made.path().join("data")));
        copy(&made.path().join("data"), &staged.path().join("data"));
        fs::rename(staged.path().join("data"), &template).unwrap();
    }
    template
});

pub struct Postgres {
    pub port: u16,
    // Fields drop in order: the server stops before its files go.
    _server: Process,
    _directory: TempDir,
}

impl Postgres {
    pub async fn start() -> Self {
        let directory = owned_directory();
        let data = directory.path().join("data");
        copy(&TEMPLATE, &data);
        Self::start_in(directory).await
    }

    /// A read-only server that follows this one.
    pub async fn standby(&self) -> Self {
        let directory = owned_directory();
        let options =
            ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--dbname", &self.url(), "--pgdata"];
        output_of(program("pg_basebackup").args(options).arg(directory.path().join("data")));
        Self::start_in(directory).await
    }

    async fn start_in(directory: TempDir) -> Self {
        let data = directory.path().join("data");
        loop {
            let port = free_port();
            if let Some(server) = serve(&data, port).await {
                return Self { port, _server: server, _directory: directory };
            }
        }
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
    }

    /// As plain SQL, without comments and psql's own commands.
    pub fn dump(&self) -> String {
        let dump =
            output_of(program("pg_dump").args(["--inserts", "--no-owner", "--no-privileges", &self.url()]));
        let is_sql = |line: &&str| !(line.is_empty() || line.starts_with("--") || line.starts_with('\\'));
        dump.lines().filter(is_sql).flat_map(|line| [line, "\n"]).collect()
    }
}

/// `None` if something else took the port first; PostgreSQL cannot pick one itself.
async fn serve(data: &Path, port: u16) -> Option<Process> {
    let mut command = program("postgres");
    command.arg("-D").arg(data).args(["-p", &port.to_string()]);
    command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
    let mut server = Process::spawn(&mut command).stopped_by(Signal::QUIT);
    let ready = wait_for("PostgreSQL to start", async || match server.is_running() {
        true => server.stderr().contains("ready to accept").then_some(true),
        false => Some(false),
    })
    .await;
    assert!(ready || server.stderr().contains("could not bind"), "PostgreSQL did not start");
    ready.then_some(server)
}

pub(super) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn program(name: &str) -> Command {
    as_owner(&PROGRAMS.join(name))
}

pub(super) fn as_owner(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir("/").env("LC_ALL", "C");
    if let Some((user, group)) = *OWNER {
        command.uid(user).gid(group);
    }
    command
}

pub(super) fn owned_directory() -> TempDir {
    let directory = TempDir::new().unwrap();
    if let Some((user, group)) = *OWNER {
        chown(&directory, Some(user), Some(group)).unwrap();
    }
    directory
}

fn copy(from: &Path, to: &Path) {
    output_of(Command::new("cp").arg("-a").args([from, to]));
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}
