//! A client that sends exactly what it is given. Dropping it hangs up.

use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};

use super::{Answer, wire, within_patience};

pub struct RawClient {
    socket: BufReader<TcpStream>,
    key: String,
}

impl RawClient {
    pub async fn connect(address: SocketAddr, key: &str) -> Self {
        let socket = TcpStream::connect(address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        Self { socket: BufReader::new(socket), key: key.to_owned() }
    }

    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        within_patience("a write", self.socket.write_all(bytes.as_ref())).await.unwrap();
    }

    /// Sends a request line such as `GET /a`, then `Host`, the key and `headers`.
    pub async fn send_head(&mut self, request: &str, headers: &[&str]) {
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        let key = &self.key;
        self.send(format!("{request} HTTP/1.1\r\nHost: gateway.test\r\nX-API-Key: {key}\r\n{headers}\r\n"))
            .await;
    }

    /// An empty chunk ends the body.
    pub async fn send_chunk(&mut self, data: impl AsRef<[u8]>) {
        self.send(wire::chunk(data.as_ref())).await;
    }

    /// Reads the head of the next response, and leaves its body on the wire.
    pub async fn read_head(&mut self) -> Answer {
        let head = within_patience("a response", wire::read_head(&mut self.socket)).await.unwrap();
        Answer { status: head.first_line[1].parse().unwrap(), headers: head.headers, body: Vec::new() }
    }

    pub async fn read_answer(&mut self) -> Answer {
        let mut answer = self.read_head().await;
        answer.body = self.read_body(&answer).await;
        answer
    }

    pub async fn read_body(&mut self, head: &Answer) -> Vec<u8> {
        within_patience("a body", wire::read_body(&mut self.socket, &head.headers)).await.unwrap()
    }

    /// Drops all that comes, up to the end of `text`.
    pub async fn read_until(&mut self, text: &str) {
        let mut read = Vec::new();
        while !read.ends_with(text.as_bytes()) {
            read.push(within_patience(text, self.socket.read_u8()).await.unwrap());
        }
    }

    /// A request without a body, and its answer.
    pub async fn call(&mut self, request: &str, headers: &[&str]) -> Answer {
        self.send_head(request, headers).await;
        self.read_answer().await
    }

    /// For reading and writing at once, after every earlier answer has been read.
    pub fn into_halves(self) -> (OwnedReadHalf, OwnedWriteHalf) {
        self.socket.into_inner().into_split()
    }

    /// Returns once the gateway has noticed.
    pub async fn hang_up(mut self) {
        self.socket.shutdown().await.unwrap();
        self.read_until_closed().await;
    }

    /// Whatever comes until the gateway closes or resets the connection.
    pub async fn read_until_closed(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        let _ = within_patience("the connection to close", self.socket.read_to_end(&mut rest)).await;
        rest
    }
}
