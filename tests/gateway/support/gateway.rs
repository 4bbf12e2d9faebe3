//! A running `paystile serve`.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::Arc;

use reqwest::{Client, Method, RequestBuilder};
use rustix::process::Signal;
use rustls::crypto::CryptoProvider;
use tempfile::TempDir;
use toml::Table;

use super::database::Database;
use super::process::with_ulimit;
use super::raw::RawClient;
use super::wait::PATIENCE;
use super::{Answer, Customer, Fetch, Output, Process, Store, Stream, paystile, run};

pub const ADMIN_TOKEN: &str = "admin-token-for-tests-0123456789abcdef";

/// The timeouts are longer than any test waits, so that only those which a test sets can fire.
const USUAL_CONFIG: &str = r#"
    server = { listen = "127.0.0.1:0", admin_listen = "127.0.0.1:0", workers = 2, drain_timeout = "5m", node_lease = "3s" }
    upstreams.api.timeout = { connect = "5m", read = "5m", call = "5m" }
    routes = [{ name = "any", path = "/{*rest}", price = 10 }]
"#;

pub struct Builder {
    store: Store,
    config: Table,
    directory: TempDir,
    environment: Vec<(String, String)>,
    open_files: Option<u32>,
}

impl Builder {
    pub fn store(mut self, store: Store) -> Self {
        self.store = store;
        self
    }

    /// Lays TOML over the config so far. Tables merge; anything else, `routes` too, is replaced.
    pub fn config(mut self, toml: &str) -> Self {
        merge(&mut self.config, toml.parse().unwrap());
        self
    }

    /// Gives the upstream these servers in place of its one.
    pub fn servers(mut self, urls: &[&str]) -> Self {
        self.config["upstreams"]["api"].as_table_mut().unwrap().remove("url");
        self.config(&format!("upstreams.api.urls = {urls:?}"))
    }

    /// Puts a file beside the config.
    pub fn file(self, name: &str, contents: &str) -> Self {
        fs::write(self.directory.path().join(name), contents).unwrap();
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Runs it under `ulimit -n`.
    pub fn open_files(mut self, most: u32) -> Self {
        // The test needs as many itself, which is more than macOS starts with.
        rlimit::increase_nofile_limit(4096).unwrap();
        self.open_files = Some(most);
        self
    }

    pub async fn start(self) -> Gateway {
        let database = Arc::new(Database::start(self.store).await);
        self.start_on(database).await
    }

    /// Starts on a database that may be another gateway's too.
    pub async fn start_on(mut self, database: Arc<Database>) -> Gateway {
        self.config["server"].as_table_mut().unwrap().entry("database").or_insert(database.url().into());
        let files = Files {
            config: self.config,
            directory: self.directory,
            environment: self.environment,
            open_files: self.open_files,
        };
        let (process, listen, admin_listen) = files.serve().await;
        Gateway { process, listen, admin_listen, client: http_client(), database, files }
    }
}

fn merge(base: &mut Table, overlay: Table) {
    for (key, value) in overlay {
        match (base.get_mut(&key), value) {
            (Some(toml::Value::Table(base)), toml::Value::Table(overlay)) => merge(base, overlay),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

/// What a gateway keeps across restarts, besides its database.
struct Files {
    config: Table,
    directory: TempDir,
    environment: Vec<(String, String)>,
    open_files: Option<u32>,
}

impl Files {
    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = paystile(self.directory.path());
        command.env("PAYSTILE_ADMIN_TOKEN", ADMIN_TOKEN).envs(self.environment.clone());
        command.args(arguments).args(["--config", "paystile.toml"]);
        command
    }

    async fn serve(&self) -> (Process, SocketAddr, SocketAddr) {
        fs::write(self.directory.path().join("paystile.toml"), self.config.to_string()).unwrap();
        let mut command = self.command(&["serve"]);
        if let Some(most) = self.open_files {
            command = with_ulimit(&format!("-n {most}"), &command);
        }
        let mut process = Process::spawn(&mut command);
        let (listen, admin_listen) = process.listening().await;
        (process, listen, admin_listen)
    }
}

#[allow(deprecated, reason = "loopback needs no post-quantum key exchange")]
pub(super) fn crypto() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub fn http_client() -> Client {
    // Fails only where another test has installed it already.
    let _ = crypto().install_default();
    let builder = Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE);
    builder.redirect(reqwest::redirect::Policy::none()).build().unwrap()
}

pub struct Gateway {
    // First, so that it stops before its database and files go.
    pub process: Process,
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub client: Client,
    pub database: Arc<Database>,
    files: Files,
}

impl Gateway {
    /// A gateway on SQLite whose upstream `api` is at `upstream_url`, where every path costs 10.
    pub fn builder(upstream_url: &str) -> Builder {
        let (config, directory) = (USUAL_CONFIG.parse().unwrap(), TempDir::new().unwrap());
        Builder { store: Store::Sqlite, config, directory, environment: Vec::new(), open_files: None }
            .config(&format!("upstreams.api.url = {upstream_url:?}"))
    }

    /// A request with no key.
    pub fn anonymous(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("http://{}{path}", self.listen))
    }

    pub fn request(&self, customer: &Customer, method: Method, path: &str) -> RequestBuilder {
        self.anonymous(method, path).bearer_auth(&customer.key)
    }

    /// The future does not borrow the gateway, so it can be spawned.
    pub fn get(&self, customer: &Customer, path: &str) -> impl Future<Output = Answer> + use<> {
        self.request(customer, Method::GET, path).fetch()
    }

    /// A GET that returns as soon as the headers have come.
    pub fn post(
        &self,
        customer: &Customer,
        path: &str,
        body: serde_json::Value,
    ) -> impl Future<Output = Answer> + use<> {
        self.request(customer, Method::POST, path).json(&body).fetch()
    }

    pub async fn stream(&self, customer: &Customer, path: &str) -> Stream {
        Stream::open(self.request(customer, Method::GET, path)).await
    }

    /// A connection for what an HTTP library would tidy up or refuse to send.
    pub async fn raw(&self, customer: &Customer) -> RawClient {
        RawClient::connect(self.listen, &customer.key).await
    }

    pub fn directory(&self) -> &Path {
        self.files.directory.path()
    }

    /// A command with this gateway's config and admin token.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.files.command(arguments)
    }

    /// Runs a command that works through this gateway's admin API.
    pub async fn cli(&self, arguments: &[&str]) -> Output {
        run(self.command(arguments).args(["--admin-url", &format!("http://{}", self.admin_listen)])).await
    }

    pub async fn verify(&self) -> Output {
        run(&mut self.command(&["verify"])).await
    }

    /// `kill -9`.
    pub async fn kill(&mut self) {
        self.process.signal(Signal::KILL);
        self.process.exit().await;
    }

    /// Sends SIGTERM, and does not wait.
    pub fn terminate(&mut self) {
        self.process.signal(Signal::TERM);
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn stop(&mut self) -> ExitStatus {
        self.terminate();
        self.process.exit().await
    }

    /// Changes the config for the next start or reload.
    pub fn reconfigure(&mut self, toml: &str) {
        merge(&mut self.files.config, toml.parse().unwrap());
        fs::write(self.directory().join("paystile.toml"), self.files.config.to_string()).unwrap();
    }

    /// Starts again on the same store and new ports, after `kill -9` if it is still running.
    pub async fn restart(&mut self) {
        self.kill().await;
        (self.process, self.listen, self.admin_listen) = self.files.serve().await;
        self.client = http_client();
    }
}
