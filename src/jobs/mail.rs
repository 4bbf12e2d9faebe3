//! Sends the outbox's letters. It holds no connection to the database while it waits for the mail server.

use std::sync::Arc;

use paystile_engine::{Delivery, MAIL, Problem};

use super::schedule::{LEASE, next_wait};
use crate::app::App;
use crate::mail::{SendError, compose};

const AT_ONCE: usize = 4;

pub async fn run(app: Arc<App>) {
    for result in ["sent", "failed"] {
        app.metrics.mail_attempts.with_label_values(&[result]).inc_by(0);
    }
    let take = |room| app.engine.outbox().take_due(MAIL, room, LEASE);
    super::work_through(AT_ONCE, take, |delivery| {
        let app = Arc::clone(&app);
        // If the database fails, the letter comes due again when its lease ends.
        async move { drop(deliver(&app, delivery).await) }
    })
    .await;
}

async fn deliver(app: &App, delivery: Delivery) -> Result<(), Problem> {
    let (snapshot, outbox) = (app.snapshot.load_full(), app.engine.outbox());
    let Some((mail, mailer)) = snapshot.config.mail.as_ref().zip(snapshot.mailer.as_ref()) else {
        return Ok(());
    };
    let Some(draft) = app.engine.mail().draft(&delivery).await? else {
        return outbox.delivered(delivery.id).await;
    };
    let text = compose(
        &snapshot.config,
        &snapshot.public_url,
        draft.language.unwrap_or(mail.language),
        draft.content,
    );
    let sent = mailer
        .send(&delivery.message_id, &draft.to, snapshot.config.brand.support_email.as_ref(), &text)
        .await;
    app.metrics.mail_attempts.with_label_values(&[if sent.is_ok() { "sent" } else { "failed" }]).inc();
    let Err(SendError { message, is_permanent }) = sent else { return outbox.delivered(delivery.id).await };
    let wait = next_wait(&delivery).filter(|_| !is_permanent);
    tracing::warn!(delivery = %delivery.id, error = message, will_retry = wait.is_some(), "a mail was not sent");
    outbox.delivery_failed(delivery, message, wait).await
}
