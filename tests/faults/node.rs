//! One gateway, across the many processes that it is in a run.

use std::cell::{Cell, RefCell};
use std::fs;
use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::catalog;
use crate::support::{Database, DatabaseRelay, Process, paystile, run, sleep};
use crate::world::World;

pub const ADMIN_TOKEN: &str = "admin-token-for-the-fault-run-0123456789";

#[derive(Clone, Copy)]
pub struct Addresses {
    pub process: u64,
    pub listen: SocketAddr,
    pub admin: SocketAddr,
}

pub struct Node {
    /// Cleared before the process ends, since its ports may then go to anyone.
    pub addresses: Cell<Option<Addresses>>,
    pub relay: Option<DatabaseRelay>,
    pub in_flight: Cell<u64>,
    pub receipts: Cell<u64>,
    process: RefCell<Option<Process>>,
    directory: TempDir,
}

impl Node {
    pub async fn new(database: &Database, upstreams: [SocketAddr; 3]) -> Self {
        let relay = match database {
            Database::Sqlite(_) => None,
            Database::Postgres(_) => Some(DatabaseRelay::start(database).await),
        };
        let url = relay.as_ref().map_or_else(|| database.url(), |relay| relay.url.clone());
        let directory = TempDir::new().unwrap();
        fs::write(directory.path().join("paystile.toml"), catalog::config(&url, upstreams)).unwrap();
        let (in_flight, receipts) = Default::default();
        Self {
            addresses: Cell::new(None),
            relay,
            in_flight,
            receipts,
            process: RefCell::new(None),
            directory,
        }
    }

    fn command(&self, name: &str) -> Command {
        let mut command = paystile(self.directory.path());
        command.env("PAYSTILE_ADMIN_TOKEN", ADMIN_TOKEN).arg(name);
        command
    }

    pub async fn start(&self, world: &World) {
        let _up = world.server_up.read().await;
        let mut process = Process::spawn(&mut self.command("serve"));
        let (listen, admin) = process.listening().await;
        self.process.replace(Some(process));
        self.addresses.set(Some(Addresses { process: world.next_serial(), listen, admin }));
    }

    /// Starts it, and kills it when it is perhaps still recovering.
    pub async fn start_for(&self, time: Duration) {
        let _process = Process::spawn(&mut self.command("serve"));
        sleep(time).await;
    }

    pub fn signal(&self, signal: Signal) {
        self.process.borrow_mut().as_mut().unwrap().signal(signal);
    }

    pub async fn kill(&self, world: &World) {
        world.history.borrow_mut().killed.insert(self.addresses.get().unwrap().process);
        self.end(world, Signal::KILL, None).await;
    }

    /// Lets it finish its calls and store what it has left.
    pub async fn stop(&self, world: &World) {
        self.end(world, Signal::TERM, Some(0)).await;
    }

    async fn end(&self, world: &World, signal: Signal, code: Option<i32>) {
        self.addresses.set(None);
        let mut process = self.process.take().unwrap();
        assert!(process.is_running(), "a gateway ended by itself");
        process.signal(signal);
        assert_eq!(process.exit().await.code(), code, "a gateway's exit code");
        let log = process.stderr();
        assert!(!log.contains("panicked"), "a gateway panicked:\n{log}");
        world.history.borrow_mut().logged.extend(log.lines().filter_map(logged_row));
    }

    /// What `paystile verify` has to object to.
    pub async fn verify(&self) -> Option<String> {
        let output = run(&mut self.command("verify")).await;
        (output.code != Some(0)).then(|| output.stdout + &output.stderr)
    }
}

fn logged_row(line: &str) -> Option<String> {
    let line: Value = serde_json::from_str(line).ok()?;
    let row: Value = serde_json::from_str(line["row"].as_str()?).ok()?;
    Some(row["id"].as_str()?.to_owned())
}
