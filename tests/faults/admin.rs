//! A client of the admin API that does not give up.

use std::io;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::http::Connection;
use crate::node::{ADMIN_TOKEN, Node};
use crate::support::wait_for;
use crate::world::World;

pub struct Answer {
    pub status: u16,
    pub body: String,
}

impl Answer {
    pub fn json<T: DeserializeOwned>(&self) -> T {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}: {}", self.body))
    }

    pub fn field(&self, name: &str) -> String {
        self.json::<Value>()[name].as_str().unwrap_or_else(|| panic!("no {name}: {}", self.body)).to_owned()
    }
}

/// Sends the request to one node after another, until one gives an answer other than 503.
pub async fn insist(world: &World, method: &str, path: &str, body: &Value) -> Answer {
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let request = format!(
        "{method} {path} HTTP/1.1\r\nhost: gateway\r\nauthorization: Bearer {ADMIN_TOKEN}\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut nodes = world.nodes.iter().cycle().skip(world.next_serial() as usize % world.nodes.len());
    wait_for(&format!("an answer to {method} {path}"), async || {
        send(nodes.next()?, &request).await.ok().filter(|answer| answer.status != 503)
    })
    .await
}

pub async fn get(world: &World, path: &str) -> Answer {
    let answer = insist(world, "GET", path, &Value::Null).await;
    assert_eq!(answer.status, 200, "GET {path}: {}", answer.body);
    answer
}

/// Every page of a list. `path` has a query.
pub async fn list<T: DeserializeOwned>(world: &World, path: &str) -> Vec<T> {
    #[derive(serde::Deserialize)]
    struct Page<T> {
        items: Vec<T>,
        next_cursor: Option<String>,
    }

    let (mut items, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(after) = cursor {
        let page: Page<T> = get(world, &format!("{path}&limit=1000&cursor={after}")).await.json();
        items.extend(page.items);
        cursor = page.next_cursor;
    }
    items
}

async fn send(node: &Node, request: &str) -> io::Result<Answer> {
    let mut connection =
        Connection::open(node.addresses.get().ok_or(io::ErrorKind::NotConnected)?.admin).await?;
    connection.send(request).await?;
    let head = connection.head().await?;
    Ok(Answer { status: head.status(), body: connection.body(&head).await? })
}
