//! What the clients of webhooks, the search index and the admin API have in common.

use paystile_engine::Authorities;
use reqwest::{Certificate, Client, ClientBuilder, redirect};
use url::Url;

/// A client that follows no redirect and uses no proxy, since its requests carry secrets. It trusts the system's
/// certificate authorities and those given.
pub fn builder(url: &Url, authorities: &Authorities) -> anyhow::Result<ClientBuilder> {
    // A machine with no root certificates can still speak plain HTTP.
    let trusted = match url.scheme() {
        "https" => authorities.and_system().map_err(anyhow::Error::msg)?,
        _ => Authorities::default(),
    };
    let roots = trusted.certificates().iter().map(|root| Certificate::from_der(root));
    Ok(Client::builder()
        .no_proxy()
        .redirect(redirect::Policy::none())
        .user_agent(concat!("paystile/", env!("CARGO_PKG_VERSION")))
        .tls_certs_only(roots.collect::<Result<Vec<_>, _>>()?))
}
