//! `paystile demo`: the real gateway, on a temporary database, in front of a sample API.

mod devices;
mod doors;
mod firmware;
mod history;

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Context;
use paystile_engine::{CustomerId, Engine, NewCustomer, NewKey};
use paystile_ledger::Credits;
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::api::sign_in_link::sign_in_link;
use crate::config::{Config, DEFAULT_FILE};
use crate::server::Gateway;
use crate::web::console;
use crate::{output, token};

/// The tour calls as this customer, who starts with no history.
const CUSTOMER: &str = "Sample Greenhouses";
const CREDITS: u64 = 100;

struct Demo {
    gateway: Gateway,
    admin_token: String,
    /// The sample customer with the most history.
    busiest: CustomerId,
    /// Holds the database, and removes it when dropped.
    directory: TempDir,
}

pub async fn run() -> anyhow::Result<()> {
    let listener =
        TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot start the sample API")?;
    let device_api = listener.local_addr()?;
    let api = devices::router().merge(doors::router()).merge(firmware::router());
    tokio::spawn(axum::serve(listener, api).into_future());

    let Demo { gateway, admin_token, busiest, directory } = match start(device_api, None).await {
        Err(error) if is_port_taken(&error) => start(device_api, Some(0)).await?,
        started => started?,
    };
    let (url, admin_url) =
        (format!("http://{}", gateway.address), format!("http://{}", gateway.admin_address));
    let key = add_customer_with_key(&gateway.app.engine).await?;
    let console = console::signed_in_path(&gateway.app.engine, &admin_token).await?;
    let portal = sign_in_link(&gateway.app, &gateway.app.engine, busiest).await?.url;
    // A token from the environment is the operator's own, and stays off the screen.
    let shown_token = token::from_environment()?.map_or(admin_token, |_| format!("${}", token::VARIABLE));
    output::print(format!(
        "{}

The pages, with four weeks of sample history. The first two links sign you in:

  Console      {admin_url}{console}
  Portal       {portal}
  Invite page  {url}/_paystile/join?code={}
  Sign-up      {url}/_paystile/pricing

No mail leaves the demo. Each is a file in {}

Ctrl-C stops the demo and removes its data.",
        tour(&url, &key, &admin_url, &shown_token),
        history::INVITE_CODE,
        directory.path().join("mail").display(),
    ))?;
    gateway.run().await?;
    directory.close().context("cannot remove the demo's files")
}

/// If given, `port` replaces the default port of both listeners.
async fn start(device_api: SocketAddr, port: Option<u16>) -> anyhow::Result<Demo> {
    let directory = TempDir::with_prefix("paystile-demo-").context("cannot make a temporary directory")?;
    let text = include_str!("paystile.toml").replace("DEVICE_API", &device_api.to_string());
    let mut config = Config::parse(&text, &directory.path().join(DEFAULT_FILE))?;
    if let Some(port) = port {
        config.server.listen.set_port(port);
        config.server.admin_listen.set_port(port);
        // Links then start with the address that the listener gets.
        config.server.public_url = None;
    }
    config.is_demo = true;
    let busiest = history::write(&config).await?;
    let admin_token = token::from_environment()?.map_or_else(token::generate, Ok)?;
    Ok(Demo {
        gateway: Gateway::start(config, admin_token.clone(), None).await?,
        admin_token,
        busiest,
        directory,
    })
}

fn is_port_taken(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == ErrorKind::AddrInUse)
}

async fn add_customer_with_key(engine: &Engine) -> anyhow::Result<String> {
    let new = NewCustomer {
        name: CUSTOMER.to_owned(),
        credits: Some(Credits::new(CREDITS)?),
        ..NewCustomer::default()
    };
    let key = NewKey { name: Some("demo".to_owned()), ..NewKey::default() };
    engine
        .keys()
        .issue(engine.customers().create(new).await?.id, key)
        .await?
        .key
        .context("the new key is missing")
}

fn tour(url: &str, key: &str, admin_url: &str, admin_token: &str) -> String {
    let key = format!("-H 'X-API-Key: {key}'");
    let variable = token::VARIABLE;
    format!(
        r#"
Paystile is selling a sample IoT device API at {url}
{CUSTOMER} has {CREDITS} credits. Spend one from another terminal:

curl -i {key} {url}/devices/thermostat-1

The X-Credits-* headers and X-Transaction-Id are the receipt. More to try:

  # See the balance
  curl {key} {url}/_paystile/v1/account
  # Find the call in the log, as the operator
  curl -H "Authorization: Bearer {admin_token}" {admin_url}/v1/usage
  # Send a command, for 5 credits
  curl -i {key} -H 'Content-Type: application/json' -d '{{"action":"reboot"}}' {url}/devices/boiler-3/commands
  # Read two devices at once: the gateway counts the list, and charges 2 credits for each
  curl -i {key} -H 'Content-Type: application/json' -d '{{"ids":["boiler-3","freezer-2"]}}' {url}/readings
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
  {variable}="{admin_token}" paystile upstream list --admin-url {admin_url}"#
    )
}
