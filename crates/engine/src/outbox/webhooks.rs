//! The outbox's rows for webhooks: adding them, showing them to the operator, and bounding them.

use std::time::Duration;

use super::backlog::{MOST_WHEN_DEAD, drop_excess};
use super::{Delivery, DeliveryStatus, Notice};
use crate::store::outbox;
use crate::{Code, DeliveryId, Engine, Page, Paging, Problem};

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

#[derive(Clone, Debug, Default)]
pub struct DeliveryFilter {
    pub destination: Option<String>,
    pub status: Option<DeliveryStatus>,
}

pub struct DeliveryCount {
    pub destination: String,
    pub status: DeliveryStatus,
    pub count: u64,
}

impl Engine {
    /// For what happens outside the books. A change to the books brings its own notice.
    pub async fn announce(&self, notices: Vec<Notice>) -> Result<(), Problem> {
        if self.core.webhooks.is_empty() {
            return Ok(());
        }
        self.run(|core| async move {
            Ok(outbox::add(&mut core.store.write(|| ()).await?, &notices, &core.webhooks).await?)
        })
        .await
    }

    /// Those that have not been delivered.
    pub async fn webhook_deliveries(
        &self,
        filter: DeliveryFilter,
        paging: Paging,
    ) -> Result<Page<Delivery>, Problem> {
        let before = paging.after()?;
        self.run(|core| async move {
            let mut connection = core.store.read().await?;
            let found = outbox::list(&mut connection, PREFIX, &filter, before, paging.rows_to_read()).await?;
            Ok(paging.page(found, |delivery| delivery.id))
        })
        .await
    }

    /// Makes a delivery due now.
    pub async fn resend_webhook(&self, id: DeliveryId) -> Result<Delivery, Problem> {
        self.run(|core| async move {
            let mut connection = core.store.write(|| ()).await?;
            if let Some(delivery) = outbox::make_due(&mut connection, id, &core.webhooks, core.now()).await? {
                return Ok(delivery);
            }
            Err(match outbox::destination_of(&mut connection, PREFIX, id).await? {
                Some(destination) => Problem::new(
                    Code::Conflict,
                    format!(
                        "The config no longer has {destination}. Give a webhook that `name`, and restart."
                    ),
                ),
                None => {
                    Problem::new(Code::NotFound, "There is no such delivery. It may have been delivered.")
                }
            })
        })
        .await
    }

    pub async fn count_webhook_deliveries(&self) -> Result<Vec<DeliveryCount>, Problem> {
        self.run(|core| async move { Ok(outbox::count(&mut core.store.peek().await?, PREFIX).await?) }).await
    }

    /// One step towards an outbox with nothing stray, old or past its bound. Returns how many rows it changed.
    pub async fn tidy_webhook_deliveries(&self) -> Result<u64, Problem> {
        self.run(|core| async move {
            let counts = outbox::count(&mut core.store.peek().await?, PREFIX).await?;
            let mut changed = 0;
            for counts in counts.chunk_by(|one, next| one.destination == next.destination) {
                let destination = &counts[0].destination;
                let (now, stray) = (core.now(), !core.webhooks.contains(destination));
                if counts.iter().map(|counted| counted.count).sum::<u64>() > MOST_WHEN_DEAD {
                    // Until some have been given up, another node may be sending them.
                    let abandoned =
                        stray && counts.iter().any(|counted| counted.status == DeliveryStatus::Failed);
                    let made_before = (!abandoned).then(|| now.minus(KEEP_EXCESS_FOR));
                    changed += drop_excess(&core, destination, made_before).await?;
                }
                let mut connection = core.store.write(|| ()).await?;
                changed +=
                    outbox::delete_failed(&mut connection, destination, now.minus(KEEP_FAILED_FOR)).await?;
                if stray {
                    let why = "the webhook is no longer in the config";
                    changed +=
                        outbox::give_up(&mut connection, destination, now.minus(STRAY_AFTER), why).await?;
                }
            }
            Ok(changed)
        })
        .await
    }
}
