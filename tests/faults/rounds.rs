//! A run is a series of rounds on one database. Each has customers of its own, and is audited and then
//! forgotten, so memory does not grow with the run.

use std::env;
use std::rc::Rc;
use std::time::Instant;

use fastrand::Rng;
use futures_util::future::{join_all, try_join_all};
use jiff::Timestamp;
use serde_json::Value;
use tokio::task::spawn_local;

use crate::books::{self, Statement};
use crate::history::{Filter, History};
use crate::operator::{refunds, unknown};
use crate::power::{self, Power};
use crate::support::{Database, Store, connect, eventually, millis, sleep};
use crate::world::World;
use crate::{admin, audit, chaos, parking, traffic};

const LARGEST_ROUND: Size = Size { kills: 100, calls: 100_000 };

/// Chance may leave a case out of a short run, which then gets more rounds.
const MOST_EXTRA_ROUNDS: u64 = 4;

/// The least that a run must reach. Only calls that got a receipt count.
#[derive(Clone, Copy)]
pub struct Size {
    pub kills: u64,
    pub calls: u64,
}

fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

pub async fn run(store: Store, usual: Size) {
    let seed = setting("FAULTS_SEED").unwrap_or_else(|| fastrand::u64(..1_000_000_000));
    let kills = setting("FAULTS_KILLS").unwrap_or(usual.kills).max(usual.kills);
    let calls = setting("FAULTS_CALLS").unwrap_or(usual.calls).max(usual.calls);
    println!("{store:?}: FAULTS_SEED={seed} FAULTS_KILLS={kills} FAULTS_CALLS={calls}");
    rlimit::increase_nofile_limit(4096).unwrap();

    let (started, mut rng) = (Instant::now(), Rng::with_seed(seed));
    let world = World::start(store, &mut rng).await;
    admin::add_staff(&world).await;
    // The library that sees the syncs needs Linux.
    let cuts_power = store == Store::Sqlite && cfg!(target_os = "linux");
    let rounds = kills.div_ceil(LARGEST_ROUND.kills).max(calls.div_ceil(LARGEST_ROUND.calls));
    let rounds = rounds.max(if cuts_power { 2 } else { 1 });
    let size = Size { kills: kills.div_ceil(rounds), calls: calls.div_ceil(rounds) };
    let mut audited = Vec::new();
    for round in 0..rounds + MOST_EXTRA_ROUNDS {
        if round >= rounds && world.tally.missing(store).is_empty() {
            break;
        }
        let power = if cuts_power && round % 3 == 1 { Power::CutWithSyncs } else { Power::Steady };
        make_history(&world, size, power, round.is_multiple_of(2) || round >= rounds, &mut rng).await;
        parking::check(&world).await;
        come_to_rest(&world).await;
        audited.extend(audit_round(&world, power).await);
        let (kills, calls) = (world.tally.of("kills"), world.tally.of("calls"));
        println!("round {}: {kills} kills, {calls} calls, {} s", round + 1, started.elapsed().as_secs());
    }
    if cuts_power {
        let size = Size { kills: size.kills.min(20), calls: size.calls / 4 };
        make_history(&world, size, Power::CutWithoutSyncs, false, &mut rng).await;
        come_to_rest(&world).await;
        audit_round(&world, Power::CutWithoutSyncs).await;
        for power in [Power::CutWithSyncs, Power::CutWithoutSyncs] {
            assert!(world.tally.of(&format!("fault: power {power:?}")) > 0);
        }
    }

    let statements = books::statements(&world, "").await;
    let changed = audited.iter().find(|statement| !statements.contains(statement));
    assert_eq!(changed, None, "promise 4: a customer's books changed after their audit");
    print!("{}", world.tally);
    assert_eq!(world.tally.missing(store), [""; 0], "the run exercised too little");
    assert!(world.tally.of("kills") >= kills && world.tally.of("calls: with a receipt") >= calls);
}

async fn make_history(
    world: &Rc<World>,
    size: Size,
    power: Power,
    spare_after_long_outage: bool,
    rng: &mut Rng,
) {
    let node = &world.nodes[0];
    if node.power.replace(power) != power || power != Power::Steady {
        node.stop(world).await;
        power::sync_all(&world.database);
        node.start(world).await;
    }
    // The books keep whole milliseconds, and this one must have nothing from before the round.
    sleep(millis(2)).await;
    let began = Timestamp::from_millisecond(Timestamp::now().as_millisecond()).unwrap();
    world.history.replace_with(|last| History { began, first_call: last.next_call(), ..History::default() });
    traffic::add_customers(world).await;
    world.calm.set(false);
    let callers = (0..traffic::CALLERS)
        .map(|position| spawn_local(traffic::run(Rc::clone(world), position, rng.fork())));
    let callers = try_join_all(callers.collect::<Vec<_>>());
    let faults = async {
        chaos::run(world, size, spare_after_long_outage, rng).await;
        world.calm.set(true);
        Ok(())
    };
    let resolving = async {
        loop {
            unknown::resolve_all(world).await;
            sleep(millis(500)).await;
        }
    };
    tokio::select! {
        ended = async { tokio::try_join!(callers, faults) } => drop(ended.expect("a caller failed")),
        () = resolving => {}
    }
}

/// Returns once nothing is left that could change the books.
async fn come_to_rest(world: &World) {
    join_all(world.nodes.iter().map(async |node| {
        node.stop(world).await;
        node.start(world).await;
    }))
    .await;
    // A follow-up that an outage cut short is due again after a minute, or as soon as a node is found dead.
    world.nodes[0].kill(world).await;
    world.nodes[0].start(world).await;

    // None of these has a row to show for it.
    if let Database::Postgres(server) = &world.database {
        let left = "SELECT 1 FROM holds UNION SELECT 1 FROM claims WHERE state = 'running'
            UNION SELECT 1 FROM last_commits WHERE cardinality(calls) > 0";
        let client = connect(server).await;
        let none_left = async || client.query(left, &[]).await.unwrap().is_empty();
        eventually("dead nodes' holds and keys to be released", none_left).await;
        let (from, to) = (world.history.borrow().began, Timestamp::now());
        refunds::many(world, Filter { from, to, reason: Some("unconfirmed"), ..Filter::default() }).await;
    }
    let no_streams = async || admin::list::<Value>(world, "/v1/usage?outcome=streaming").await.is_empty();
    eventually("dead nodes' streams to be closed", no_streams).await;
    eventually("every unknown call to be settled", async || unknown::resolve_all(world).await == 0).await;
    let last_expiry = world.history.borrow().grants.values().filter_map(|grant| grant.expires).max();
    if let Some(expiry) = last_expiry {
        tokio::time::sleep_until((expiry + audit::CLOCK_SLACK).into()).await;
    }
}

async fn audit_round(world: &World, power: Power) -> Vec<Statement> {
    let history = world.history.take();
    let mut accounts = Vec::new();
    for customer in &history.customers {
        accounts.push(books::account(world, &customer.id, customer.erasure.is_some()).await);
    }
    let (log, objection) = (books::audit_log(world, history.began).await, world.nodes[0].verify().await);
    let mut findings = audit::run(&history, &accounts, &log, power, &world.tally);
    world.history.replace(history);
    findings.require(objection.is_none(), "4: paystile verify passes", &objection);
    assert!(findings.is_empty(), "broken promises:\n{findings}\n{}", world.tally);
    accounts.into_iter().map(|account| account.statement).collect()
}
