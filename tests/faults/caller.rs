//! Makes one call at a time to one node, and records what came back.

use std::io;
use std::net::Ipv6Addr;
use std::time::Instant;

use serde_json::Value;
use tokio::time::timeout;

use crate::books::Row;
use crate::history::{Call, Given, Job, Receipt, Script, Seen};
use crate::http::Connection;
use crate::node::Node;
use crate::support::{PATIENCE, wait_for};
use crate::upstream;
use crate::wording::Wording;
use crate::world::World;

/// The repeats of a command must be the same request, so a call's number reaches its row as the client's
/// address, in the range that is kept for examples.
const FIRST_ADDRESS: u128 = 0x2001_0db8 << 96;

pub fn call_number(row: &Row) -> u64 {
    (row.client_ip.unwrap().to_bits() - FIRST_ADDRESS) as u64
}

pub struct Caller<'a> {
    world: &'a World,
    node: &'a Node,
    /// With the process that it leads to.
    idle: Option<(u64, Connection)>,
}

impl<'a> Caller<'a> {
    pub fn new(world: &'a World, node: &'a Node) -> Self {
        Self { world, node, idle: None }
    }

    pub async fn call(&mut self, job: Job, script: Script) -> Seen {
        let (process, mut connection) = self.connection().await;
        let (number, request) = self.record(job, script, process);
        let mut seen = Seen::default();
        self.node.in_flight.update(|count| count + 1);
        let exchange = exchange(&mut connection, &request, &mut seen);
        match timeout(script.hang_up_after.unwrap_or(PATIENCE), exchange).await {
            Ok(Ok(())) if seen.status() != Some(101) => self.idle = Some((process, connection)),
            Ok(_) => {}
            Err(_) if script.hang_up_after.is_some() => seen.hung_up = true,
            Err(_) => panic!("a call was never answered: {job:?}, {script:?}"),
        }
        self.node.in_flight.update(|count| count - 1);
        self.node.receipts.update(|count| count + u64::from(seen.receipt.is_some()));
        self.world.history.borrow_mut().call(number).unwrap().seen = seen.clone();
        seen
    }

    async fn connection(&mut self) -> (u64, Connection) {
        let running = self.node.addresses.get().map(|addresses| addresses.process);
        if let Some(idle) = self.idle.take().filter(|(process, _)| Some(*process) == running) {
            return idle;
        }
        wait_for("a node to call", async || {
            let addresses = self.node.addresses.get()?;
            Some((addresses.process, Connection::open(addresses.listen).await.ok()?))
        })
        .await
    }

    fn record(&self, job: Job, script: Script, process: u64) -> (u64, String) {
        let mut history = self.world.history.borrow_mut();
        let number = history.next_call();
        let keys = &history.customers[job.customer].keys;
        let key = if job.has_old_key { 0 } else { keys.len() - 1 };
        let Wording { path, query, headers, body, .. } = job.wording;
        let path = path.map_or_else(|| format!("/{}", job.route.name), str::to_owned);
        let body = body.replace("STREAMED", if script.streamed { "true" } else { "false" });
        let idempotency_key =
            if job.sends_key { format!("idempotency-key: job-{}\r\n", job.number) } else { String::new() };
        let request = format!(
            "{} {path}/{}{query} HTTP/1.1\r\nhost: gateway\r\nx-api-key: {}\r\nx-call: {number}\r\n\
             x-forwarded-for: {}\r\n{idempotency_key}{headers}content-length: {}\r\n\r\n{body}",
            job.route.method(),
            job.number,
            keys[key].secret,
            Ipv6Addr::from_bits(FIRST_ADDRESS + u128::from(number)),
            body.len(),
        );
        let (sent, seen, given) = (Instant::now(), Seen::default(), Given::Nothing);
        history.calls.push(Call { job, script, process, key, sent, seen, attempts: 0, work: None, given });
        (number, request)
    }
}

async fn exchange(connection: &mut Connection, request: &str, seen: &mut Seen) -> io::Result<()> {
    connection.send(request).await?;
    let head = connection.head().await?;
    seen.status = Some((head.status(), Instant::now()));
    seen.receipt = head.header("x-transaction-id").map(|id| Receipt {
        id: id.to_owned(),
        charged: head.number("x-credits-charged"),
        remaining: head.number("x-credits-remaining").unwrap(),
        owed: head.number("x-credits-owed").unwrap_or(0),
        replayed: head.header("idempotent-replayed").is_some(),
    });
    while head.status() == 101
        && let Some(message) = connection.message().await?
    {
        seen.units += serde_json::from_str::<Value>(&message).unwrap()["units"].as_i64().unwrap();
    }
    let body = connection.body(&head).await?;
    seen.complete = true;
    if head.header("content-type") == Some("application/problem+json") {
        let problem: Value = serde_json::from_str(&body).unwrap();
        seen.code = problem["code"].as_str().map(str::to_owned);
        (seen.balance, seen.price) = (problem["balance"].as_i64(), problem["price"].as_i64());
    } else {
        seen.ends_in_error = body.contains(upstream::ERROR_EVENT);
        seen.done_by = upstream::done_by(&body).filter(|_| !seen.ends_in_error);
    }
    Ok(())
}
