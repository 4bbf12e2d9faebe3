//! What is on sale, and the gateway's config for it. `audit/prices.rs` has the auditor's own reckoning.

use std::net::SocketAddr;
use std::time::Duration;

use crate::power::Power;
use crate::support::millis;

pub const DATABASE_CONNECTIONS: usize = 8;
pub const HUNG_BULKHEAD: usize = 3 * DATABASE_CONNECTIONS;
pub const TIMEOUT: Duration = millis(500);
pub const GIVE_UP_AFTER: Duration = millis(1000);
pub const STRIPE_SECRET: &str = "whsec_for_the_fault_run";
pub const PACK_CREDITS: i64 = 40;

/// The price of the route `reloaded` when a process starts. A reload may make it one more.
pub const FIRST_EDITION: i64 = 2;

/// Each with its daily allowance.
pub const PLANS: [(&str, i64); 5] =
    [("forgive", 0), ("prevent", 0), ("forgive", 0), ("small", 30), ("large", 70)];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    /// Carries out a command as often as it is sent.
    Plain,
    /// Carries out each idempotency key once, and has two servers.
    Careful,
    /// Answers nothing until it is told to.
    Hung,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pricing {
    Flat,
    /// By the response's `units`.
    Metered,
    /// By the request's `model` and `n`.
    Image,
    /// By the tokens that the response reports, as OpenAI's API does.
    Chat,
    Socket,
}

#[derive(Debug)]
pub struct Route {
    pub name: &'static str,
    pub api: Api,
    pub pricing: Pricing,
    /// Before any units, and before a plan, a contract or a reload changes it.
    pub price: i64,
    /// A keyed POST.
    pub command: bool,
    pub check: bool,
    pub undo: bool,
}

const fn read(name: &'static str, api: Api, price: i64) -> Route {
    Route { name, api, pricing: Pricing::Flat, price, command: false, check: false, undo: false }
}

const fn command(name: &'static str, api: Api) -> Route {
    Route { command: true, ..read(name, api, 5) }
}

/// A customer's own prices cover this one.
pub static CHEAP: Route = read("cheap", Api::Plain, 1);
pub static DEAR: Route = read("dear", Api::Careful, 4);
pub static RELOADED: Route = read("reloaded", Api::Plain, FIRST_EDITION);
/// Takes every other GET, so a caller would gain by having it price a dearer one.
pub static OTHER: Route = read("other", Api::Careful, 1);
pub static METERED: Route = Route { pricing: Pricing::Metered, ..read("metered", Api::Plain, 2) };
pub static IMAGE: Route = Route { pricing: Pricing::Image, ..read("image", Api::Careful, 2) };
pub static CHAT: Route = Route { pricing: Pricing::Chat, ..read("chat", Api::Plain, 0) };
pub static SOCKET: Route = Route { pricing: Pricing::Socket, ..read("socket", Api::Plain, 2) };
pub static HUNG_READ: Route = read("hung-read", Api::Hung, 1);
pub static HUNG_COMMAND: Route = Route { pricing: Pricing::Metered, ..command("hung-command", Api::Hung) };

pub static READS: [&Route; 7] = [&CHEAP, &DEAR, &RELOADED, &OTHER, &METERED, &IMAGE, &CHAT];

pub static COMMANDS: [Route; 9] = [
    command("plain", Api::Plain),
    Route { check: true, ..command("plain-check", Api::Plain) },
    Route { undo: true, ..command("plain-undo", Api::Plain) },
    Route { check: true, undo: true, ..command("plain-both", Api::Plain) },
    command("careful", Api::Careful),
    Route { check: true, ..command("careful-check", Api::Careful) },
    Route { undo: true, ..command("careful-undo", Api::Careful) },
    Route { check: true, undo: true, ..command("careful-both", Api::Careful) },
    Route { pricing: Pricing::Metered, check: true, ..command("metered-check", Api::Careful) },
];

pub fn routes() -> impl Iterator<Item = &'static Route> {
    READS.into_iter().chain(&COMMANDS).chain([&SOCKET, &HUNG_READ, &HUNG_COMMAND])
}

impl Route {
    pub fn method(&self) -> &'static str {
        if self.command || matches!(self.pricing, Pricing::Image | Pricing::Chat) { "POST" } else { "GET" }
    }

    fn config(&self, edition: i64) -> String {
        let Self { name, api, .. } = self;
        let price = if *name == RELOADED.name { edition } else { self.price };
        let path = if *name == OTHER.name { "/{*rest}".to_owned() } else { format!("/{name}/{{job}}") };
        let place =
            format!("[[routes]]\nmethod = '{}'\npath = '{path}'\nupstream = '{api:?}'", self.method());
        let mut text = format!("{place}\nname = '{name}'\nprice = {price}\n");
        let units = "units = [{ json = '/units', credits = 1, per = 10 }]";
        let images = |each| {
            format!(
                "metered = {{ max = 100, units = [{{ from = 'request', json = '/n', default = 1, credits = {each} }}] }}\n"
            )
        };
        text += &match self.pricing {
            Pricing::Flat => String::new(),
            Pricing::Metered => format!("metered = {{ max = 12, fallback = 7, {units} }}\n"),
            Pricing::Image => {
                let large = "name = 'image-large'\nprice = 6\nwhen = [{ json = '/model', equals = 'large' }]";
                format!("{}{place}\n{large}\n{}", images(1), images(2))
            }
            // So low a fallback would reward a caller who could hide the counts.
            Pricing::Chat => {
                "metered = { format = 'openai', input = 1, output = 2, per = 20, max = 12, fallback = 1 }\n"
                    .into()
            }
            Pricing::Socket => {
                format!(
                    "websocket = {{ credits = 1, per = '1h' }}\nmetered = {{ max = 100, hold = 10, {units} }}\n"
                )
            }
        };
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

/// What a node's config depends on.
pub struct Setting {
    pub database: String,
    /// In the order of [`Api`], and then the second server of [`Api::Careful`].
    pub servers: [SocketAddr; 4],
    pub time_zone: String,
}

/// A zone where it is about 6 in the morning, so that no allowance is renewed during a run.
pub fn early_time_zone() -> String {
    let hour = jiff::Timestamp::now().as_second() / 3600 % 24;
    format!("Etc/GMT{:+}", (hour + 6) % 24 - 12)
}

pub fn config(setting: &Setting, power: Power, edition: i64) -> String {
    let Setting { database, servers: [plain, careful, hung, second], time_zone } = setting;
    let timeout = format!("{{ read = '{0}ms', call = '{0}ms' }}", TIMEOUT.as_millis());
    let routes: String = routes().map(|route| route.config(edition)).collect();
    let durability = if power == Power::CutWithSyncs { "power" } else { "process" };
    let daily = format!("every = 'day', time_zone = '{time_zone}'");
    let [.., (_, small), (_, large)] = PLANS;
    format!(
        "books.currency = 'USD'
        stripe.webhook_secret = '{STRIPE_SECRET}'
        stripe.packs = [{{ payment_link_id = 'plink_1', credits = {PACK_CREDITS} }}]

        [server]
        listen = '127.0.0.1:0'
        admin_listen = '127.0.0.1:0'
        database = '{database}'
        database_connections = {DATABASE_CONNECTIONS}
        durability = '{durability}'
        node_lease = '1s'
        workers = 2
        trusted_proxies = ['127.0.0.1']

        [upstreams.Plain]
        url = 'http://{plain}'
        timeout = {timeout}
        headers.X-Edition = '{edition}'

        [upstreams.Careful]
        urls = ['http://{careful}', 'http://{second}']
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
        small.allowance = {{ credits = {small}, {daily} }}
        large.allowance = {{ credits = {large}, {daily}, on_upgrade = 'top_up' }}
        large.overdraft = 'prevent'
        large.prices.dear = 3

        {routes}"
    )
}
