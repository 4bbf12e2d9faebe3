//! The seeded mix of calls, grants and refunds.

use std::rc::Rc;

use fastrand::Rng;
use tokio::join;

use crate::caller::Caller;
use crate::catalog::{COMMANDS, PLANS, READS, TIMEOUT};
use crate::history::{Job, Reply, Script, Seen};
use crate::operator::{self, Grant};
use crate::support::{millis, sleep};
use crate::world::World;

pub const CALLERS: usize = 60;

/// The first customers never run out. The others stay near zero.
pub const RICH: usize = 8;
const CUSTOMERS: usize = 24;

pub async fn add_customers(world: &World) {
    for customer in 0..CUSTOMERS {
        let credits = if customer < RICH { 1_000_000_000 } else { 20 };
        operator::add_customer(world, PLANS[customer % PLANS.len()], credits).await;
    }
}

/// One caller's share, until the calm.
pub async fn run(world: Rc<World>, position: usize, rng: Rng) {
    let caller = Caller::new(&world, &world.nodes[position % world.nodes.len()]);
    let mut traffic = Traffic { world: &world, caller, rng };
    while !world.calm.get() {
        traffic.step().await;
    }
}

struct Traffic<'a> {
    world: &'a World,
    caller: Caller<'a>,
    rng: Rng,
}

impl Traffic<'_> {
    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    async fn step(&mut self) {
        let customer = if self.chance(25) { self.rng.usize(RICH..CUSTOMERS) } else { self.rng.usize(..RICH) };
        let seen = match self.rng.u32(..200) {
            0..2 => return self.grant_that_expires(customer).await,
            2 => return self.grant_and_delete(customer).await,
            3..30 => self.command(customer).await,
            _ => {
                let (route, script) = (&READS[self.rng.usize(..READS.len())], self.script(false));
                self.caller.call(self.world.job(customer, route), script).await
            }
        };
        if seen.status() == Some(402) && self.chance(25) {
            let grant = Grant::new(self.world, customer, self.rng.i64(1..80), None);
            grant.send(self.world).await;
            if self.chance(25) {
                grant.send(self.world).await;
            }
        } else if seen.has_code("store_unavailable") {
            sleep(millis(self.rng.u64(50..250))).await;
        } else if let Some(receipt) = seen.receipt.filter(|_| self.chance(1)) {
            join!(operator::refund(self.world, &receipt.id), operator::refund(self.world, &receipt.id));
        }
    }

    async fn grant_that_expires(&mut self, customer: usize) {
        let lasts = millis(self.rng.u64(20..800));
        let grant = Grant::new(self.world, customer, self.rng.i64(1..200), Some(lasts));
        join!(grant.send(self.world), grant.send(self.world));
    }

    async fn grant_and_delete(&mut self, customer: usize) {
        if let Some(id) = Grant::new(self.world, customer, self.rng.i64(1..100), None).send(self.world).await
        {
            sleep(millis(self.rng.u64(..20))).await;
            operator::delete_grant(self.world, &id).await;
        }
    }

    /// A keyed write, which may be raced, and is sent again whether or not it got through.
    async fn command(&mut self, customer: usize) -> Seen {
        let route = &COMMANDS[self.rng.usize(..COMMANDS.len())];
        let (job, script) = (self.world.job(customer, route), self.script(true));
        if (route.check || route.undo) && self.chance(10) {
            return self.caller.call(Job { sends_key: false, ..job }, script).await;
        }
        let mut seen = if self.chance(15) {
            let node = &self.world.nodes[self.rng.usize(..self.world.nodes.len())];
            let (mut rival, its_script) = (Caller::new(self.world, node), self.script(true));
            join!(self.caller.call(job, script), rival.call(job, its_script)).0
        } else {
            self.caller.call(job, script).await
        };
        for _ in 0..4 {
            let got_through = seen.complete && seen.status() == Some(200);
            if !self.chance(if got_through { 25 } else { 75 }) {
                break;
            }
            let job = if self.chance(30) { self.earlier_command().unwrap_or(job) } else { job };
            let script = self.script(true);
            seen = self.caller.call(job, script).await;
        }
        seen
    }

    /// One that failed a while ago, and may since have been confirmed, undone or freed.
    fn earlier_command(&mut self) -> Option<Job> {
        let history = self.world.history.borrow();
        let earlier = history.calls.iter().rev().skip(self.rng.usize(..history.calls.len().min(10_000)));
        earlier.take(100).find(|call| call.job.sends_key && call.seen.done_by.is_none()).map(|call| call.job)
    }

    fn script(&mut self, command: bool) -> Script {
        let mut script =
            Script { streamed: self.chance(12), acts_unseen: self.rng.bool(), ..Script::default() };
        if self.chance(10) {
            script.delay = millis(self.rng.u64(..15));
        }
        if self.chance(3) {
            script.delay += millis(self.rng.u64(..10));
            script.hang_up_after = Some(millis(self.rng.u64(..15)));
        }
        match self.rng.u32(..if command { 400 } else { 1500 }) {
            0..2 => script.reply = Reply::Hang,
            2 => script.delay = TIMEOUT + millis(self.rng.u64(..300)),
            3..18 => script.reply = Reply::Reset,
            18..33 => script.reply = Reply::BrokenBody,
            33..73 => script.reply = Reply::Status(self.rng.choice([429, 500, 502, 503, 504]).unwrap()),
            73..93 if !command => script.reply = Reply::Status(404),
            _ => {}
        }
        script
    }
}
