//! Messages for other systems. A row is written with the change that it tells of, and deleted once delivered.

mod backlog;
mod notice;
pub mod webhooks;

use std::time::Duration;

use paystile_ledger::Moment;
use serde::Serialize;
use utoipa::ToSchema;

use crate::store::outbox;
use crate::{DeliveryId, Engine, Problem};
pub use backlog::ReceiverHealth;
pub use notice::Notice;

paystile_ledger::named_enum! {
    #[derive(ToSchema)]
    DeliveryStatus {
        /// No try has ended yet.
        Pending = "pending",
        /// It will be tried again.
        Failing = "failing",
        /// It waits for the operator.
        Failed = "failed",
    }
}

/// One message on its way to one destination.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Delivery {
    #[schema(value_type = String)]
    pub id: DeliveryId,
    pub destination: String,
    /// Sent as `webhook-id`.
    pub message_id: String,
    #[serde(rename = "type")]
    pub topic: String,
    /// What is sent, byte for byte.
    pub body: String,
    /// `pending`, `failing` (it will be tried again) or `failed` (it will not).
    pub status: DeliveryStatus,
    pub failures: u32,
    pub last_error: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Moment,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub next_attempt_at: Option<Moment>,
    #[serde(skip)]
    pub(crate) leased_until: Moment,
}

impl Engine {
    /// Takes a destination's due deliveries. Each can be taken again after `lease`, unless it is reported on.
    pub async fn due_deliveries(
        &self,
        destination: &str,
        most: usize,
        lease: Duration,
    ) -> Result<Vec<Delivery>, Problem> {
        let destination = destination.to_owned();
        self.run(|core| async move {
            if !outbox::any_due(&mut core.store.peek().await?, &destination, core.now()).await? {
                return Ok(Vec::new());
            }
            let mut connection = core.store.write(|| ()).await?;
            let now = core.now();
            let mut due = outbox::take_due(&mut connection, &destination, now, now.plus(lease), most).await?;
            due.sort_unstable_by_key(|delivery| delivery.id);
            Ok(due)
        })
        .await
    }

    pub async fn delivered(&self, id: DeliveryId) -> Result<(), Problem> {
        self.run(|core| async move { Ok(outbox::delete(&mut core.store.write(|| ()).await?, id).await?) })
            .await
    }

    /// Gives up where there is no `retry_after`. Does nothing if the lease has passed to someone else.
    pub async fn delivery_failed(
        &self,
        delivery: Delivery,
        error: String,
        retry_after: Option<Duration>,
    ) -> Result<(), Problem> {
        self.run(|core| async move {
            let mut connection = core.store.write(|| ()).await?;
            let due_at = retry_after.map(|wait| core.now().plus(wait));
            Ok(outbox::record_failure(&mut connection, &delivery, &error, due_at).await?)
        })
        .await
    }
}
