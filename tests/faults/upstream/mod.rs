//! The APIs being sold. Each follows a call's script, and records what it did.

mod commands;
mod replies;
mod work;

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use commands::{carry_out, follow_up};
use fastrand::Rng;
pub use replies::{ERROR_EVENT, done_by};
use replies::{Replier, result, whole};
use tokio::net::TcpSocket;
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet, spawn_local};
pub use work::Work;

use crate::catalog::{Api, GIVE_UP_AFTER, Pricing};
use crate::history::{Effect, Reply, Script};
use crate::http::{Connection, Head};
use crate::support::{millis, sleep, wait_for};
use crate::world::World;

/// An older command is refused. That is an upstream's side of `give_up_after`, however loaded the machine.
const COMMANDS_LAST: Duration = GIVE_UP_AFTER.saturating_sub(millis(100));

pub struct Upstream {
    pub address: SocketAddr,
    /// How many calls wait for `released`.
    pub parked: Cell<usize>,
    pub released: watch::Sender<bool>,
    is_down: Cell<bool>,
    serving: Cell<Option<JoinHandle<()>>>,
    /// Keeps the port while nothing listens.
    reservation: Cell<Option<TcpSocket>>,
}

fn bound(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

impl Upstream {
    pub fn reserve() -> Self {
        let socket = bound(([127, 0, 0, 1], 0).into()).unwrap();
        Self {
            address: socket.local_addr().unwrap(),
            parked: Cell::new(0),
            released: watch::Sender::new(false),
            is_down: Cell::new(false),
            serving: Cell::new(None),
            reservation: Cell::new(Some(socket)),
        }
    }

    pub fn listen(&self, world: &Rc<World>, mut rng: Rng) {
        let (listener, world) = (self.reservation.take().unwrap().listen(1024).unwrap(), Rc::clone(world));
        let serving = spawn_local(async move {
            let mut connections = JoinSet::new();
            loop {
                if let Ok(connection) =
                    listener.accept().await.and_then(|(stream, _)| Connection::new(stream))
                {
                    connections.spawn_local(serve(Rc::clone(&world), connection, rng.fork()));
                }
                while connections.try_join_next().is_some() {}
            }
        });
        self.serving.set(Some(serving));
        self.is_down.set(false);
    }

    /// Breaks every connection, and refuses new ones.
    pub async fn go_down(&self) {
        let serving = self.serving.take().unwrap();
        serving.abort();
        drop(serving.await);
        self.is_down.set(true);
        // A process that is just being spawned has a copy of the listener for a moment.
        let socket = wait_for("the upstream's port", async || bound(self.address).ok()).await;
        self.reservation.set(Some(socket));
    }
}

async fn serve(world: Rc<World>, mut connection: Connection, mut rng: Rng) -> io::Result<()> {
    loop {
        let head = connection.head().await?;
        let body = connection.body(&head).await?;
        match head.header("x-call") {
            Some(_) => answer_call(&world, &mut connection, &head, &body).await?,
            None if !world.calm.get() && rng.u8(..10) == 0 => connection.send(&whole(503, "")).await?,
            None => {
                let answer = follow_up(&mut world.history.borrow_mut(), &head);
                if !world.calm.get() && rng.u8(..10) == 0 {
                    return Ok(());
                }
                connection.send(&answer).await?;
            }
        }
    }
}

async fn answer_call(world: &World, connection: &mut Connection, head: &Head, body: &str) -> io::Result<()> {
    let number = head.number("x-call").unwrap() as u64;
    let (job, mut script, sent, work) = {
        let mut history = world.history.borrow_mut();
        let call = history.call(number).ok_or(ErrorKind::NotFound)?;
        call.attempts += 1;
        let script = if call.attempts == 1 { call.script } else { Script::default() };
        let work = call.work.insert(Work::of(head, body, call.job.number, script.streamed)).clone();
        (call.job, script, call.sent, work)
    };
    let is_beside_dead_server = job.route.api == Api::Careful && world.upstream(Api::Careful).is_down.get();
    world.tally.count_if(is_beside_dead_server, "calls: beside a dead server");
    if !script.delay.is_zero() {
        sleep(script.delay).await;
    }
    let acts = match script.reply {
        Reply::Ok | Reply::BrokenBody => true,
        Reply::Hang | Reply::Reset | Reply::Status(502 | 504) => script.acts_unseen,
        Reply::Status(_) | Reply::ErrorEvent => false,
    };
    let mut done_by = number;
    if job.route.command && acts {
        let key = head.header("idempotency-key").unwrap_or_default();
        let mut history = world.history.borrow_mut();
        if sent.elapsed() > COMMANDS_LAST || history.undone_keys.contains(key) {
            script.reply = Reply::Status(503);
        } else {
            done_by = carry_out(&mut history, job, Effect { key: key.to_owned(), call: number });
        }
    }
    let result = result(work.units.filter(|_| !work.hides_units), done_by);
    let replier = Replier { world, connection, number, script };
    match job.route.pricing {
        Pricing::Socket if acts => replier.open_socket(work.units.unwrap()).await,
        _ => replier.reply(job.route.api, &result, head.header("x-quote-an-error").is_some()).await,
    }
}
