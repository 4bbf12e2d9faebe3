//! Just enough HTTP/1.1 and WebSocket for both ends. Unlike a library it is quick in a debug build, and can stop at any byte.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

/// The first bytes of two kinds of WebSocket frame.
pub const TEXT: u8 = 0x81;
pub const CLOSE: u8 = 0x88;

pub struct Connection(BufReader<TcpStream>);

/// The first line, and then the headers.
pub struct Head(Vec<String>);

impl Head {
    pub fn word(&self, position: usize) -> &str {
        self.0[0].split(' ').nth(position).unwrap()
    }

    pub fn status(&self) -> u16 {
        self.word(1).parse().unwrap()
    }

    pub fn header(&self, lower_case_name: &str) -> Option<&str> {
        self.0.iter().find_map(|line| line.strip_prefix(lower_case_name)?.strip_prefix(": "))
    }

    pub fn number(&self, lower_case_name: &str) -> Option<i64> {
        self.header(lower_case_name).map(|value| value.parse().unwrap())
    }
}

impl Connection {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self(BufReader::new(stream)))
    }

    pub async fn open(address: SocketAddr) -> io::Result<Self> {
        Self::new(TcpStream::connect(address).await?)
    }

    pub async fn send(&mut self, text: &str) -> io::Result<()> {
        self.0.write_all(text.as_bytes()).await
    }

    pub async fn head(&mut self) -> io::Result<Head> {
        let mut lines = Vec::with_capacity(16);
        loop {
            match self.line().await? {
                line if line.is_empty() => return Ok(Head(lines)),
                line => lines.push(line),
            }
        }
    }

    pub async fn body(&mut self, head: &Head) -> io::Result<String> {
        if head.header("transfer-encoding").is_none() {
            return self.text(head.number("content-length").unwrap_or(0) as usize).await;
        }
        let mut body = String::new();
        loop {
            let length = usize::from_str_radix(&self.line().await?, 16).unwrap();
            body += &self.text(length).await?;
            self.line().await?;
            if length == 0 {
                return Ok(body);
            }
        }
    }

    /// A server's frame, of under 126 bytes.
    pub async fn send_frame(&mut self, kind: u8, text: &str) -> io::Result<()> {
        self.0.write_all(&[&[kind, text.len() as u8], text.as_bytes()].concat()).await
    }

    /// The next such frame, unless it closes the socket.
    pub async fn message(&mut self) -> io::Result<Option<String>> {
        match self.0.read_u16().await?.to_be_bytes() {
            [TEXT, length] => self.text(length.into()).await.map(Some),
            [CLOSE, _] => Ok(None),
            other => panic!("a frame starts with {other:?}"),
        }
    }

    /// Waits for the other end, which has nothing more to send, to close.
    pub async fn closed(&mut self) {
        drop(self.0.fill_buf().await);
    }

    /// Makes dropping the connection send a reset.
    pub fn reset_on_drop(&self) -> io::Result<()> {
        socket2::SockRef::from(self.0.get_ref()).set_linger(Some(std::time::Duration::ZERO))
    }

    async fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.0.read_line(&mut line).await?;
        line.truncate(line.strip_suffix("\r\n").ok_or(ErrorKind::UnexpectedEof)?.len());
        Ok(line)
    }

    async fn text(&mut self, length: usize) -> io::Result<String> {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes).await?;
        String::from_utf8(bytes).map_err(io::Error::other)
    }
}
