//! Where Redis is, and how to connect to it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo, RedisResult};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;

use crate::tls::{self, Authorities, Trust};

const EXPECTED: &str = r#"expected "redis://[USER:PASSWORD@]HOST[:PORT][/DB]", or "rediss://…" for TLS, with any / ? or # in the password percent-encoded"#;

/// The Redis server through which nodes share rate limits.
#[derive(Clone)]
pub struct Redis {
    host: String,
    port: u16,
    login: RedisConnectionInfo,
    tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
    pub(super) timeout: Duration,
}

impl PartialEq for Redis {
    /// Whatever certificates they trust.
    fn eq(&self, other: &Self) -> bool {
        let place = |redis: &Self| {
            (redis.host.clone(), redis.port, redis.login.db(), redis.tls.is_some(), redis.timeout)
        };
        place(self) == place(other)
            && (self.login.username(), self.login.password())
                == (other.login.username(), other.login.password())
    }
}

/// The task that reads and writes a connection, which closes with it.
pub(super) type Driver = AbortOnDropHandle<()>;

impl Redis {
    /// `ca_file` takes the place of the system's CAs. An error never has the password.
    pub fn new(url: &str, ca_file: Option<&Path>, timeout: Duration) -> Result<Self, String> {
        let (secure, rest) = match url.split_once("://") {
            Some((scheme @ ("redis" | "rediss"), rest)) if !rest.contains(['?', '#']) => {
                (scheme == "rediss", rest)
            }
            _ => return Err(EXPECTED.to_owned()),
        };
        // The library's own TLS needs a process-default provider, so it only sees the plain stream.
        let info = format!("redis://{rest}").into_connection_info().map_err(|_| EXPECTED)?;
        let ConnectionAddr::Tcp(host, port) = info.addr().clone() else { return Err(EXPECTED.to_owned()) };
        let tls = if secure {
            let authorities = ca_file.map_or_else(Authorities::of_system, Authorities::in_file)?;
            let name = ServerName::try_from(host.clone()).map_err(|_| EXPECTED)?;
            Some((Arc::new(tls::client(Trust::IssuerAndName(authorities))?), name))
        } else if ca_file.is_some() {
            return Err(r#"a CA file needs a "rediss://" URL"#.to_owned());
        } else {
            None
        };
        Ok(Self { host, port, login: info.redis_settings().clone(), tls, timeout })
    }

    pub(super) async fn connect(&self) -> RedisResult<(MultiplexedConnection, Driver)> {
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await?;
        stream.set_nodelay(true)?;
        match self.tls.clone() {
            Some((client, name)) => {
                self.log_in(TlsConnector::from(client).connect(name, stream).await?).await
            }
            None => self.log_in(stream).await,
        }
    }

    async fn log_in(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> RedisResult<(MultiplexedConnection, Driver)> {
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let (connection, driver) =
            MultiplexedConnection::new_with_config(&self.login, stream, config).await?;
        Ok((connection, AbortOnDropHandle::new(tokio::spawn(driver))))
    }

    /// A server that does not know `AUTH` repeats its arguments.
    pub(super) fn without_password(&self, message: &str) -> String {
        self.login.password().map_or_else(|| message.to_owned(), |password| message.replace(password, "…"))
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}
