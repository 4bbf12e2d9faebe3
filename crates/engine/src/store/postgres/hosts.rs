//! Chooses among the hosts of a URL, and among the addresses of each. The driver tries them one at a time, and
//! would wait for ever at one that accepts a connection and then says nothing.

use std::net::IpAddr;
use std::sync::Arc;

use deadpool_postgres::Connect;
use futures_util::future::BoxFuture;
use tokio::net::lookup_host;
use tokio::task::JoinHandle;
use tokio_postgres::config::{Host, LoadBalanceHosts};
use tokio_postgres::{Client, Config, Error};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::race::Race;

const USUAL_PORT: u16 = 5432;

/// The task does the client's reading and writing.
type Connected = (Client, JoinHandle<()>);

#[derive(Clone)]
pub(super) struct Hosts(Arc<Shared>);

struct Shared {
    /// The settings for each host alone, and what is known of its addresses.
    hosts: Vec<(Config, Race<IpAddr>)>,
    race: Race<usize>,
    shuffled: bool,
    tls: MakeRustlsConnect,
}

impl Hosts {
    pub fn new(config: &Config, tls: MakeRustlsConnect) -> Self {
        Self(Arc::new(Shared {
            hosts: split(config).into_iter().map(|host| (host, Race::new())).collect(),
            race: Race::new(),
            shuffled: config.get_load_balance_hosts() == LoadBalanceHosts::Random,
            tls,
        }))
    }

    pub async fn dial(&self) -> Result<Connected, Error> {
        let order = self.in_order((0..self.0.hosts.len()).collect());
        self.0.race.run(order, |host| self.dial_host(host)).await
    }

    async fn dial_host(&self, host: usize) -> Result<Connected, Error> {
        let (config, race) = &self.0.hosts[host];
        let addresses = addresses_of(config).await;
        if addresses.is_empty() {
            return self.open(config.clone()).await;
        }
        let at = |address| self.open(config.clone().hostaddr(address).clone());
        race.run(self.in_order(addresses), at).await
    }

    async fn open(&self, config: Config) -> Result<Connected, Error> {
        let (client, connection) = config.connect(self.0.tls.clone()).await?;
        let task = tokio::spawn(async move {
            if let Err(error) = connection.await {
                tracing::warn!(%error, "a connection to PostgreSQL broke");
            }
        });
        Ok((client, task))
    }

    fn in_order<T>(&self, mut candidates: Vec<T>) -> Vec<T> {
        if self.0.shuffled {
            fastrand::shuffle(&mut candidates);
        }
        candidates
    }
}

impl Connect for Hosts {
    fn connect(&self, _: &Config) -> BoxFuture<'_, Result<Connected, Error>> {
        Box::pin(self.dial())
    }
}

/// Empty where there is no name to look up, or it is unknown. The driver then connects, or says why it cannot.
async fn addresses_of(config: &Config) -> Vec<IpAddr> {
    let ([Host::Tcp(name)], []) = (config.get_hosts(), config.get_hostaddrs()) else { return Vec::new() };
    lookup_host((name.as_str(), 0)).await.into_iter().flatten().map(|address| address.ip()).collect()
}

/// Lists whose lengths do not match are left whole, for the driver to refuse.
fn split(config: &Config) -> Vec<Config> {
    let (hosts, addresses, ports) = (config.get_hosts(), config.get_hostaddrs(), config.get_ports());
    if hosts.len() < 2
        || ![0, hosts.len()].contains(&addresses.len())
        || ![0, 1, hosts.len()].contains(&ports.len())
    {
        return vec![config.clone()];
    }
    let alone = |(position, host): (usize, &Host)| {
        let mut alone = without_hosts(config);
        match host {
            Host::Tcp(name) => alone.host(name),
            Host::Unix(path) => alone.host_path(path),
        };
        if let Some(&address) = addresses.get(position) {
            alone.hostaddr(address);
        }
        alone.port(ports.get(position).or(ports.first()).copied().unwrap_or(USUAL_PORT));
        alone
    };
    hosts.iter().enumerate().map(alone).collect()
}

/// The driver cannot take a host out of its settings, so the rest is copied.
fn without_hosts(config: &Config) -> Config {
    let mut copy = Config::new();
    copy.ssl_mode(config.get_ssl_mode())
        .ssl_negotiation(config.get_ssl_negotiation())
        .channel_binding(config.get_channel_binding())
        .target_session_attrs(config.get_target_session_attrs())
        .load_balance_hosts(config.get_load_balance_hosts())
        .keepalives(config.get_keepalives())
        .keepalives_idle(config.get_keepalives_idle());
    config.get_user().map(|user| copy.user(user));
    config.get_password().map(|password| copy.password(password));
    config.get_dbname().map(|name| copy.dbname(name));
    config.get_options().map(|options| copy.options(options));
    config.get_application_name().map(|name| copy.application_name(name));
    config.get_connect_timeout().map(|&time| copy.connect_timeout(time));
    config.get_tcp_user_timeout().map(|&time| copy.tcp_user_timeout(time));
    config.get_keepalives_interval().map(|time| copy.keepalives_interval(time));
    config.get_keepalives_retries().map(|count| copy.keepalives_retries(count));
    copy
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_keeps_every_other_setting() {
        let settings = "sslmode=require&sslnegotiation=direct&channel_binding=require&options=-cx%3D1\
            &target_session_attrs=read-write&load_balance_hosts=random&application_name=n&connect_timeout=1\
            &tcp_user_timeout=2&keepalives=0&keepalives_idle=3&keepalives_interval=4&keepalives_retries=5";
        let config = |hosts, addresses| -> Config {
            format!("postgres://u:p@{hosts}/books?hostaddr={addresses}&{settings}").parse().unwrap()
        };
        assert_eq!(split(&config("a:1,b", "::1,::2")), [config("a:1", "::1"), config("b", "::2")]);
    }
}
