//! A mock upstream that counts what it gets and plays scripted replies. It ends with the test's runtime.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use http::HeaderMap;
use parking_lot::Mutex;
use rustls::ServerConfig;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_rustls::TlsAcceptor;

use super::answer::only_value;
use super::gateway::crypto;
use super::reply::Step;
use super::{Reply, eventually, millis, sleep, wire};

/// A request as the upstream got it.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// Path and query, byte for byte.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        only_value(&self.headers, name)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub connections: usize,
    /// Connections that have ended, from either side.
    pub closed: usize,
    /// Requests whose head has come, whatever became of the body.
    pub begun: usize,
}

type Responder = Box<dyn FnMut(&Request) -> Reply + Send>;

struct State {
    counts: Counts,
    requests: Vec<Request>,
    queued: VecDeque<Reply>,
    responder: Responder,
}

pub struct Upstream {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Upstream {
    /// Answers 200 until told otherwise.
    pub async fn start() -> Self {
        Self::listen(None).await
    }

    /// An https upstream with a certificate for `name`, and the PEM of the authority that signed it.
    pub async fn start_tls(name: &str) -> (Self, String) {
        let mut params = rcgen::CertificateParams::default();
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        params.distinguished_name.push(rcgen::DnType::CommonName, "Test authority");
        let authority =
            rcgen::CertifiedIssuer::self_signed(params, rcgen::KeyPair::generate().unwrap()).unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        let params = rcgen::CertificateParams::new([name.to_owned()]).unwrap();
        let certificate = params.signed_by(&key, &authority).unwrap();

        let config = ServerConfig::builder_with_provider(crypto().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], key.serialize_der().try_into().unwrap())
            .unwrap();
        (Self::listen(Some(Arc::new(config).into())).await, authority.pem())
    }

    async fn listen(tls: Option<TlsAcceptor>) -> Self {
        let listener = loopback_socket().listen(1024).unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State {
            counts: Counts::default(),
            requests: Vec::new(),
            queued: VecDeque::new(),
            responder: Box::new(|_| Reply::ok()),
        }));
        tokio::spawn(accept(listener, tls, state.clone()));
        Self { url, state }
    }

    pub fn port(&self) -> u16 {
        self.url.rsplit(':').next().unwrap().parse().unwrap()
    }

    /// Queues a reply that is played once, ahead of the standing one.
    pub fn once(&self, reply: Reply) {
        self.state.lock().queued.push_back(reply);
    }

    pub fn always(&self, reply: Reply) {
        self.respond_with(move |_| reply.clone());
    }

    pub fn respond_with(&self, responder: impl FnMut(&Request) -> Reply + Send + 'static) {
        self.state.lock().responder = Box::new(responder);
    }

    /// Answers each request with its own body.
    pub fn echo(&self) {
        self.respond_with(|request| Reply::whole(200, &[], &request.body));
    }

    /// How many whole requests have come.
    pub fn hits(&self) -> usize {
        self.state.lock().requests.len()
    }

    pub fn counts(&self) -> Counts {
        self.state.lock().counts
    }

    pub fn last_request(&self) -> Request {
        self.state.lock().requests.last().expect("the upstream got no request").clone()
    }

    pub async fn wait_for_hits(&self, hits: usize) {
        eventually(&format!("{hits} upstream hits"), async || self.hits() >= hits).await;
    }

    pub async fn wait_until_disconnected(&self) {
        eventually("every upstream connection to close", async || {
            let counts = self.counts();
            counts.connections > 0 && counts.closed == counts.connections
        })
        .await;
    }
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, state: Arc<Mutex<State>>) {
    loop {
        let (mut socket, _) = listener.accept().await.unwrap();
        let (tls, state) = (tls.clone(), state.clone());
        state.lock().counts.connections += 1;
        tokio::spawn(async move {
            let ending = async {
                socket.set_nodelay(true)?;
                match tls {
                    Some(tls) => serve(tls.accept(&mut socket).await?, &state).await,
                    None => serve(&mut socket, &state).await,
                }
            };
            if let Ok(Ending::Reset) = ending.await {
                socket.set_zero_linger().unwrap();
            }
            drop(socket);
            state.lock().counts.closed += 1;
        });
    }
}

enum Ending {
    Close,
    Reset,
}

async fn serve(socket: impl AsyncRead + AsyncWrite + Unpin, state: &Mutex<State>) -> io::Result<Ending> {
    let mut socket = BufReader::new(socket);
    loop {
        let wire::Head { first_line, headers } = wire::read_head(&mut socket).await?;
        state.lock().counts.begun += 1;
        let body = wire::read_body(&mut socket, &headers).await?;
        let request = Request { method: first_line[0].clone(), target: first_line[1].clone(), headers, body };
        let reply = {
            let mut state = state.lock();
            let reply = state.queued.pop_front().unwrap_or_else(|| (state.responder)(&request));
            state.requests.push(request);
            reply
        };
        for step in reply.0 {
            match step {
                Step::Write(bytes) => {
                    socket.write_all(&bytes).await?;
                    socket.flush().await?;
                }
                Step::Pause(time) => unless_closed(&mut socket, sleep(time)).await?,
                Step::Wait(gate) => unless_closed(&mut socket, gate.opened()).await?,
                Step::Close => return socket.shutdown().await.map(|()| Ending::Close),
                Step::Reset => return Ok(Ending::Reset),
            }
        }
    }
}

async fn unless_closed(socket: &mut (impl AsyncBufRead + Unpin), wait: impl Future) -> io::Result<()> {
    tokio::select! {
        _ = wait => Ok(()),
        _ = socket.fill_buf() => Err(io::ErrorKind::ConnectionAborted.into()),
    }
}

fn loopback_socket() -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    socket
}

/// A port on which no connection succeeds. The test holds it, so nothing else can take it.
pub struct DeadPort {
    pub url: String,
    _held: Box<dyn Send>,
}

impl DeadPort {
    pub fn refusing() -> Self {
        let socket = loopback_socket();
        Self { url: format!("http://{}", socket.local_addr().unwrap()), _held: Box::new(socket) }
    }

    /// Connecting hangs, because the queue of connections to accept is full.
    pub async fn hanging() -> Self {
        let listener = loopback_socket().listen(1).unwrap();
        let address = listener.local_addr().unwrap();
        let mut queued = Vec::new();
        while let Ok(socket) = tokio::time::timeout(millis(500), TcpStream::connect(address)).await {
            queued.push(socket.unwrap());
        }
        Self { url: format!("http://{address}"), _held: Box::new((listener, queued)) }
    }
}
