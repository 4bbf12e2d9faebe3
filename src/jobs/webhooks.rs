//! Sends the outbox's events to webhooks. Each webhook has a sender of its own, so a dead one holds up no other.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use http::header::CONTENT_TYPE;
use paystile_engine::{Authorities, Delivery, DeliveryStatus, Message, ReceiverHealth};
use reqwest::Client;
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;

use super::schedule::{LEASE, next_wait};
use crate::app::App;
use crate::config::Webhook;
use crate::http_client;
use crate::notices::MOST_WAITING_NOTICES;

const AT_ONCE: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(15);

const TRIM_EVERY: Duration = Duration::from_secs(5);
/// Leaves SQLite's one writer to calls for most of the time.
const BETWEEN_TRIMS: Duration = Duration::from_millis(50);
const COUNT_EVERY: Duration = Duration::from_secs(5);

pub struct Sender {
    app: Arc<App>,
    webhook: Webhook,
    client: Client,
    health: watch::Sender<ReceiverHealth>,
}

impl Sender {
    pub fn new(app: &Arc<App>, webhook: &Webhook) -> anyhow::Result<Arc<Self>> {
        let client = http_client::builder(&webhook.url, &Authorities::default());
        let client = client.with_context(|| webhook.destination.clone())?.timeout(TIMEOUT).build()?;
        for result in ["delivered", "failed"] {
            app.metrics.webhook_attempts.with_label_values(&[webhook.destination.as_str(), result]).inc_by(0);
        }
        Ok(Arc::new(Self {
            app: Arc::clone(app),
            webhook: webhook.clone(),
            client,
            health: watch::Sender::default(),
        }))
    }

    pub async fn run(self: Arc<Self>) {
        let take = |room| self.app.engine.outbox().take_due(&self.webhook.destination, room, LEASE);
        let sending = super::work_through(AT_ONCE, take, |delivery| Arc::clone(&self).deliver(delivery));
        tokio::join!(sending, self.bound_backlog());
    }

    /// Trims a failing receiver's backlog. It checks only after a delivery attempt, so that old failures do not
    /// cause new events to be dropped.
    async fn bound_backlog(&self) {
        let mut tries = self.health.subscribe();
        while tries.changed().await.is_ok() {
            let health = || *self.health.borrow();
            while health().is_failing()
                && let Ok(1..) =
                    self.app.engine.outbox().trim_backlog(&self.webhook.destination, health()).await
            {
                sleep(BETWEEN_TRIMS).await;
            }
            sleep(TRIM_EVERY).await;
        }
    }

    async fn deliver(self: Arc<Self>, delivery: Delivery) {
        let sent = self.send(&delivery).await;
        self.health.send_modify(if sent.is_ok() {
            ReceiverHealth::note_delivery
        } else {
            ReceiverHealth::note_failure
        });
        let (engine, destination) = (&self.app.engine, self.webhook.destination.as_str());
        let result = if sent.is_ok() { "delivered" } else { "failed" };
        self.app.metrics.webhook_attempts.with_label_values(&[destination, result]).inc();
        // If this cannot be stored, the delivery comes due again when its lease ends.
        drop(match sent {
            Ok(()) => engine.outbox().delivered(delivery.id).await,
            Err(error) => {
                let wait = next_wait(&delivery);
                tracing::warn!(destination, delivery = %delivery.id, error, will_retry = wait.is_some(), "a webhook failed");
                engine.outbox().delivery_failed(delivery, error, wait).await
            }
        });
    }

    async fn send(&self, Delivery { message_id, body, .. }: &Delivery) -> Result<(), String> {
        let seconds = self.app.engine.wall_time().timestamp().as_second();
        let request = self
            .client
            .post(self.webhook.url.clone())
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", message_id)
            .header("webhook-timestamp", seconds)
            .header("webhook-signature", self.webhook.key.sign(message_id, seconds, body));
        match request.body(body.clone()).send().await {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => Err(format!("answered {}", response.status().as_u16())),
            Err(error) if error.is_timeout() => Err(format!("no answer within {} s", TIMEOUT.as_secs())),
            Err(error) => Err(anyhow::Error::new(error.without_url()).root_cause().to_string()),
        }
    }
}

/// Keeps the gauge of undelivered events, so that a scrape never waits for the database.
pub async fn count_undelivered(app: Arc<App>) {
    loop {
        if let Ok(counts) = app.engine.outbox().count().await {
            for Webhook { destination, .. } in &app.snapshot.load().config.webhooks {
                for &status in DeliveryStatus::ALL {
                    let found = counts
                        .iter()
                        .find(|found| found.destination == *destination && found.status == status);
                    let gauge = app
                        .metrics
                        .webhooks_undelivered
                        .with_label_values(&[destination.as_str(), status.as_str()]);
                    gauge.set(found.map_or(0, |found| found.count.cast_signed()));
                }
            }
        }
        sleep(COUNT_EVERY).await;
    }
}

pub async fn store_notices(app: Arc<App>, mut waiting: mpsc::Receiver<Message>) {
    let mut notices = Vec::new();
    while waiting.recv_many(&mut notices, MOST_WAITING_NOTICES).await > 0 {
        while app.engine.outbox().announce(notices.clone()).await.is_err() {
            sleep(Duration::from_secs(1)).await;
        }
        notices.clear();
    }
}
