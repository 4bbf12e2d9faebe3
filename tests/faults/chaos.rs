//! Kills and outages. They are spaced by calls and not by time, so a slow machine exercises as much as a fast one.

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use rustix::process::{Pid, Signal, kill_process};
use tokio::join;

use crate::catalog::Api;
use crate::node::Node;
use crate::operator::customers;
use crate::power::{self, Power};
use crate::rounds::Size;
use crate::support::{Database, connect, eventually, millis, sleep, within_patience};
use crate::traffic::LEAVING;
use crate::world::World;

/// Longer than the 5 s that a call waits for its charge.
const LONG_OUTAGE: Duration = millis(5600);
const KILLS_FOR_EACH_OUTAGE: u64 = 3;

#[derive(Clone, Copy, Debug)]
enum Outage {
    /// SQLite's write lock is held from outside.
    Lock,
    Cut,
    Stall,
    /// The line is cut between a commit and its answer.
    LoseCommit,
    /// The process is stopped, and goes on later.
    Pause,
}

#[derive(Clone, Copy)]
enum Fault {
    Kill,
    Outage { kind: Outage, lasts: Duration, ends_in_kill: bool },
}

/// Returns once a round's faults are over, and its calls have their receipts.
pub async fn run(world: &Rc<World>, size: Size, spare_after_long_outage: bool, rng: &mut Rng) {
    let plans = plan(world, size.kills, spare_after_long_outage, rng);
    let gap = size.calls / plans.iter().map(|faults| faults.len() as u64).sum::<u64>();
    let (everyone, first) = (&world.nodes[..], receipts(&world.nodes));
    // On a fast machine, no process between two kills might live long enough for a call to time out.
    let timed_out =
        async || world.history.borrow().calls.iter().any(|call| call.seen.has_code("upstream_timeout"));
    eventually("a call to time out", timed_out).await;
    let torments =
        everyone.iter().zip(plans).map(|(node, faults)| torment(world, node, faults, gap, rng.fork()));
    let torments = join_all(torments.collect::<Vec<_>>());
    let erasures = async {
        for customer in LEAVING {
            after_receipts(everyone, size.calls / 2 / LEAVING.len() as u64).await;
            customers::erase(world, customer).await;
        }
    };
    let shared_faults = async {
        for api in [Api::Plain, Api::Careful] {
            after_receipts(everyone, rng.u64(..size.calls / 4)).await;
            world.tally.count("fault: an upstream's server dies");
            world.upstream(api).go_down().await;
            let until = world.history.borrow().next_call() + 100;
            eventually("calls to refuse", async || world.history.borrow().next_call() >= until).await;
            world.upstream(api).listen(world, rng.fork());
        }
        after_receipts(everyone, rng.u64(..size.calls / 4)).await;
        crash_server(world).await;
    };
    join!(torments, erasures, shared_faults);
    after_receipts(everyone, (first + size.calls).saturating_sub(receipts(everyone))).await;
}

/// Each node's faults, in order. One that is spared after its long outage must make good what that left undone.
fn plan(world: &World, kills: u64, spare_after_long_outage: bool, rng: &mut Rng) -> Vec<Vec<Fault>> {
    let kinds: &[Outage] = match world.database {
        Database::Sqlite(_) => &[Outage::Lock],
        Database::Postgres(_) => {
            &[Outage::LoseCommit, Outage::Cut, Outage::Stall, Outage::LoseCommit, Outage::Pause]
        }
    };
    let power = world.nodes[0].power.get();
    let mut faults = vec![Fault::Kill; kills as usize];
    for &kind in kinds.iter().cycle().take(kinds.len().max((kills / KILLS_FOR_EACH_OUTAGE) as usize)) {
        // Some outlast a lease.
        let lasts = millis(if rng.u8(..4) == 0 { rng.u64(1000..2500) } else { rng.u64(..300) });
        // While SQLite is locked, charges are only in the journal, so that is when a power cut can lose most.
        let ends_in_kill = power != Power::Steady || rng.u8(..4) == 0;
        faults.push(Fault::Outage { kind, lasts, ends_in_kill });
    }
    rng.shuffle(&mut faults);
    let mut plans = vec![Vec::new(); world.nodes.len()];
    for (position, fault) in faults.into_iter().enumerate() {
        plans[position % world.nodes.len()].push(fault);
    }
    for plan in plans.iter_mut().filter(|_| power != Power::CutWithoutSyncs) {
        let (position, kind, ends_in_kill) = match spare_after_long_outage {
            true => (plan.len(), kinds[0], false),
            false => (rng.usize(..=plan.len()), kinds[rng.usize(..kinds.len())], rng.bool()),
        };
        plan.insert(position, Fault::Outage { kind, lasts: LONG_OUTAGE, ends_in_kill });
    }
    plans
}

async fn torment(world: &World, node: &Node, faults: Vec<Fault>, gap: u64, mut rng: Rng) {
    let cuts_power = node.power.get() != Power::Steady;
    let cut_power = || {
        if cuts_power {
            power::cut(&world.database);
            world.tally.count(&format!("fault: power {:?}", node.power.get()));
        }
    };
    for fault in faults {
        // A third of the faults come hard on the last one, and a few processes get to live long.
        let receipts = (3.0 * rng.f64().powi(2) * gap as f64) as u64;
        after_receipts(std::slice::from_ref(node), 1 + receipts).await;
        match fault {
            Fault::Kill => {
                kill(world, node).await;
                cut_power();
            }
            Fault::Outage { kind, lasts, ends_in_kill } => {
                world.tally.count(&format!("fault: {kind:?}"));
                let restore = begin(world, node, kind).await;
                sleep(lasts).await;
                if ends_in_kill {
                    kill(world, node).await;
                }
                restore();
                if ends_in_kill {
                    cut_power();
                }
            }
        }
        if node.addresses.get().is_none() {
            if rng.u8(..5) == 0 {
                world.tally.count("fault: kill while starting");
                node.start_for(Duration::from_micros(rng.u64(..40_000))).await;
                if rng.bool() {
                    cut_power();
                }
            }
            node.start(world).await;
        }
    }
}

async fn kill(world: &World, node: &Node) {
    world.tally.count("kills");
    world.tally.count_if(node.in_flight.get() > 0, "kills: with calls in flight");
    node.kill(world).await;
}

/// Returns what ends the outage.
async fn begin<'a>(world: &World, node: &'a Node, outage: Outage) -> Box<dyn FnOnce() + 'a> {
    let relay = || node.relay.as_ref().unwrap();
    match outage {
        Outage::Lock => {
            let lock = world.database.lock("usage").await;
            return Box::new(|| drop(lock));
        }
        Outage::Pause => {
            node.signal(Signal::STOP);
            return Box::new(|| node.addresses.get().map_or((), |_| node.signal(Signal::CONT)));
        }
        Outage::Cut => relay().cut(),
        Outage::Stall => relay().stall(),
        Outage::LoseCommit => {
            relay().cut_at_next_commit();
            relay().wait_until_cut().await;
        }
    }
    Box::new(move || relay().restore())
}

/// When one of its processes is killed, PostgreSQL drops all the others and recovers from its log.
async fn crash_server(world: &World) {
    let Database::Postgres(server) = &world.database else { return };
    let _down = world.server_up.write().await;
    world.tally.count("fault: server crash");
    let (victim, witness) = (connect(server).await, connect(server).await);
    let id = victim.query_one("SELECT pg_backend_pid()", &[]).await.unwrap().get(0);
    kill_process(Pid::from_raw(id).unwrap(), Signal::KILL).unwrap();
    eventually("PostgreSQL to crash", async || witness.is_closed()).await;
    let url = server.url();
    within_patience("PostgreSQL to recover", async {
        while tokio_postgres::connect(&url, tokio_postgres::NoTls).await.is_err() {
            sleep(millis(50)).await;
        }
    })
    .await;
}

fn receipts(nodes: &[Node]) -> u64 {
    nodes.iter().map(|node| node.receipts.get()).sum()
}

async fn after_receipts(nodes: &[Node], count: u64) {
    let target = receipts(nodes) + count;
    while let so_far = receipts(nodes)
        && so_far < target
    {
        eventually("calls to be served again", async || receipts(nodes) > so_far).await;
    }
}
