//! One gateway, across the many processes that it is in a run.

use std::cell::{Cell, RefCell};
use std::fs;
use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::catalog::{self, FIRST_EDITION, Setting};
use crate::power::{self, Power};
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
    /// For the next process.
    pub power: Cell<Power>,
    setting: Setting,
    process: RefCell<Option<Process>>,
    directory: TempDir,
}

impl Node {
    pub async fn new(database: &Database, servers: [SocketAddr; 4], time_zone: String) -> Self {
        let relay = match database {
            Database::Sqlite(_) => None,
            Database::Postgres(_) => Some(DatabaseRelay::start(database).await),
        };
        let database = relay.as_ref().map_or_else(|| database.url(), |relay| relay.url.clone());
        let (addresses, in_flight, receipts, process) = Default::default();
        let (power, setting) = (Cell::new(Power::Steady), Setting { database, servers, time_zone });
        let directory = TempDir::new().unwrap();
        Self { addresses, relay, in_flight, receipts, power, setting, process, directory }
    }

    fn write_config(&self, edition: i64) {
        let [draft, file] = ["draft.toml", "paystile.toml"].map(|name| self.directory.path().join(name));
        fs::write(&draft, catalog::config(&self.setting, self.power.get(), edition)).unwrap();
        fs::rename(draft, file).unwrap();
    }

    fn serve(&self) -> Process {
        self.write_config(FIRST_EDITION);
        let mut command = self.command("serve");
        if self.power.get() != Power::Steady {
            command.env("LD_PRELOAD", power::build(self.directory.path()));
        }
        Process::spawn(&mut command)
    }

    /// Does nothing while it is down.
    pub fn reload(&self, edition: i64) {
        if self.addresses.get().is_some() {
            self.write_config(edition);
            self.signal(Signal::HUP);
        }
    }

    fn command(&self, name: &str) -> Command {
        let mut command = paystile(self.directory.path());
        command.env("PAYSTILE_ADMIN_TOKEN", ADMIN_TOKEN).arg(name);
        command
    }

    pub async fn start(&self, world: &World) {
        let _up = world.server_up.read().await;
        let mut process = self.serve();
        let (listen, admin) = process.listening().await;
        self.process.replace(Some(process));
        self.addresses.set(Some(Addresses { process: world.next_serial(), listen, admin }));
    }

    /// Starts it, and kills it when it is perhaps still recovering.
    pub async fn start_for(&self, time: Duration) {
        let _process = self.serve();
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
