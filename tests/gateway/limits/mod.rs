//! The limits of docs/reliability.md, at and above each.

mod bodies;
mod connections;
mod files;
mod heads;
mod logs;
mod unknown_keys;

use std::net::SocketAddr;

use reqwest::Client;

use crate::support::*;

/// Each listener with a path that is free, and the key that gets a 200 from it.
fn doors(gateway: &Gateway, customer: &Customer) -> [Door; 2] {
    [
        Door { address: gateway.listen, path: "/_paystile/v1/account", key: customer.key.clone() },
        Door { address: gateway.admin_listen, path: "/healthz", key: ADMIN_TOKEN.to_owned() },
    ]
}

struct Door {
    address: SocketAddr,
    path: &'static str,
    key: String,
}

impl Door {
    async fn raw(&self) -> RawClient {
        RawClient::connect(self.address, &self.key).await
    }

    /// Has the headers `x-api-key` and `accept`.
    fn get(&self, client: &Client, query: &str) -> reqwest::RequestBuilder {
        client.get(format!("http://{}{}{query}", self.address, self.path)).header("x-api-key", &self.key)
    }
}

fn http2_client() -> Client {
    let builder = Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE);
    builder.http2_prior_knowledge().build().unwrap()
}

fn both_versions() -> [Client; 2] {
    [http_client(), http2_client()]
}
