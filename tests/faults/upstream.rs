//! The APIs being sold. Each follows a call's script, and records what it did.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use tokio::net::TcpSocket;
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet, spawn_local};

use crate::catalog::{Api, GIVE_UP_AFTER, units_of};
use crate::history::{Effect, Given, History, Job, Reply, Script};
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
    }

    /// Breaks every connection, and refuses new ones.
    pub async fn go_down(&self) {
        let serving = self.serving.take().unwrap();
        serving.abort();
        drop(serving.await);
        // A process that is just being spawned has a copy of the listener for a moment.
        let socket = wait_for("the upstream's port", async || bound(self.address).ok()).await;
        self.reservation.set(Some(socket));
    }
}

async fn serve(world: Rc<World>, mut connection: Connection, mut rng: Rng) -> io::Result<()> {
    loop {
        let head = connection.head().await?;
        connection.body(&head).await?;
        match head.number("x-call") {
            Some(number) => answer_call(&world, &mut connection, &head, number as u64).await?,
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

/// Answers a status check or an undo.
fn follow_up(history: &mut History, head: &Head) -> String {
    let ["", kind, job, key] = head.word(1).split('/').collect::<Vec<_>>()[..] else { return whole(400, "") };
    let job = job.parse().unwrap();
    let done_by =
        history.standing_effects(job).iter().find(|effect| effect.key == key).map(|effect| effect.call);
    if kind == "undo" {
        history.undone_keys.insert(key.to_owned());
        history.effects.entry(job).or_default().standing.retain(|effect| effect.key != key);
    } else if done_by.is_some() {
        history.confirmed.insert(head.header("x-transaction-id").unwrap().to_owned());
    }
    done_by.map_or_else(|| whole(404, ""), |call| whole(200, &result(job, call)))
}

async fn answer_call(world: &World, connection: &mut Connection, head: &Head, number: u64) -> io::Result<()> {
    let (job, mut script, sent) = {
        let mut history = world.history.borrow_mut();
        let call = history.call(number).ok_or(ErrorKind::NotFound)?;
        call.attempts += 1;
        (call.job, if call.attempts == 1 { call.script } else { Script::default() }, call.sent)
    };
    if !script.delay.is_zero() {
        sleep(script.delay).await;
    }
    let acts = match script.reply {
        Reply::Ok | Reply::BrokenBody => true,
        Reply::Hang | Reply::Reset | Reply::Status(502 | 504) => script.acts_unseen,
        Reply::Status(_) => false,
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
    reply(world, connection, number, job, script, &result(job.number, done_by)).await
}

/// Returns the call that had the effect.
fn carry_out(history: &mut History, job: Job, effect: Effect) -> u64 {
    let effects = history.effects.entry(job.number).or_default();
    let earlier = effects.standing.iter().find(|earlier| earlier.key == effect.key);
    if let Some(earlier) = earlier.filter(|_| job.route.api == Api::Careful) {
        return earlier.call;
    }
    let call = effect.call;
    effects.standing.push(effect);
    effects.most_at_once = effects.most_at_once.max(effects.standing.len());
    call
}

/// An error closes the connection.
async fn reply(
    world: &World,
    connection: &mut Connection,
    number: u64,
    job: Job,
    script: Script,
    result: &str,
) -> io::Result<()> {
    let give = |given: Given| {
        if let Some(call) = world.history.borrow_mut().call(number) {
            call.given = call.given.max(given);
        }
    };
    let mut rest = match script.reply {
        Reply::Status(status) => whole(status, result),
        Reply::Hang | Reply::Reset if !script.acts_unseen => String::new(),
        _ if script.streamed => {
            give(Given::Start);
            let head =
                "HTTP/1.1 200 \r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
            connection.send(&(head.to_owned() + &event("{}"))).await?;
            sleep(millis(number % 16)).await;
            event(result) + "0\r\n\r\n"
        }
        _ => whole(200, result),
    };
    if job.route.api == Api::Hung {
        park(world.upstream(Api::Hung), connection).await?;
    }
    match script.reply {
        Reply::Ok | Reply::Status(_) => {
            if matches!(script.reply, Reply::Ok | Reply::Status(404)) {
                give(Given::All);
            }
            return connection.send(&rest).await;
        }
        Reply::Hang => connection.closed().await,
        Reply::Reset => connection.reset_on_drop()?,
        Reply::BrokenBody => {
            rest.truncate(rest.len() - 7);
            connection.send(&rest).await?;
        }
    }
    Err(ErrorKind::ConnectionAborted.into())
}

async fn park(upstream: &Upstream, connection: &mut Connection) -> io::Result<()> {
    let mut released = upstream.released.subscribe();
    upstream.parked.update(|count| count + 1);
    let ended = tokio::select! {
        _ = released.wait_for(|&released| released) => Ok(()),
        () = connection.closed() => Err(ErrorKind::ConnectionAborted.into()),
    };
    upstream.parked.update(|count| count - 1);
    ended
}

fn result(job: u64, done_by: u64) -> String {
    let units = units_of(job).map_or("null".to_owned(), |units| units.to_string());
    format!(r#"{{"units":{units},"done_by":"@{done_by}@"}}"#)
}

/// Reads a [`result`], alone or among events.
pub fn done_by(body: &str) -> Option<u64> {
    body.split('@').nth(1)?.parse().ok()
}

fn whole(status: u16, body: &str) -> String {
    format!(
        "HTTP/1.1 {status} \r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn event(data: &str) -> String {
    format!("{:x}\r\ndata: {data}\n\n\r\n", data.len() + 8)
}
