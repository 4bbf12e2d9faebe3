//! The outbox's rows for webhooks: adding them, showing them to the operator, and bounding them.

use std::time::Duration;

use super::backlog::{MOST_WHEN_DEAD, drop_excess};
use super::{Outbox, make_due, make_failing_due};
use crate::books::Books;
use crate::model::{
    Actor, Code, Delivery, DeliveryCount, DeliveryFilter, DeliveryId, DeliveryStatus, Message, Page, Paging,
    Problem,
};
use crate::store::outbox;

/// Starts a webhook's destination, and no other.
const PREFIX: &str = "webhook:";

/// During a rolling restart, another node may still know a destination that this one does not.
const STRAY_AFTER: Duration = Duration::from_mins(10);
const KEEP_FAILED_FOR: Duration = Duration::from_hours(30 * 24);
/// Bounds the backlog of a receiver that takes deliveries, but more slowly than they are made.
const KEEP_EXCESS_FOR: Duration = Duration::from_hours(30 * 24);

pub fn webhook_destination(name: &str) -> String {
    format!("{PREFIX}{name}")
}

fn webhooks(books: &Books) -> Vec<&str> {
    books.destinations.iter().map(String::as_str).filter(|to| to.starts_with(PREFIX)).collect()
}

impl Outbox<'_> {
    /// For what happens outside the books. A change to the books brings its own message.
    pub async fn announce(self, messages: Vec<Message>) -> Result<(), Problem> {
        if self.0.books.destinations.is_empty() {
            return Ok(());
        }
        self.0
            .run(|books| async move {
                books
                    .change(&Actor::System, async |connection| {
                        outbox::add(connection, &messages, &books.destinations).await
                    })
                    .await
            })
            .await
    }

    /// Those that have not been delivered.
    pub async fn list(self, filter: DeliveryFilter, paging: Paging) -> Result<Page<Delivery>, Problem> {
        let before = paging.after()?;
        self.0
            .run(|books| async move {
                let mut connection = books.usage_reader().await?;
                let found =
                    outbox::list(&mut connection, PREFIX, &filter, before, paging.rows_to_read()).await?;
                Ok(paging.page(found, |delivery| delivery.id))
            })
            .await
    }

    /// Makes a delivery due now.
    pub async fn resend(self, id: DeliveryId) -> Result<Delivery, Problem> {
        self.0
            .write(|books, actor| async move {
                if let Some(delivery) = make_due(&books, &actor, id, &webhooks(&books)).await? {
                    return Ok(delivery);
                }
                Err(match outbox::destination_of(&mut books.reader().await?, PREFIX, id).await? {
                    Some(destination) => Problem::new(
                        Code::Conflict,
                        format!(
                            "The config no longer has {destination}. Give a webhook that `name`, and restart."
                        ),
                    )
                    .with("reason", "webhook_removed"),
                    None => {
                        Problem::new(Code::NotFound, "There is no such delivery. It may have been delivered.")
                    }
                })
            })
            .await
    }

    /// Makes every delivery that has failed due now. Returns how many.
    pub async fn resend_all(self) -> Result<u64, Problem> {
        self.0
            .write(|books, actor| async move { make_failing_due(&books, &actor, &webhooks(&books)).await })
            .await
    }

    pub async fn count(self) -> Result<Vec<DeliveryCount>, Problem> {
        self.0.read(|connection| Box::pin(outbox::count(connection, PREFIX))).await
    }

    /// One step towards an outbox with nothing stray, old or past its bound. Returns how many rows it changed.
    pub async fn tidy(self) -> Result<u64, Problem> {
        self.0
            .run(|books| async move {
                let counts = outbox::count(&mut books.reader().await?, PREFIX).await?;
                let mut changed = 0;
                for counts in counts.chunk_by(|one, next| one.destination == next.destination) {
                    let destination = &counts[0].destination;
                    let (now, stray) = (books.now(), !books.destinations.contains(destination));
                    if counts.iter().map(|counted| counted.count).sum::<u64>() > MOST_WHEN_DEAD {
                        // Until some have been given up, another node may be sending them.
                        let abandoned =
                            stray && counts.iter().any(|counted| counted.status == DeliveryStatus::Failed);
                        let made_before = (!abandoned).then(|| now.minus(KEEP_EXCESS_FOR));
                        changed += drop_excess(&books, destination, made_before).await?;
                    }
                    let mut transaction = books.transact(&Actor::System, &[]).await?;
                    let connection = &mut transaction.connection;
                    changed +=
                        outbox::delete_failed(connection, destination, now.minus(KEEP_FAILED_FOR)).await?;
                    if stray {
                        let why = "the webhook is no longer in the config";
                        changed +=
                            outbox::give_up(connection, destination, now.minus(STRAY_AFTER), why).await?;
                    }
                    transaction.commit().await?;
                }
                Ok(changed)
            })
            .await
    }
}
