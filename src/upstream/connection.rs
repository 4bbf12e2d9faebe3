//! Sends one request on a connection of either version, and waits for the head of its response.

use std::future::poll_fn;

use http::{HeaderMap, HeaderName, HeaderValue, Response, request, response};
use parking_lot::Mutex;
use paystile_resilience::DedicatedThreads;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::arriving::Arriving;
use super::http1::{self, Background, Fault};
use super::http2;
use super::upload::Outgoing;
use crate::config::UpstreamServer;
use crate::telemetry::Span;

/// One call's use of a connection.
pub enum UpstreamConnection {
    Http1(Box<http1::Connection>),
    Http2(http2::Connection),
}

pub struct Exchange<'a> {
    pub head: &'a request::Parts,
    pub added_headers: &'a [(HeaderName, HeaderValue)],
    pub server: &'a UpstreamServer,
    pub span: &'a Span,
    pub threads: Option<&'a DedicatedThreads>,
    /// When bytes last came that were not yet the final head. A 102 or 103 shows that the upstream is at work.
    pub last_read: Mutex<Option<Instant>>,
}

pub enum NoAnswer {
    /// The request cannot be put in the connection's protocol.
    Unsendable,
    /// None of it was written, so here is its body.
    Unsent(Outgoing),
    /// The upstream may have the request.
    Failed(Fault),
}

impl Exchange<'_> {
    pub async fn run(
        &self,
        connection: UpstreamConnection,
        body: Outgoing,
    ) -> Result<Response<Arriving>, NoAnswer> {
        match connection {
            UpstreamConnection::Http1(mut connection) => {
                self.start(&mut connection, body);
                self.answer_on(connection).await.map_err(NoAnswer::Failed)
            }
            UpstreamConnection::Http2(connection) => Box::pin(self.over_http2(connection, body)).await,
        }
    }

    fn start(&self, connection: &mut http1::Connection, body: Outgoing) {
        let mut trace = HeaderMap::new();
        self.span.propagate(&mut trace);
        connection.start(http1::Request {
            head: self.head,
            added_headers: self.added_headers,
            host: &self.server.authority,
            trace: &trace,
            body,
        });
    }

    async fn answer_on(&self, mut connection: Box<http1::Connection>) -> Result<Response<Arriving>, Fault> {
        let head = loop {
            let head;
            match self.threads {
                None => head = poll_fn(|context| connection.poll_head(context)).await?,
                Some(threads) => (head, connection) = Box::pin(head_on(threads, connection)).await?,
            }
            if let Some(head) = head {
                break head;
            }
            *self.last_read.lock() = Some(Instant::now());
            // An endless run of interim heads must not keep the timeout from being seen.
            tokio::task::yield_now().await;
        };
        let body = if !connection.has_whole_body() && (connection.is_sending() || self.threads.is_some()) {
            Arriving::Background(Box::new(Background::spawn(connection, self.threads)))
        } else {
            Arriving::Http1(connection)
        };
        Ok(Response::from_parts(head, body))
    }

    async fn over_http2(
        &self,
        mut connection: http2::Connection,
        body: Outgoing,
    ) -> Result<Response<Arriving>, NoAnswer> {
        let mut request = http2::request_for(self.head, body, self.server).ok_or(NoAnswer::Unsendable)?;
        for (name, value) in self.added_headers {
            request.headers_mut().append(name, value.clone());
        }
        self.span.propagate(request.headers_mut());
        match connection.sender.try_send_request(request).await {
            Ok(response) => Ok(response.map(|body| Arriving::Http2(Box::new((body, connection))))),
            Err(mut error) => Err(match error.take_message() {
                Some(unsent) => NoAnswer::Unsent(unsent.into_body()),
                None if error.error().is_parse() => NoAnswer::Failed(Fault::Malformed),
                None => NoAnswer::Failed(Fault::CutOff),
            }),
        }
    }
}

async fn head_on(
    threads: &DedicatedThreads,
    mut connection: Box<http1::Connection>,
) -> Result<(Option<response::Parts>, Box<http1::Connection>), Fault> {
    let reading = async move { Ok((poll_fn(|context| connection.poll_head(context)).await?, connection)) };
    AbortOnDropHandle::new(threads.spawn(reading)).await.unwrap_or(Err(Fault::CutOff))
}
