//! `paystile demo`: the real gateway, on throwaway books, in front of a sample API.

mod devices;
mod doors;
mod firmware;

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Context;
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::cli::client::AdminClient;
use crate::cli::output;
use crate::config::{Config, DEFAULT_FILE};
use crate::serve::Gateway;
use crate::token;

/// Name, plan and credits. The tour calls as the first.
const CUSTOMERS: [(&str, &str, u64); 3] = [
    ("Sample Greenhouses", "default", 100),
    ("Sample Cold Chain", "pro", 5000),
    ("Sample Kiosks", "default", 0),
];

struct Demo {
    gateway: Gateway,
    admin_token: String,
    /// Holds the books, and removes them when dropped.
    directory: TempDir,
}

pub async fn run() -> anyhow::Result<()> {
    let listener =
        TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot start the sample API")?;
    let device_api = listener.local_addr()?;
    let api = devices::router().merge(doors::router()).merge(firmware::router());
    tokio::spawn(axum::serve(listener, api).into_future());

    let Demo { gateway, admin_token, directory } = match start(device_api, None).await {
        Err(error) if is_port_taken(&error) => start(device_api, Some(0)).await?,
        started => started?,
    };
    let (url, admin_url) =
        (format!("http://{}", gateway.address), format!("http://{}", gateway.admin_address));
    let keys = add_customers(&AdminClient::new(admin_url.parse()?, admin_token.clone())?).await?;
    // A token from the environment is the operator's own, and stays off the screen.
    let shown_token = token::from_environment()?.map_or(admin_token, |_| format!("${}", token::VARIABLE));
    output::print(tour(&url, &keys[0], &admin_url, &shown_token))?;
    gateway.run().await?;
    directory.close().context("cannot remove the demo's files")
}

/// `port` replaces both of the usual ones.
async fn start(device_api: SocketAddr, port: Option<u16>) -> anyhow::Result<Demo> {
    let directory = TempDir::with_prefix("paystile-demo-").context("cannot make a temporary directory")?;
    let text = include_str!("paystile.toml").replace("DEVICE_API", &device_api.to_string());
    let mut config = Config::parse(&text, &directory.path().join(DEFAULT_FILE))?;
    if let Some(port) = port {
        config.server.listen.set_port(port);
        config.server.admin_listen.set_port(port);
    }
    let admin_token = token::from_environment()?.map_or_else(token::generate, Ok)?;
    Ok(Demo { gateway: Gateway::start(config, admin_token.clone()).await?, admin_token, directory })
}

fn is_port_taken(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == ErrorKind::AddrInUse)
}

/// Returns a key for each customer.
async fn add_customers(admin: &AdminClient) -> anyhow::Result<Vec<String>> {
    let mut keys = Vec::new();
    for (name, plan, credits) in CUSTOMERS {
        let details = json!({"name": name, "plan": plan, "credits": credits, "invite_code": "auto"});
        let customer = admin.post(&["customers"], &details).await?;
        let id = customer["id"].as_str().context("the new customer has no id")?;
        let key = admin.post(&["customers", id, "keys"], &json!({"name": "demo"})).await?;
        keys.push(key["key"].as_str().context("the new key is missing")?.to_owned());
    }
    Ok(keys)
}

fn tour(url: &str, key: &str, admin_url: &str, admin_token: &str) -> String {
    let (customer, _, credits) = CUSTOMERS[0];
    let key = format!("-H 'X-API-Key: {key}'");
    let variable = token::VARIABLE;
    format!(
        r#"
Paystile is selling a sample IoT device API at {url}
{customer} has {credits} credits. Spend one from another terminal:

curl -i {key} {url}/devices/thermostat-1

The X-Credits-* headers and X-Transaction-Id are the receipt. More to try:

  # See the balance
  curl {key} {url}/_paystile/v1/account
  # Find the call in the log, as the operator
  curl -H "Authorization: Bearer {admin_token}" {admin_url}/v1/usage
  # Send a command, for 5 credits
  curl -i {key} -H 'Content-Type: application/json' -d '{{"action":"reboot"}}' {url}/devices/boiler-3/commands
  # Stream telemetry, for 2 credits, charged when the stream ends
  curl -iN {key} {url}/devices/freezer-2/telemetry
  # Get a server error, which is never charged
  curl -i {key} {url}/devices/boiler-3/diagnostics
  # Unlock a door: it opens, but the call times out. Send it again for the real answer; you pay 5 credits once
  curl -i {key} -H 'Idempotency-Key: door-1' -X POST {url}/devices/freezer-2/unlock
  # Then try door-2, which gets lost: repeats get 409 until it is undone after 5 s, and then it runs
  # Watch a circuit breaker: three 500s open it, it answers 503 for 4 s, then two 200s close it
  for i in $(seq 10); do curl {key} -so /dev/null -w '%{{http_code}}\n' {url}/devices/boiler-3/firmware; sleep 1; done
  # List the customers, with paystile on your PATH
  {variable}="{admin_token}" paystile customer list --admin-url {admin_url}
  # See the state of each breaker
  {variable}="{admin_token}" paystile upstream list --admin-url {admin_url}

Admin address: {admin_url}
Ctrl-C stops the demo and removes its data."#
    )
}
