//! Messages for other systems. A row is written with the change that it tells of, and deleted once delivered.

mod backlog;
mod webhooks;

use std::time::Duration;

pub use backlog::ReceiverHealth;
pub use webhooks::webhook_destination;

use crate::access::Access;
use crate::books::Books;
use crate::model::{Action, Actor, Delivery, DeliveryId, Problem};
use crate::store::{Connection, outbox};

/// Messages that wait to be delivered.
#[derive(Clone, Copy)]
pub struct Outbox<'a>(pub(crate) &'a Access);

impl Outbox<'_> {
    /// Takes a destination's due deliveries. Each can be taken again after `lease`, unless it is reported on.
    pub async fn take_due(
        self,
        destination: &str,
        most: usize,
        lease: Duration,
    ) -> Result<Vec<Delivery>, Problem> {
        let destination = destination.to_owned();
        self.0
            .run(|books| async move {
                if !outbox::any_due(&mut books.reader().await?, &destination, books.now()).await? {
                    return Ok(Vec::new());
                }
                let take = async |connection: &mut Connection| {
                    let now = books.now();
                    outbox::take_due(connection, &destination, now, now.plus(lease), most).await
                };
                let mut due = books.change(&Actor::System, take).await?;
                due.sort_unstable_by_key(|delivery| delivery.id);
                Ok(due)
            })
            .await
    }

    pub async fn delivered(self, id: DeliveryId) -> Result<(), Problem> {
        self.0.write_as_system(move |connection, _| Box::pin(outbox::delete(connection, id))).await
    }

    /// Gives up where there is no `retry_after`. Does nothing if the lease has passed to someone else.
    pub async fn delivery_failed(
        self,
        delivery: Delivery,
        error: String,
        retry_after: Option<Duration>,
    ) -> Result<(), Problem> {
        self.0
            .write_as_system(move |connection, now| {
                let due_at = retry_after.map(|wait| now.plus(wait));
                Box::pin(outbox::record_failure(connection, delivery, error, due_at))
            })
            .await
    }
}

/// `None` unless the delivery is there, and for one of `destinations`.
pub(crate) async fn make_due(
    books: &Books,
    actor: &Actor,
    id: DeliveryId,
    destinations: &[&str],
) -> Result<Option<Delivery>, Problem> {
    let mut transaction = books.transact(actor, &[]).await?;
    let due = outbox::make_due(&mut transaction.connection, id, destinations, transaction.now).await?;
    if let Some(Delivery { destination, topic, .. }) = &due {
        let details = serde_json::json!({"id": id, "destination": destination, "type": topic});
        transaction.record(Action::Resend, None, details);
        transaction.commit().await?;
    }
    Ok(due)
}

/// Makes every failing delivery to `destinations` due. Returns how many.
pub(crate) async fn make_failing_due(
    books: &Books,
    actor: &Actor,
    destinations: &[&str],
) -> Result<u64, Problem> {
    let mut transaction = books.transact(actor, &[]).await?;
    let count =
        outbox::make_failing_due(transaction.connection.for_long_work(), destinations, transaction.now)
            .await?;
    if count > 0 {
        transaction.record(
            Action::Resend,
            None,
            serde_json::json!({"destinations": destinations, "count": count}),
        );
        transaction.commit().await?;
    }
    Ok(count)
}
