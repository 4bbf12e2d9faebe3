//! The seeded mix of calls, and of what the operator does meanwhile.

use std::ops::Range;
use std::rc::Rc;

use fastrand::Rng;
use jiff::Timestamp;
use tokio::join;

use crate::caller::Caller;
use crate::catalog::{CHEAP, COMMANDS, DEAR, FIRST_EDITION, METERED, Pricing, READS, Route, SOCKET, TIMEOUT};
use crate::history::{Customer, Filter, Job, Reply, Script, Seen};
use crate::operator::credits::{self, Grant};
use crate::operator::{customers, refunds, stripe};
use crate::support::{millis, sleep};
use crate::wording::TRICKS;
use crate::world::World;

pub const CALLERS: usize = 60;

const RICH: Range<usize> = 0..8;
/// These stay near zero, or near their credit limit.
const POOR: Range<usize> = 8..24;
/// These are erased while they call.
pub const LEAVING: Range<usize> = 24..28;

pub async fn add_customers(world: &World) {
    for position in RICH.start..LEAVING.end {
        let is_rich = !POOR.contains(&position);
        let credit_limit = if !is_rich && position % 3 == 0 { 50 } else { 0 };
        let cap = (position % 4 == 2 && !LEAVING.contains(&position)).then_some(100);
        let customer = Customer { is_rich, credit_limit, ..Customer::default() };
        customers::add(world, customer, if is_rich { 1_000_000_000 } else { 20 }, cap).await;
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
        let group = if self.chance(25) { POOR } else { RICH };
        let (world, customer) = (self.world, self.rng.usize(group));
        let seen = match self.rng.u32(..1000) {
            0..8 => return self.grant_that_expires(customer).await,
            8..12 => return self.grant_and_delete(customer).await,
            12..15 => return stripe::pay(world, customer, self.rng.bool()).await,
            15..18 => return customers::edit(world, customer, &mut self.rng).await,
            18..20 => return customers::rotate_key(world, customer).await,
            20..22 => return self.refund_many(customer).await,
            22..24 => return self.reload(),
            24..44 => return self.call_while_leaving().await,
            44..54 => self.call(Job { has_old_key: true, ..world.job(customer, &CHEAP) }).await,
            54..69 => self.call(world.job(customer, &SOCKET)).await,
            69..129 => {
                let (route, wording) = TRICKS[self.rng.usize(..TRICKS.len())];
                self.call(Job { wording, ..world.job(customer, route) }).await
            }
            129..249 => return self.command(customer).await,
            _ => {
                let route = self.rng.choice(READS).unwrap();
                self.call(world.job(customer, route)).await
            }
        };
        self.react(customer, seen).await;
    }

    async fn call(&mut self, job: Job) -> Seen {
        let script = self.script(job.route);
        self.caller.call(job, script).await
    }

    async fn react(&mut self, customer: usize, seen: Seen) {
        let world = self.world;
        let is_invoiced = world.history.borrow().customers[customer].credit_limit > 0;
        if seen.has_code("key_cap_reached") && self.chance(25) {
            customers::raise_cap(world, customer, self.rng.i64(1..400)).await;
        } else if seen.has_code("insufficient_credits") && is_invoiced && self.chance(25) {
            credits::repay(world, customer, self.rng.i64(1..55)).await;
        } else if seen.has_code("insufficient_credits") && self.chance(25) {
            let grant = Grant::new(world, customer, self.rng.i64(1..120), None);
            grant.send(world).await;
            if self.chance(25) {
                grant.send(world).await;
            }
        } else if seen.has_code("store_unavailable") {
            sleep(millis(self.rng.u64(50..250))).await;
        } else if let Some(receipt) = seen.receipt.filter(|_| self.chance(1)) {
            join!(refunds::one(world, &receipt.id), refunds::one(world, &receipt.id));
        }
    }

    async fn call_while_leaving(&mut self) {
        let (customer, route) = (self.rng.usize(LEAVING), if self.rng.bool() { &CHEAP } else { &METERED });
        self.call(self.world.job(customer, route)).await;
    }

    fn reload(&mut self) {
        let node = &self.world.nodes[self.rng.usize(..self.world.nodes.len())];
        node.reload(FIRST_EDITION + i64::from(self.chance(75)));
    }

    /// Of the last moments' calls by one customer, or to one route.
    async fn refund_many(&mut self, customer: usize) {
        let (began, id) = {
            let history = self.world.history.borrow();
            (history.began, history.customers[customer].id.clone())
        };
        let now = Timestamp::from_millisecond(Timestamp::now().as_millisecond()).unwrap();
        let from = began.max(now - millis(self.rng.u64(50..400)));
        let (customer, route) = if self.rng.bool() { (Some(id), None) } else { (None, Some(DEAR.name)) };
        refunds::many(self.world, Filter { from, to: now + millis(1), customer, route, reason: None }).await;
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
            credits::delete_grant(self.world, &id).await;
        }
    }

    /// A keyed write, which may be raced, and is sent again whether or not it got through.
    async fn command(&mut self, mut customer: usize) {
        let route = &COMMANDS[self.rng.usize(..COMMANDS.len())];
        let (job, script) = (self.world.job(customer, route), self.script(route));
        if (route.check || route.undo) && self.chance(10) {
            self.caller.call(Job { sends_key: false, ..job }, script).await;
            return;
        }
        let mut seen = if self.chance(15) {
            let node = &self.world.nodes[self.rng.usize(..self.world.nodes.len())];
            let (mut rival, its_script) = (Caller::new(self.world, node), self.script(route));
            join!(self.caller.call(job, script), rival.call(job, its_script)).0
        } else {
            self.caller.call(job, script).await
        };
        for _ in 0..4 {
            if !self.chance(if seen.is_success() { 25 } else { 75 }) {
                break;
            }
            let job = if self.chance(30) { self.earlier_command().unwrap_or(job) } else { job };
            let script = self.script(route);
            (customer, seen) = (job.customer, self.caller.call(job, script).await);
        }
        self.react(customer, seen).await;
    }

    /// One that failed a while ago, and may since have been confirmed, undone or freed.
    fn earlier_command(&mut self) -> Option<Job> {
        let history = self.world.history.borrow();
        let earlier = history.calls.iter().rev().skip(self.rng.usize(..history.calls.len().min(10_000)));
        earlier.take(100).find(|call| call.job.sends_key && call.seen.done_by.is_none()).map(|call| call.job)
    }

    fn script(&mut self, route: &Route) -> Script {
        let charges_404 = !route.command && !matches!(route.pricing, Pricing::Chat | Pricing::Socket);
        let mut script = Script {
            streamed: self.chance(if route.pricing == Pricing::Chat { 40 } else { 12 }),
            acts_unseen: self.rng.bool(),
            ..Script::default()
        };
        if self.chance(10) {
            script.delay = millis(self.rng.u64(..15));
        }
        if self.chance(3) {
            script.delay += millis(self.rng.u64(..10));
            script.hang_up_after = Some(millis(self.rng.u64(..15)));
        }
        match self.rng.u32(..if route.command { 400 } else { 1500 }) {
            0..2 => script.reply = Reply::Hang,
            2 => script.delay = TIMEOUT + millis(self.rng.u64(..300)),
            3..18 => script.reply = Reply::Reset,
            18..33 => script.reply = Reply::BrokenBody,
            33..73 => script.reply = Reply::Status(self.rng.choice([429, 500, 502, 503, 504]).unwrap()),
            73..83 if route.pricing != Pricing::Socket => {
                (script.reply, script.streamed) = (Reply::ErrorEvent, true)
            }
            83..103 if charges_404 => script.reply = Reply::Status(404),
            _ => {}
        }
        // A socket's upstream either accepts or does not.
        script.acts_unseen &= route.pricing != Pricing::Socket;
        script
    }
}
