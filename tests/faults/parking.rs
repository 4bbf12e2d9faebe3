//! Promises 5 and 7, which are about calls in flight. The hung upstream keeps its calls until these checks are
//! over, so they rest on what finishes and not on how fast.

use futures_util::future::join_all;
use tokio::join;

use crate::caller::Caller;
use crate::catalog::{Api, COMMANDS, HUNG_BULKHEAD, HUNG_COMMAND, HUNG_READ, READS};
use crate::history::Script;
use crate::node::Node;
use crate::operator::credits::Grant;
use crate::support::{Database, PATIENCE, connect, eventually, millis, sleep, sqlite_file, within_patience};
use crate::world::World;

/// A rich one with no cap. Everything here is done for it, so that a lock on its account would show.
const CUSTOMER: usize = 1;

pub async fn check(world: &World) {
    let hung = world.upstream(Api::Hung);
    hung.released.send_replace(false);
    let parked =
        world.nodes.iter().flat_map(|node| (0..HUNG_BULKHEAD).map(move |place| park(world, node, place)));
    let checks = async {
        let full = async || hung.parked.get() == HUNG_BULKHEAD * world.nodes.len();
        eventually("more parked calls than there are database connections (promise 5)", full).await;
        let idle = async || nothing_is_locked(&world.database).await;
        eventually("a moment with no transaction or lock while calls are parked (promise 5)", idle).await;
        let grant = Grant::new(world, CUSTOMER, 1, None);
        within_patience("a grant while calls are parked (promise 5)", grant.send(world)).await;
        for node in &world.nodes {
            let mut caller = Caller::new(world, node);
            for route in READS.into_iter().chain(&COMMANDS) {
                eventually("an answer while another upstream's calls are parked (promise 7)", async || {
                    caller.call(world.job(CUSTOMER, route), Script::default()).await.status() == Some(200)
                })
                .await;
                world.tally.count("calls: served beside a hung upstream");
            }
        }
        hung.released.send_replace(true);
    };
    join!(join_all(parked), checks);
}

/// A third each are plain calls, streams, and commands with a hold.
async fn park(world: &World, node: &Node, place: usize) {
    let route = if place.is_multiple_of(3) { &HUNG_COMMAND } else { &HUNG_READ };
    // A check that is stuck gives up first, and says which it is.
    let script = Script { streamed: place % 3 == 1, hang_up_after: Some(5 * PATIENCE), ..Script::default() };
    let mut caller = Caller::new(world, node);
    // A node that is just back from an outage may refuse the first tries.
    while !*world.upstream(Api::Hung).released.borrow() {
        caller.call(world.job(CUSTOMER, route), script).await;
        sleep(millis(50)).await;
    }
}

async fn nothing_is_locked(database: &Database) -> bool {
    match database {
        // This waits for the writer and for every reader.
        Database::Sqlite(directory) => {
            let connection = rusqlite::Connection::open(sqlite_file(directory)).unwrap();
            connection.busy_timeout(std::time::Duration::ZERO).unwrap();
            let busy =
                connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
            matches!(busy, Ok(false))
        }
        // Every transaction holds a lock, if only on its own id.
        Database::Postgres(server) => {
            let locks = "SELECT 1 FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE application_name = 'paystile'";
            connect(server).await.query(locks, &[]).await.unwrap().is_empty()
        }
    }
}
