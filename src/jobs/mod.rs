//! Work that runs in the background, on the control runtime. What is left to do is kept in the database, so a
//! restart or another node takes it up.

mod health;
mod housekeeping;
mod indexer;
mod mail;
mod resolver;
mod schedule;
mod webhooks;

use std::sync::Arc;
use std::time::Duration;

use paystile_engine::{Message, Problem};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::app::App;

const POLL_EVERY: Duration = Duration::from_millis(200);

pub fn start(app: &Arc<App>, notices: mpsc::Receiver<Message>) -> anyhow::Result<()> {
    spawn(app, "resolver", resolver::run(Arc::clone(app)));
    spawn(app, "health checks", health::run(Arc::clone(app)));
    spawn(app, "indexer", indexer::run(Arc::clone(app)));
    spawn(app, "housekeeping", housekeeping::run(Arc::clone(app)));
    for webhook in &app.snapshot.load().config.webhooks {
        spawn(app, "webhook sender", webhooks::Sender::new(app, webhook)?.run());
    }
    if !app.snapshot.load().config.webhooks.is_empty() {
        spawn(app, "webhook count", webhooks::count_undelivered(Arc::clone(app)));
    }
    if app.snapshot.load().config.mail.is_some() {
        spawn(app, "mail sender", mail::run(Arc::clone(app)));
    }
    // This job keeps running during shutdown, since the remaining calls may still open a breaker.
    tokio::spawn(app.engine.supervise("breaker events", webhooks::store_notices(Arc::clone(app), notices)));
    Ok(())
}

fn spawn(app: &App, name: &'static str, job: impl Future<Output = ()> + Send + 'static) {
    tokio::spawn(app.draining.clone().run_until_cancelled_owned(app.engine.supervise(name, job)));
}

/// Works on up to `most` items of a queue at once. `take` fetches at most the given number of items.
async fn work_through<T, Taking, Working>(
    most: usize,
    take: impl Fn(usize) -> Taking,
    work: impl Fn(T) -> Working,
) where
    Taking: Future<Output = Result<Vec<T>, Problem>>,
    Working: Future<Output = ()> + Send + 'static,
{
    let mut running = JoinSet::new();
    loop {
        while running.try_join_next().is_some() {}
        let room = most - running.len();
        // The engine has logged a failure, and the next round tries again.
        let taken = take(room).await.unwrap_or_default();
        let more_may_wait = taken.len() == room;
        for item in taken {
            running.spawn(work(item));
        }
        if more_may_wait {
            running.join_next().await;
        } else {
            tokio::time::sleep(POLL_EVERY).await;
        }
    }
}
