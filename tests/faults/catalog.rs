//! What is on sale: the gateway's config, and the auditor's own reckoning of each price.

use std::net::SocketAddr;
use std::time::Duration;

use crate::support::millis;

pub const PLANS: [&str; 2] = ["forgive", "prevent"];
pub const DATABASE_CONNECTIONS: usize = 8;
pub const HUNG_BULKHEAD: usize = 3 * DATABASE_CONNECTIONS;
pub const TIMEOUT: Duration = millis(500);
pub const GIVE_UP_AFTER: Duration = millis(1000);
pub const METERED_FALLBACK: i64 = 7;
const METERED_MAX: i64 = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    /// Carries out a command as often as it is sent.
    Plain,
    /// Carries out each idempotency key once.
    Careful,
    /// Answers nothing until it is told to.
    Hung,
}

#[derive(Debug)]
pub struct Route {
    pub name: &'static str,
    pub api: Api,
    pub price: i64,
    pub metered: bool,
    /// A keyed POST. Any other route is a GET.
    pub command: bool,
    pub check: bool,
    pub undo: bool,
}

const fn read(name: &'static str, api: Api, price: i64) -> Route {
    Route { name, api, price, metered: false, command: false, check: false, undo: false }
}

const fn command(name: &'static str, api: Api) -> Route {
    Route { command: true, ..read(name, api, 5) }
}

pub static READS: [Route; 3] = [
    read("cheap", Api::Plain, 1),
    read("dear", Api::Careful, 4),
    Route { metered: true, ..read("metered", Api::Plain, 2) },
];

pub static COMMANDS: [Route; 9] = [
    command("plain", Api::Plain),
    Route { check: true, ..command("plain-check", Api::Plain) },
    Route { undo: true, ..command("plain-undo", Api::Plain) },
    Route { check: true, undo: true, ..command("plain-both", Api::Plain) },
    command("careful", Api::Careful),
    Route { check: true, ..command("careful-check", Api::Careful) },
    Route { undo: true, ..command("careful-undo", Api::Careful) },
    Route { check: true, undo: true, ..command("careful-both", Api::Careful) },
    Route { metered: true, check: true, ..command("metered-check", Api::Careful) },
];

pub static HUNG_READ: Route = read("hung-read", Api::Hung, 1);
pub static HUNG_COMMAND: Route = Route { metered: true, ..command("hung-command", Api::Hung) };

/// What the upstream reports for a job. Some jobs have no figure, and some pass the most that a call may cost.
pub fn units_of(job: u64) -> Option<i64> {
    Some((job * 37 % 131) as i64).filter(|units| units % 8 != 0)
}

impl Route {
    pub fn method(&self) -> &'static str {
        if self.command { "POST" } else { "GET" }
    }

    pub fn cost(&self, job: u64) -> i64 {
        match units_of(job) {
            _ if !self.metered => self.price,
            Some(units) => METERED_MAX.min(self.price + (units + 9) / 10),
            None => METERED_FALLBACK,
        }
    }

    fn config(&self) -> String {
        let Self { name, api, price, .. } = self;
        let mut text = format!(
            "[[routes]]\nname = '{name}'\nmethod = '{}'\npath = '/{name}/{{job}}'\nupstream = '{api:?}'\nprice = {price}\n",
            self.method()
        );
        if self.metered {
            text += &format!("metered.max = {METERED_MAX}\nmetered.fallback = {METERED_FALLBACK}\n");
            text += "metered.units = [{ json = '/units', credits = 1, per = 10 }]\n";
        }
        if self.check {
            text += "status_check.path = '/check/{job}/{idempotency_key}'\nstatus_check.every = '200ms'\n";
            text += &format!("status_check.give_up_after = '{}ms'\n", GIVE_UP_AFTER.as_millis());
        }
        if self.undo {
            text += "undo.path = '/undo/{job}/{idempotency_key}'\n";
        }
        text
    }
}

pub fn config(database: &str, [plain, careful, hung]: [SocketAddr; 3]) -> String {
    let timeout = format!("{{ read = '{0}ms', call = '{0}ms' }}", TIMEOUT.as_millis());
    let routes = READS.iter().chain(&COMMANDS).chain([&HUNG_READ, &HUNG_COMMAND]);
    let routes: String = routes.map(Route::config).collect();
    format!(
        "[server]
        listen = '127.0.0.1:0'
        admin_listen = '127.0.0.1:0'
        database = '{database}'
        database_connections = {DATABASE_CONNECTIONS}
        node_lease = '1s'
        workers = 2
        trusted_proxies = ['127.0.0.1']

        [upstreams.Plain]
        url = 'http://{plain}'
        timeout = {timeout}

        [upstreams.Careful]
        url = 'http://{careful}'
        timeout = {timeout}
        honors_idempotency_key = true
        retry = {{ max_attempts = 2, wait_duration = '5ms' }}

        [upstreams.Hung]
        url = 'http://{hung}'
        timeout = {{ connect = '5m', read = '5m', call = '5m' }}
        bulkhead.max_concurrent_calls = {HUNG_BULKHEAD}

        [plans]
        forgive.overdraft = 'forgive'
        prevent.overdraft = 'prevent'

        {routes}"
    )
}
