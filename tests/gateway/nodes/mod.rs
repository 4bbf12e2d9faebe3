//! Three real processes on one PostgreSQL.

mod cached;
mod changes;
mod hosts;
mod leases;
mod lost_claims;
mod outages;
mod poolers;
mod races;
mod unconfirmed;
mod versions;

use std::collections::HashMap;
use std::sync::Arc;

use reqwest::RequestBuilder;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::support::*;

/// The harness's `node_lease`.
const LEASE: Duration = Duration::from_secs(3);

const CONFIG: &str = r#"
    server.workers = 1
    plans.strict.overdraft = "prevent"
    plans.monthly.allowance = { credits = 70, every = "month" }

    [[routes]]
    name = "any"
    path = "/{*rest}"
    price = 10

    [[routes]]
    name = "command"
    path = "/commands"
    price = 10
    status_check = { path = "/status/{idempotency_key}", every = "1h", give_up_after = "2h" }
"#;

struct Cluster {
    nodes: [Gateway; 3],
    upstream: Upstream,
    /// Between all the nodes and their database.
    relay: DatabaseRelay,
}

impl Cluster {
    /// The nodes start together, on an empty database.
    async fn start() -> Self {
        let (upstream, database) =
            (Upstream::start().await, Arc::new(Database::start(Store::Postgres).await));
        let relay = DatabaseRelay::start(&database).await;
        let through_relay = format!("server.database = {:?}", relay.url);
        let node = || {
            Gateway::builder(&upstream.url).config(CONFIG).config(&through_relay).start_on(database.clone())
        };
        let nodes = tokio::join!(node(), node(), node()).into();
        Self { nodes, upstream, relay }
    }

    /// `count` nodes, taking turns.
    fn in_turn(&self, count: usize) -> impl Iterator<Item = &Gateway> {
        self.nodes.iter().cycle().take(count)
    }

    /// A customer whose calls hold their price.
    async fn strict_customer(&self, credits: u64) -> Customer {
        self.nodes[0].customer_from(json!({"name": "Strict", "plan": "strict", "credits": credits})).await
    }

    async fn wait_until_ready(&self) {
        for node in &self.nodes {
            eventually("the node to be ready", async || node.admin_get("/readyz").await.status == 200).await;
        }
    }
}

/// A node that reaches `database` by `url`.
async fn node_at(url: &str, upstream: &Upstream, database: &Arc<Database>) -> Gateway {
    Gateway::builder(&upstream.url)
        .config(&format!("server.database = {url:?}"))
        .start_on(database.clone())
        .await
}

/// What a node says when it refuses to start at `url`.
async fn refused_start(url: &str) -> Output {
    let (directory, upstream) = (tempfile::TempDir::new().unwrap(), DeadPort::refusing());
    let mut command = paystile(directory.path());
    command.args(["serve", "--upstream", &upstream.url, "--database", url]);
    command.args(["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]);
    let mut process = Process::spawn(command.env("PAYSTILE_ADMIN_TOKEN", ADMIN_TOKEN));
    eventually("the start to end", async || !process.is_running() || process.stderr().contains("listening"))
        .await;
    assert!(!process.is_running(), "the node started");
    Output { code: process.exit().await.code(), stdout: process.stdout(), stderr: process.stderr() }
}

fn keyed(node: &Gateway, customer: &Customer, path: &str, key: &str) -> RequestBuilder {
    node.request(customer, Method::POST, path).header("Idempotency-Key", key)
}

/// Callers who keep calling until they are stopped or their node is gone.
struct Load {
    stop: CancellationToken,
    callers: Vec<JoinHandle<Vec<Answer>>>,
}

impl Load {
    fn start(cluster: &Cluster, customers: &[Customer]) -> Self {
        let stop = CancellationToken::new();
        let requests = cluster
            .in_turn(6)
            .flat_map(|node| customers.iter().map(|customer| node.request(customer, Method::GET, "/")));
        Self {
            callers: requests.map(|request| tokio::spawn(keep_calling(request, stop.clone()))).collect(),
            stop,
        }
    }

    async fn finish(self) -> Vec<Answer> {
        self.stop.cancel();
        join_all(self.callers).await.into_iter().flat_map(Result::unwrap).collect()
    }
}

async fn keep_calling(request: RequestBuilder, stop: CancellationToken) -> Vec<Answer> {
    let mut answers = Vec::new();
    while !stop.is_cancelled()
        && let Ok(response) = request.try_clone().unwrap().send().await
    {
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        answers.push(Answer { status, headers, body: response.bytes().await.unwrap_or_default().into() });
        sleep(millis(if status == 200 { 5 } else { 100 })).await;
    }
    answers
}

/// What each of these customers' rows cost in the end, by id. Asserts that the balances agree with that.
async fn net_charges(node: &Gateway, customers: &[Customer], granted: u64) -> HashMap<String, u64> {
    let mut charges = HashMap::new();
    for customer in customers {
        let rows = node.rows(customer).await;
        let kept = rows.iter().filter(|row| row["refunded_at"].is_null() && row["charged"] != 0);
        let kept: Vec<_> = kept.map(|row| (text(&row["id"]), row["charged"].as_u64().unwrap())).collect();
        assert_eq!(node.balance(customer).await, granted - kept.iter().map(|row| row.1).sum::<u64>());
        charges.extend(kept);
    }
    charges
}
