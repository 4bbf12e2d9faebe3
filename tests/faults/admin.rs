//! A client of the admin API, and of Stripe's endpoint, that does not give up.

use std::io;
use std::net::SocketAddr;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::http::Connection;
use crate::node::{ADMIN_TOKEN, Addresses};
use crate::support::wait_for;
use crate::world::World;

/// An operator, whose name is its role.
#[derive(Clone, Copy)]
pub enum Staff {
    Support,
    Finance,
    Root,
}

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

    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.body);
        self
    }
}

pub async fn add_staff(world: &World) {
    for role in ["support", "finance"] {
        let operator = json!({"name": role, "role": role});
        let token = Staff::Root.ask(world, "POST", "/v1/operators", &operator).await.field("token");
        world.tokens.borrow_mut().push(token);
    }
}

impl Staff {
    pub async fn ask(self, world: &World, method: &str, path: &str, body: &Value) -> Answer {
        let token = world.tokens.borrow().get(self as usize).cloned();
        let header = format!("authorization: Bearer {}", token.as_deref().unwrap_or(ADMIN_TOKEN));
        insist(world, |node| node.admin, &format!("{method} {path}"), &header, body).await
    }
}

/// Sends the request to one node after another, until one gives an answer other than 503.
pub async fn insist(
    world: &World,
    listener: fn(Addresses) -> SocketAddr,
    target: &str,
    header: &str,
    body: &Value,
) -> Answer {
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let request = format!(
        "{target} HTTP/1.1\r\nhost: gateway\r\n{header}\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut nodes = world.nodes.iter().cycle().skip(world.next_serial() as usize % world.nodes.len());
    wait_for(&format!("an answer to {target}"), async || {
        let address = listener(nodes.next()?.addresses.get()?);
        send(address, &request).await.ok().filter(|answer| answer.status != 503)
    })
    .await
}

pub async fn get(world: &World, path: &str) -> Answer {
    Staff::Root.ask(world, "GET", path, &Value::Null).await.expect(200)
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

async fn send(address: SocketAddr, request: &str) -> io::Result<Answer> {
    let mut connection = Connection::open(address).await?;
    connection.send(request).await?;
    let head = connection.head().await?;
    Ok(Answer { status: head.status(), body: connection.body(&head).await? })
}
