//! Sends the outbox's events to webhooks. Each webhook has a sender of its own, so a dead one holds up no other.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use jiff::Timestamp;
use paystile_engine::{Authorities, Delivery, DeliveryStatus, Message, ReceiverHealth};
use reqwest::{Client, Response};
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;

use super::schedule::{LEASE, next_wait};
use crate::app::App;
use crate::config::Webhook;
use crate::http_client;
use crate::notices::MOST_WAITING_NOTICES;

const AT_ONCE: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(15);
/// The schedule's longest wait, so that a receiver's mistake cannot put a delivery off for good.
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(24);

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

struct Failure {
    error: String,
    /// How long the receiver asked to wait, or zero.
    retry_after: Duration,
}

impl Sender {
    pub fn new(app: &Arc<App>, webhook: &Webhook) -> anyhow::Result<Arc<Self>> {
        let client = http_client::builder(&webhook.url, &Authorities::default());
        let client = client.with_context(|| webhook.destination.clone())?.timeout(TIMEOUT).build()?;
        if let Some(warning) = webhook.warning() {
            tracing::warn!("{warning}");
        }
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
            Err(Failure { error, retry_after }) => {
                let wait = next_wait(&delivery).map(|wait| wait.max(retry_after));
                tracing::warn!(destination, delivery = %delivery.id, error, will_retry = wait.is_some(), "a webhook failed");
                engine.outbox().delivery_failed(delivery, error, wait).await
            }
        });
    }

    async fn send(&self, Delivery { message_id, body, .. }: &Delivery) -> Result<(), Failure> {
        let seconds = self.app.engine.wall_time().timestamp().as_second();
        let request = self
            .client
            .post(self.webhook.url.clone())
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", message_id)
            .header("webhook-timestamp", seconds)
            .header("webhook-signature", self.webhook.key.sign(message_id, seconds, body));
        let error = match request.body(body.clone()).send().await {
            Ok(response) if response.status().is_success() => return Ok(()),
            Ok(response) => return Err(self.refusal(&response)),
            Err(error) if error.is_timeout() => format!("no answer within {} s", TIMEOUT.as_secs()),
            Err(error) => anyhow::Error::new(error.without_url()).root_cause().to_string(),
        };
        Err(Failure { error, retry_after: Duration::ZERO })
    }

    fn refusal(&self, response: &Response) -> Failure {
        let header = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        let wait = header.and_then(|text| parse_retry_after(text, self.app.engine.wall_time().timestamp()));
        Failure {
            error: format!("answered {}", response.status().as_u16()),
            retry_after: wait.unwrap_or_default(),
        }
    }
}

/// Reads seconds or an HTTP date. `None` for anything else, and for a date in the past.
fn parse_retry_after(text: &str, now: Timestamp) -> Option<Duration> {
    let wait = if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        text.parse().map_or(Duration::MAX, Duration::from_secs)
    } else {
        now.duration_until(jiff::fmt::rfc2822::parse(text).ok()?.timestamp()).try_into().ok()?
    };
    Some(wait.min(LONGEST_RETRY_AFTER))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_at_most_a_day() {
        let now = "2030-01-31T09:00:00Z".parse().unwrap();
        for (text, seconds) in [
            ("0", Some(0)),
            ("120", Some(120)),
            ("86401", Some(86_400)),
            ("99999999999999999999999", Some(86_400)),
            ("Thu, 31 Jan 2030 09:10:00 GMT", Some(600)),
            ("Fri, 31 Jan 2031 09:00:00 GMT", Some(86_400)),
            ("Thu, 31 Jan 2030 08:59:59 GMT", None),
            ("", None),
            ("-5", None),
            ("1.5", None),
            ("soon", None),
        ] {
            assert_eq!(parse_retry_after(text, now), seconds.map(Duration::from_secs), "{text:?}");
        }
    }
}
