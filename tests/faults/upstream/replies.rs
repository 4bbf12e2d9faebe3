//! An upstream's responses, whole, streamed, broken or over a WebSocket.

use std::io::{self, ErrorKind};

use super::Upstream;
use crate::catalog::Api;
use crate::history::{Call, Given, Reply, Script};
use crate::http::{CLOSE, Connection, TEXT};
use crate::support::{millis, sleep};
use crate::world::World;

pub const ERROR_EVENT: &str = r#"{"error":{"message":"overloaded"}}"#;
const QUOTED_ERROR: &str = r#"{"text":"\",\"error\":{}}\n\nevent: error\n\n"}"#;

/// Its methods fail where the connection is to be closed.
pub struct Replier<'a> {
    pub world: &'a World,
    pub connection: &'a mut Connection,
    /// Of the call.
    pub number: u64,
    pub script: Script,
}

impl Replier<'_> {
    fn record(&self, change: impl FnOnce(&mut Call)) {
        self.world.history.borrow_mut().call(self.number).map(change);
    }

    fn give(&self, given: Given) {
        self.record(|call| call.given = call.given.max(given));
    }

    pub async fn reply(self, api: Api, result: &str, quotes_error: bool) -> io::Result<()> {
        let script = self.script;
        let mut rest = match script.reply {
            Reply::Status(status) => whole(status, result),
            Reply::Hang | Reply::Reset if !script.acts_unseen => String::new(),
            _ if script.streamed => {
                self.give(Given::Start);
                let head =
                    "HTTP/1.1 200 \r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
                self.connection.send(&(head.to_owned() + &event("{}"))).await?;
                sleep(millis(self.number % 16)).await;
                let last = match script.reply {
                    Reply::ErrorEvent => event(ERROR_EVENT),
                    _ if quotes_error => event(QUOTED_ERROR),
                    _ => String::new(),
                };
                event(result) + &last + "0\r\n\r\n"
            }
            _ => whole(200, result),
        };
        if api == Api::Hung {
            park(self.world.upstream(Api::Hung), self.connection).await?;
        }
        match script.reply {
            Reply::Ok | Reply::Status(_) | Reply::ErrorEvent => {
                if matches!(script.reply, Reply::Ok | Reply::Status(404)) {
                    self.give(Given::All);
                }
                return self.connection.send(&rest).await;
            }
            Reply::Hang => self.connection.closed().await,
            Reply::Reset => self.connection.reset_on_drop()?,
            Reply::BrokenBody => {
                rest.truncate(rest.len() - 7);
                self.connection.send(&rest).await?;
            }
        }
        Err(ErrorKind::ConnectionAborted.into())
    }

    /// Sends three messages that each take `units`. Some come far enough apart to be charged one by one.
    pub async fn open_socket(self, units: i64) -> io::Result<()> {
        self.record(|call| call.work.as_mut().unwrap().units = Some(0));
        self.give(Given::All);
        let head = "HTTP/1.1 101 \r\nconnection: upgrade\r\nupgrade: websocket\r\n\
            sec-websocket-accept: ICX+Yqv66kxgM0FcWaLWlFLwTAI=\r\n\r\n";
        self.connection.send(head).await?;
        for sent in 1..=3 {
            sleep(millis(if self.number.is_multiple_of(4) { 60 } else { 1 })).await;
            self.record(|call| call.work.as_mut().unwrap().units = Some(sent * units));
            self.connection.send_frame(TEXT, &format!(r#"{{"units":{units}}}"#)).await?;
        }
        if self.script.reply == Reply::Ok {
            self.connection.send_frame(CLOSE, "").await?;
            self.connection.closed().await;
        }
        Err(ErrorKind::ConnectionAborted.into())
    }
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

pub fn result(units: Option<i64>, done_by: u64) -> String {
    let figures = units.map_or(String::new(), |units| {
        format!(r#""units":{units},"usage":{{"prompt_tokens":9,"completion_tokens":{units}}},"#)
    });
    format!(r#"{{{figures}"choices":[{{}}],"done_by":"@{done_by}@"}}"#)
}

/// Reads a [`result`], alone or among events.
pub fn done_by(body: &str) -> Option<u64> {
    body.split('@').nth(1)?.parse().ok()
}

pub fn whole(status: u16, body: &str) -> String {
    format!(
        "HTTP/1.1 {status} \r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn event(data: &str) -> String {
    format!("{:x}\r\ndata: {data}\n\n\r\n", data.len() + 8)
}
