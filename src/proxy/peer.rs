//! Who is calling: the other end of a connection, or the client that a trusted proxy speaks for.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use compact_str::{CompactString, ToCompactString};
use http::{HeaderValue, Request, Response, Version};
use ipnet::IpNet;
use paystile_engine::Problem;
use tokio::sync::OwnedSemaphorePermit;

use super::Reply;
use super::headers::request::{FORWARDED_FOR, FORWARDED_PROTO};
use crate::app::App;
use crate::upstream::HangUp;

/// Who sent a request to one of Paystile's own routes.
#[derive(Clone, Copy)]
pub struct ClientAddress(pub IpAddr);

pub struct Peer {
    pub(super) app: Arc<App>,
    pub(super) own_routes: axum::Router,
    pub(super) worker: usize,
    pub(super) client: Client,
    pub(super) hang_up: HangUp,
    /// Counts toward the connection limit until the call finishes, even if the caller has disconnected.
    connection_permit: Arc<OwnedSemaphorePermit>,
}

#[derive(Clone)]
pub struct Client {
    pub(super) ip: IpAddr,
    pub(super) address: CompactString,
    pub(super) forwarded_for: Option<HeaderValue>,
    pub(super) scheme: HeaderValue,
}

impl Client {
    pub fn new(ip: IpAddr, is_tls: bool) -> Self {
        let (ip, scheme) =
            (ip.to_canonical(), HeaderValue::from_static(if is_tls { "https" } else { "http" }));
        let address = ip.to_compact_string();
        Self { ip, forwarded_for: address.parse().ok(), address, scheme }
    }

    /// The client behind trusted proxies: the last untrusted address in `X-Forwarded-For`. Earlier entries may be
    /// forged.
    fn behind<B>(&self, trusted: &[IpNet], request: &Request<B>) -> Self {
        let listed = |name| {
            let values = request.headers().get_all(name).iter().rev();
            values.flat_map(|value| value.as_bytes().rsplit(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
        };
        let (mut ip, mut chain) = (self.ip, self.address.to_string());
        for hop in listed(FORWARDED_FOR).map(address_of).take(MOST_HOPS) {
            let Some(hop) = hop.filter(|_| is_among(trusted, ip)) else { break };
            (ip, chain) = (hop, format!("{hop}, {chain}"));
        }
        let nearest = |name| listed(name).next().and_then(|value| HeaderValue::from_bytes(value).ok());
        Self {
            ip,
            address: ip.to_compact_string(),
            forwarded_for: chain.parse().ok(),
            scheme: nearest(FORWARDED_PROTO)
                .filter(|scheme| scheme == "http" || scheme == "https")
                .unwrap_or(self.scheme.clone()),
        }
    }
}

const MOST_HOPS: usize = 16;

fn is_among(networks: &[IpNet], ip: IpAddr) -> bool {
    networks.iter().any(|network| network.contains(&ip))
}

/// Some load balancers add the port.
fn address_of(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?;
    hop.parse()
        .or_else(|_| hop.parse().map(|socket: SocketAddr| socket.ip()))
        .ok()
        .map(|ip: IpAddr| ip.to_canonical())
}

impl Peer {
    pub fn new(
        app: Arc<App>,
        own_routes: axum::Router,
        worker: usize,
        client: Client,
        connection_permit: OwnedSemaphorePermit,
    ) -> Self {
        Self {
            app,
            own_routes,
            worker,
            client,
            hang_up: HangUp::default(),
            connection_permit: Arc::new(connection_permit),
        }
    }

    /// The peer for one request. Behind a trusted proxy each request may have another client, and on HTTP/2 each
    /// can be cancelled separately, so those get a peer of their own.
    pub(super) fn of_request<B>(self: &Arc<Self>, trusted: &[IpNet], request: &Request<B>) -> Arc<Self> {
        let client = match (is_among(trusted, self.client.ip), request.version()) {
            (true, _) => self.client.behind(trusted, request),
            (false, Version::HTTP_2) => self.client.clone(),
            (false, _) => return Arc::clone(self),
        };
        Arc::new(Self {
            app: Arc::clone(&self.app),
            own_routes: self.own_routes.clone(),
            worker: self.worker,
            client,
            hang_up: HangUp::default(),
            connection_permit: Arc::clone(&self.connection_permit),
        })
    }

    pub(super) fn problem(&self, problem: Problem) -> Response<Reply> {
        self.app.refuse(problem).map(Reply::Refusal)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded::cases(256))]

        #[test]
        fn nothing_that_a_client_writes_in_x_forwarded_for_is_believed(
            forged in vec(r"10\.0\.0\.1|198\.51\.100\.7|[ -~]{0,9}", 0..3),
            (written, client) in prop::sample::select(vec![
                ("192.0.2.1", "192.0.2.1"), ("192.0.2.1:443", "192.0.2.1"), ("::ffff:192.0.2.1", "192.0.2.1"),
                ("2001:DB8::1", "2001:db8::1"), ("[2001:db8::1]:443", "2001:db8::1"),
            ]),
            proxies in vec(r"10\.0\.0\.[1-9]", 0..4),
            separator in "(,|, | ,\t|\n)",
        ) {
            let hops = [forged, vec![written.to_owned()], proxies.clone()].concat().join(&separator);
            let request = hops.split('\n').fold(Request::builder(), |request, line| request.header(FORWARDED_FOR, line));
            let nearest = Client::new([10, 0, 0, 99].into(), false);
            let found = nearest.behind(&["10.0.0.0/8".parse().unwrap()], &request.body(()).unwrap());
            prop_assert_eq!(found.address.as_str(), client);
            let chain = [vec![client.to_owned()], proxies, vec!["10.0.0.99".to_owned()]].concat().join(", ");
            prop_assert_eq!(found.forwarded_for, chain.parse().ok());
        }
    }
}
