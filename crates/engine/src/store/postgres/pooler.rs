//! Finds a pooler that passes one server session among its clients, as PgBouncer does in transaction mode.

use tokio::time::timeout;
use tokio_postgres::{Client, Error, SimpleQueryMessage};
use tokio_util::task::AbortOnDropHandle;

use super::hosts::Hosts;
use super::{CONNECT_WITHIN, too_slow};
use crate::store::StoreError;

pub(super) const SHARED_SESSIONS: &str = "`server.database` leads to a pooler in transaction or statement mode, \
    and Paystile needs session settings and prepared statements. Connect to PostgreSQL directly, or use \
    session mode (`pool_mode = session` in PgBouncer)";

/// On a busy pooler, other clients can hide the sharing from one round by chance.
const ROUNDS: usize = 4;

/// Sets and prepares nothing, so that it leaves nothing behind in the sessions of the pooler's other clients.
pub(super) async fn require_own_sessions(hosts: &Hosts) -> Result<(), StoreError> {
    let (first, task) = timeout(CONNECT_WITHIN, hosts.dial()).await.map_err(|_| too_slow())??;
    let _task = AbortOnDropHandle::new(task);
    match timeout(CONNECT_WITHIN, sessions_are_shared(&first, hosts)).await {
        Ok(Ok(true)) => Err(StoreError::Other(SHARED_SESSIONS.to_owned())),
        // A server or a session pool may have no room for a second connection, and one is enough to work.
        _ => Ok(()),
    }
}

/// A pooler that hands out its sessions in turn gives one client two of them. One that hands out the session
/// used last gives two clients the same.
async fn sessions_are_shared(first: &Client, hosts: &Hosts) -> Result<bool, Error> {
    let own = session_of(first).await?;
    let (second, task) = hosts.dial().await?;
    let _task = AbortOnDropHandle::new(task);
    for _ in 0..ROUNDS {
        if session_of(&second).await? == own
            || session_of(first).await? != own
            || session_of(first).await? != own
        {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn session_of(client: &Client) -> Result<String, Error> {
    // The start time tells apart two servers that use the same process id.
    let query = "SELECT pg_backend_pid() || ' ' || extract(epoch FROM pg_postmaster_start_time())";
    let mut session = String::new();
    for message in client.simple_query(query).await? {
        if let SimpleQueryMessage::Row(row) = message {
            session.extend(row.try_get(0)?);
        }
    }
    Ok(session)
}
