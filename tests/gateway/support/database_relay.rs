//! A TCP relay in front of a test's PostgreSQL that can cut, stall and restore it. It ends with the test's runtime.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::{Database, within_patience};

#[derive(Clone, Copy, Default)]
struct State {
    cut: bool,
    stalled: bool,
    cut_at_commit: bool,
    /// A connection ends when this changes, however short the cut was.
    cuts: usize,
}

impl State {
    fn cut(&mut self) {
        *self = Self { cut: true, cuts: self.cuts + 1, ..Self::default() };
    }
}

type Shared = Arc<watch::Sender<State>>;

pub struct DatabaseRelay {
    pub url: String,
    state: Shared,
}

impl DatabaseRelay {
    pub async fn start(database: &Database) -> Self {
        let Database::Postgres(server) = database else { panic!("only PostgreSQL can be relayed") };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("postgres://postgres@{}/postgres?sslmode=disable", listener.local_addr().unwrap());
        let (state, port) = (Shared::default(), server.port);
        let shared = state.clone();
        tokio::spawn(async move {
            loop {
                tokio::spawn(relay(listener.accept().await.unwrap().0, port, shared.clone()));
            }
        });
        Self { url, state }
    }

    /// Closes every connection, and each new one.
    pub fn cut(&self) {
        self.state.send_modify(State::cut);
    }

    /// Keeps connections open and passes nothing on. What was sent arrives after [`Self::restore`].
    pub fn stall(&self) {
        self.state.send_modify(|state| state.stalled = true);
    }

    pub fn restore(&self) {
        self.state.send_modify(|state| (state.cut, state.stalled) = (false, false));
    }

    /// Cuts once the next transaction that inserts something has committed, before its node hears of that.
    pub fn cut_at_next_commit(&self) {
        self.state.send_modify(|state| state.cut_at_commit = true);
    }

    pub async fn wait_until_cut(&self) {
        within_patience("a commit to cut", self.state.subscribe().wait_for(|state| state.cut)).await.unwrap();
    }
}

async fn relay(mut node: TcpStream, port: u16, state: Shared) -> io::Result<()> {
    let (mut changes, cuts) = (state.subscribe(), state.borrow().cuts);
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    node.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_node, to_node), (from_server, to_server)) = (node.split(), server.split());
    tokio::select! {
        biased;
        _ = changes.wait_for(|state| state.cut || state.cuts != cuts) => Ok(()),
        ended = pass_requests(from_node, to_server, &state) => ended,
        ended = pass_answers(from_server, to_node, &state) => ended,
    }
}

async fn while_stalled(state: &Shared) {
    if state.borrow().stalled {
        state.subscribe().wait_for(|state| !state.stalled).await.unwrap();
    }
}

async fn pass_requests(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, state: &Shared) -> io::Result<()> {
    let mut buffer = vec![0; 16_384];
    loop {
        let read = from.read(&mut buffer).await;
        while_stalled(state).await;
        match read? {
            0 => return Ok(()),
            length => to.write_all(&buffer[..length]).await?,
        }
    }
}

/// Goes by the server's CommandComplete messages, since a prepared statement's request does not carry its text.
async fn pass_answers(from: ReadHalf<'_>, to: WriteHalf<'_>, state: &Shared) -> io::Result<()> {
    let (mut from, mut to, mut inserted) = (BufReader::new(from), BufWriter::new(to), false);
    loop {
        if from.buffer().is_empty() {
            to.flush().await?;
        }
        let head = async { io::Result::Ok((from.read_u8().await?, from.read_u32().await?)) }.await;
        while_stalled(state).await;
        let (kind, length) = head?;
        let mut body = vec![0; length as usize - 4];
        from.read_exact(&mut body).await?;
        match (kind, &body[..]) {
            (b'C', b"BEGIN\0") => inserted = false,
            (b'C', b"COMMIT\0") if inserted && state.borrow().cut_at_commit => {
                state.send_modify(State::cut);
                return Ok(());
            }
            (b'C', tag) => inserted |= tag.starts_with(b"INSERT") && tag != b"INSERT 0 0\0",
            _ => {}
        }
        to.write_all(&[&[kind], &length.to_be_bytes()[..], &body].concat()).await?;
    }
}
