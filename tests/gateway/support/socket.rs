//! WebSockets. A test holds both ends of one: the caller's and the upstream's.

use futures_util::{SinkExt, StreamExt};
use http::{HeaderMap, HeaderName};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::handshake::server;
use tokio_tungstenite::tungstenite::protocol::CloseFrame;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{WebSocketStream, accept_hdr_async, client_async};

use super::{Answer, Customer, Gateway, within_patience};

/// One end. Dropping it hangs up with no close frame.
pub struct Socket {
    stream: WebSocketStream<TcpStream>,
    /// Of the other side's part of the handshake.
    pub headers: HeaderMap,
    /// Path and query, as this end saw them.
    pub target: String,
}

impl Socket {
    pub async fn send(&mut self, message: impl Into<Message>) {
        within_patience("a message to leave", self.stream.send(message.into())).await.unwrap();
    }

    /// `None` once the connection has ended, in whatever way.
    pub async fn next(&mut self) -> Option<Message> {
        within_patience("a message", self.stream.next()).await?.ok()
    }

    /// Sends `text`, and waits until it has come out at the `other` end.
    pub async fn pass(&mut self, text: &str, other: &mut Self) {
        self.send(text).await;
        assert_eq!(other.next().await, Some(text.into()));
    }

    /// Reads to the end, and returns the code of the close frame if one came.
    pub async fn close_code(mut self) -> Option<u16> {
        while let Some(message) = self.next().await {
            if let Message::Close(frame) = message {
                // This sends the answer, for which the other side need not have waited.
                let _ = self.stream.flush().await;
                return frame.map(|frame| frame.code.into());
            }
        }
        None
    }

    /// Closes from this end, and asserts that the code reaches the `other` end and comes back.
    pub async fn close(mut self, code: u16, other: Self) {
        self.send(Message::Close(Some(CloseFrame { code: code.into(), reason: "".into() }))).await;
        self.assert_closed_with(code, other).await;
    }

    pub async fn assert_closed_with(self, code: u16, other: Self) {
        assert_eq!(tokio::join!(self.close_code(), other.close_code()), (Some(code), Some(code)));
    }
}

pub struct SocketUpstream {
    pub url: String,
    listener: TcpListener,
}

impl SocketUpstream {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self { url: format!("http://{}", listener.local_addr().unwrap()), listener }
    }

    /// Takes the next connection once its request has begun to arrive, and reads none of it.
    pub async fn accept_without_answering(&self) -> TcpStream {
        let (stream, _) = within_patience("a connection", self.listener.accept()).await.unwrap();
        within_patience("a request", stream.peek(&mut [0])).await.unwrap();
        stream
    }

    /// Takes the next connection, and picks the first subprotocol on offer.
    #[allow(clippy::result_large_err, reason = "the library sets the callback's type")]
    pub async fn accept(&self) -> Socket {
        let (stream, _) = within_patience("a connection", self.listener.accept()).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let (mut headers, mut target) = Default::default();
        let answer = |request: &server::Request, mut response: server::Response| {
            (headers, target) = (request.headers().clone(), request.uri().to_string());
            if let Some(offered) = request.headers().get("sec-websocket-protocol") {
                let first = offered.to_str().unwrap().split(',').next().unwrap();
                response.headers_mut().insert("sec-websocket-protocol", first.parse().unwrap());
            }
            Ok(response)
        };
        let stream = within_patience("a handshake", accept_hdr_async(stream, answer)).await.unwrap();
        Socket { stream, headers, target }
    }

    /// The caller's end and the upstream's.
    pub async fn connect(&self, gateway: &Gateway, customer: &Customer, path: &str) -> (Socket, Socket) {
        self.connect_with(gateway, path, &[("x-api-key", &customer.key)]).await
    }

    pub async fn connect_with(
        &self,
        gateway: &Gateway,
        path: &str,
        headers: &[(&str, &str)],
    ) -> (Socket, Socket) {
        tokio::join!(async { gateway.dial(path, headers).await.unwrap() }, self.accept())
    }
}

impl Gateway {
    /// The answer to a handshake that must not end in a socket.
    pub async fn refused_socket(&self, customer: &Customer, path: &str, headers: &[&str]) -> Answer {
        let handshake = [
            "Connection: Upgrade",
            "Upgrade: websocket",
            "Sec-WebSocket-Version: 13",
            "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==",
        ];
        self.raw(customer).await.call(&format!("GET {path}"), &[&handshake, headers].concat()).await
    }

    async fn dial(&self, path: &str, headers: &[(&str, &str)]) -> Result<Socket, Box<Error>> {
        let mut request = format!("ws://{}{path}", self.listen).into_client_request().unwrap();
        for (name, value) in headers {
            request.headers_mut().append(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        }
        let stream = TcpStream::connect(self.listen).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let (stream, response) = within_patience("a handshake", client_async(request, stream)).await?;
        Ok(Socket { stream, headers: response.headers().clone(), target: path.to_owned() })
    }
}
