//! Remembers the forms that were sent, on every node, so that each acts once.

use std::time::Duration;

use crate::access::Access;
use crate::model::{KeyHash, Problem};
use crate::store::submissions;

const KEEP_FOR: Duration = Duration::from_hours(1);
const MOST_OF_A_SENDER: usize = 100;
const MOST_OF_STRANGERS: usize = 1000;

/// A submission is named by a secret, of which only the hash is stored.
#[derive(Clone, Copy)]
pub struct Submissions<'a>(pub(crate) &'a Access);

impl Submissions<'_> {
    /// True for the first request with this secret only. `sender` is `None` for whoever is not signed in.
    pub async fn begin(self, secret: &[u8], sender: Option<String>) -> Result<bool, Problem> {
        let (id, keep) =
            (KeyHash::of(secret), sender.as_ref().map_or(MOST_OF_STRANGERS, |_| MOST_OF_A_SENDER));
        self.0
            .write_as_system(move |connection, now| {
                Box::pin(async move {
                    submissions::insert(
                        connection,
                        id,
                        (&sender.unwrap_or_default(), keep),
                        now.plus(KEEP_FOR),
                    )
                    .await
                })
            })
            .await
    }

    pub async fn finish(self, secret: &[u8], reply: Vec<u8>) -> Result<(), Problem> {
        let id = KeyHash::of(secret);
        self.0
            .write_as_system(move |connection, _| Box::pin(submissions::set_reply(connection, id, reply)))
            .await
    }

    /// `None` until it is finished.
    pub async fn reply(self, secret: &[u8]) -> Result<Option<Vec<u8>>, Problem> {
        let id = KeyHash::of(secret);
        self.0.read(move |connection| Box::pin(submissions::reply(connection, id))).await
    }

    /// Deletes some that are past their time. Returns how many.
    pub async fn forget_expired(self) -> Result<u64, Problem> {
        self.0.write_as_system(|connection, now| Box::pin(submissions::delete_expired(connection, now))).await
    }
}
