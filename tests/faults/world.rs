//! Everything that a run's tasks share. They all run on one thread.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use fastrand::Rng;
use tokio::sync::RwLock;

use crate::catalog::{self, Api, Route};
use crate::history::{History, Job};
use crate::node::Node;
use crate::support::{Database, Store};
use crate::tally::Tally;
use crate::upstream::Upstream;
use crate::wording;

pub struct World {
    // Before the database, so that they stop first.
    pub nodes: Vec<Node>,
    pub database: Database,
    /// Read-locked while a node starts, which it cannot do while the server recovers from a crash.
    pub server_up: RwLock<()>,
    /// In the order of [`Api`], and then the second server of [`Api::Careful`].
    upstreams: [Upstream; 4],
    /// Of the operators other than `root`.
    pub tokens: RefCell<Vec<String>>,
    pub history: RefCell<History>,
    pub tally: Tally,
    /// No faults are being made, and the callers are to stop.
    pub calm: Cell<bool>,
    /// The jobs and the processes so far.
    serial: Cell<u64>,
}

impl World {
    pub async fn start(store: Store, rng: &mut Rng) -> Rc<Self> {
        let database = Database::start(store).await;
        let upstreams = [(); 4].map(|()| Upstream::reserve());
        let (mut nodes, time_zone) = (Vec::new(), catalog::early_time_zone());
        for _ in 0..if store == Store::Sqlite { 1 } else { 3 } {
            nodes.push(
                Node::new(
                    &database,
                    upstreams.each_ref().map(|upstream| upstream.address),
                    time_zone.clone(),
                )
                .await,
            );
        }
        let world = Rc::new(Self {
            nodes,
            database,
            server_up: RwLock::default(),
            upstreams,
            tokens: RefCell::default(),
            history: RefCell::default(),
            tally: Tally::default(),
            calm: Cell::new(true),
            serial: Cell::new(0),
        });
        for upstream in &world.upstreams {
            upstream.listen(&world, rng.fork());
        }
        futures_util::future::join_all(world.nodes.iter().map(|node| node.start(&world))).await;
        world
    }

    pub fn upstream(&self, api: Api) -> &Upstream {
        &self.upstreams[api as usize]
    }

    pub fn next_serial(&self) -> u64 {
        self.serial.replace(self.serial.get() + 1)
    }

    pub fn job(&self, customer: usize, route: &'static Route) -> Job {
        let number = self.next_serial();
        let wording = wording::plain(route, number);
        Job { number, customer, route, wording, sends_key: route.command, has_old_key: false }
    }
}
