//! Opens a set, and compares it with what its own version saw.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::storage::JOURNALS;
use crate::support::*;
use crate::webhooks::webhooks;

pub const SQLITE_FILES: [&str; 3] = ["", JOURNALS[0], JOURNALS[1]];

pub fn record_of(set: &Path, store: Store) -> PathBuf {
    set.join(if store == Store::Sqlite { "sqlite.json" } else { "postgres.json" })
}

pub async fn load(set: &Path, store: Store) -> Database {
    let database = Database::start(store).await;
    if store == Store::Postgres {
        database.execute(&fs::read_to_string(set.join("postgres.sql")).unwrap()).await;
    } else {
        for suffix in SQLITE_FILES {
            fs::write(database.file(suffix), fs::read(set.join(format!("sqlite.db{suffix}"))).unwrap())
                .unwrap();
        }
    }
    database
}

/// A gateway that has finished what the writer's crash left, and has delivered its events.
pub struct Opened {
    pub gateway: Gateway,
    upstream: Upstream,
    _receiver: Upstream,
    /// In order, and without their times, since a recovery adds one of its own.
    pub events: Vec<Value>,
}

pub async fn open(set: &Path, database: Database) -> Opened {
    let (upstream, receiver) = (Upstream::start().await, Upstream::start().await);
    let bodies = Arc::new(Mutex::new(BTreeMap::new()));
    let received = Arc::clone(&bodies);
    receiver.respond_with(move |request| {
        let body: Value = serde_json::from_slice(&request.body).unwrap();
        let id = request.header("webhook-id").unwrap().to_owned();
        received.lock().insert(id, json!({"type": body["type"], "data": body["data"]}));
        Reply::ok()
    });
    let builder =
        Gateway::builder(&upstream.url).config(&fs::read_to_string(set.join("config.toml")).unwrap());
    let gateway = builder.config(&webhooks(&[("ops", &receiver.url)])).start_on(database.into()).await;
    eventually("the recovery to end", async || {
        gateway.list("/v1/usage?outcome=streaming").await.is_empty()
            && gateway.list("/v1/webhook-deliveries").await.is_empty()
    })
    .await;
    let mut events = Vec::from_iter(bodies.lock().values().cloned());
    events.sort_by_key(|event| {
        ["/type", "/data/customer_id", "/data/grant_id", "/data/id"]
            .map(|at| event.pointer(at).and_then(Value::as_str).map(str::to_owned))
    });
    Opened { gateway, upstream, _receiver: receiver, events }
}

/// A later version may add fields, and nothing else.
fn assert_kept(found: &Value, recorded: &Value, place: &str) {
    match (found, recorded) {
        (Value::Object(found), Value::Object(recorded)) => {
            for (name, recorded) in recorded {
                let found = found.get(name).unwrap_or_else(|| panic!("{place}.{name} is gone"));
                assert_kept(found, recorded, &format!("{place}.{name}"));
            }
        }
        (Value::Array(found), Value::Array(recorded)) => {
            assert_eq!(found.len(), recorded.len(), "the length of {place}");
            for (index, (found, recorded)) in found.iter().zip(recorded).enumerate() {
                assert_kept(found, recorded, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(found, recorded, "{place}"),
    }
}

pub async fn check(set: &Path, store: Store, database: Database) {
    let record: Value = serde_json::from_slice(&fs::read(record_of(set, store)).unwrap()).unwrap();
    let Opened { gateway, upstream, events, .. } = &open(set, database).await;
    for (path, items) in record["lists"].as_object().unwrap() {
        assert_kept(&gateway.list(path).await.into(), items, &format!("{}: {path}", set.display()));
    }
    assert_kept(&events.clone().into(), &record["events"], "events");
    gateway.verify().await.success();

    for key in record["keys"].as_array().unwrap() {
        let answer = gateway.anonymous(Method::GET, "/").bearer_auth(text(&key["key"])).fetch().await;
        assert_eq!(answer.status, key["status"], "{key}");
    }
    if let Some(token) = record["operator"].as_str() {
        gateway.admin_without_token(Method::GET, "/v1/grants").bearer_auth(token).fetch().await.json(200);
    }
    let command = |idempotency_key: &str| {
        let request = gateway.anonymous(Method::POST, "/commands").bearer_auth(text(&record["commander"]));
        request.header("Idempotency-Key", idempotency_key).body("unlock").fetch()
    };
    let hits = upstream.hits();
    let replay = command("finished").await;
    assert_eq!((replay.status, replay.header("x-command"), replay.text()), (201, Some("7"), "unlocked"));
    assert_eq!((replay.transaction_id(), replay.receipt().1), (&*text(&record["finished"]), 0));
    for idempotency_key in ["lost", "running"] {
        let doubt = command(idempotency_key).await.assert_problem(409, "outcome_unknown");
        let call = format!("/v1/usage/{}", text(&doubt["transaction_id"]));
        gateway.admin_post(&format!("{call}/resolve"), json!({"happened": true})).await.json(200);
        assert_fields(&gateway.admin_get(&call).await.json(200), json!({"outcome": "served", "charged": 5}));
    }
    assert_eq!(upstream.hits(), hits);
    gateway.verify().await.success();
}
