//! Makes one call at a time to one node, and records what came back.

use std::io;
use std::net::Ipv6Addr;
use std::time::Instant;

use serde_json::Value;
use tokio::time::timeout;

use crate::history::{Call, Given, Job, Receipt, Script, Seen};
use crate::http::Connection;
use crate::node::Node;
use crate::support::{PATIENCE, wait_for};
use crate::upstream;
use crate::world::World;

/// The repeats of a command must be the same request, so a call's number reaches its row as the client's
/// address, in the range that is kept for examples.
const FIRST_ADDRESS: u128 = 0x2001_0db8 << 96;

pub fn call_number(client_ip: Ipv6Addr) -> u64 {
    (client_ip.to_bits() - FIRST_ADDRESS) as u64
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
            Ok(Ok(())) => self.idle = Some((process, connection)),
            Ok(Err(_)) => {}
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
        let (sent, seen) = (Instant::now(), Seen::default());
        history.calls.push(Call { job, script, process, sent, seen, attempts: 0, given: Given::Nothing });
        let key =
            if job.sends_key { format!("idempotency-key: job-{}\r\n", job.number) } else { String::new() };
        let request = format!(
            "{} /{}/{} HTTP/1.1\r\nhost: gateway\r\nx-api-key: {}\r\nx-call: {number}\r\nx-forwarded-for: {}\r\n{key}\r\n",
            job.route.method(),
            job.route.name,
            job.number,
            history.customers[job.customer].key,
            Ipv6Addr::from_bits(FIRST_ADDRESS + u128::from(number)),
        );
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
        replayed: head.header("idempotent-replayed").is_some(),
    });
    let body = connection.body(&head).await?;
    seen.complete = true;
    if head.header("content-type") == Some("application/problem+json") {
        let problem: Value = serde_json::from_str(&body).unwrap();
        (seen.code, seen.balance) =
            (problem["code"].as_str().map(str::to_owned), problem["balance"].as_i64());
    } else {
        seen.done_by = upstream::done_by(&body);
    }
    Ok(())
}
