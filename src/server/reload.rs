//! Reloads the config on SIGHUP. The new config is applied completely or not at all.

use std::sync::Arc;

use tokio::signal::unix::Signal;

use crate::app::{self, App, ConfigSnapshot};
use crate::config::Config;
use crate::notices::NoticeSender;

pub type ReadConfig = Box<dyn Fn() -> anyhow::Result<Config> + Send + Sync>;

pub async fn on_each(mut hang_up: Signal, app: Arc<App>, read: ReadConfig, notice_sender: NoticeSender) {
    while hang_up.recv().await.is_some() {
        let reloaded = async { reload(&app, read()?, &notice_sender).await }.await;
        app.metrics.config_is_current.set(reloaded.is_ok().into());
        match reloaded {
            Ok(()) => tracing::info!("reloaded"),
            Err(error) => {
                tracing::error!(error = format!("{error:#}"), "the new config is refused; the old one stays")
            }
        }
    }
}

async fn reload(app: &App, mut config: Config, notice_sender: &NoticeSender) -> anyhow::Result<()> {
    // An empty file is a valid config, and is what a failed deployment often leaves.
    anyhow::ensure!(!config.routes.all().is_empty(), "it has no routes, so every call would get 404");
    let old = app.snapshot.load_full();
    let unapplied = keep_what_needs_a_restart(&mut config, &old.config);
    let snapshot = ConfigSnapshot::new(config, &app.metrics, notice_sender, Some(&old))?;
    app.engine.set_rules(app::rules(&snapshot.config)).await?;
    for upstream in &snapshot.upstreams {
        upstream.apply_limits()?;
    }
    app.snapshot.store(snapshot);
    if !unapplied.is_empty() {
        tracing::warn!(keys = unapplied.join(", "), "these changes take effect only after a restart");
    }
    Ok(())
}

/// Restores the running values of settings that need a restart, and returns the keys that had changed.
fn keep_what_needs_a_restart(new: &mut Config, old: &Config) -> Vec<&'static str> {
    let (server, running) = (&mut new.server, &old.server);
    if server.listen.port() == 0 {
        server.listen.set_port(running.listen.port());
    }
    // Its values may change, but the books decide at their start whether to write letters.
    let is_mail_switched = new.mail.is_some() != old.mail.is_some();
    if is_mail_switched {
        new.mail.clone_from(&old.mail);
        new.signup.take_if(|_| old.mail.is_none());
        server.public_url = server.public_url.take().or_else(|| running.public_url.clone());
    }
    let changed = [
        ("mail", is_mail_switched),
        ("server.listen", keep(&mut server.listen, &running.listen)),
        ("server.admin_listen", keep(&mut server.admin_listen, &running.admin_listen)),
        ("server.database", keep(&mut server.database, &running.database)),
        (
            "server.database_connections",
            keep(&mut server.database_connections, &running.database_connections),
        ),
        ("server.node_lease", keep(&mut server.node_lease, &running.node_lease)),
        ("server.workers", keep(&mut server.workers, &running.workers)),
        ("server.durability", keep(&mut server.durability, &running.durability)),
        ("server.redis", keep(&mut server.redis, &running.redis)),
        ("webhooks", keep(&mut new.webhooks, &old.webhooks)),
        ("telemetry", keep(&mut new.telemetry, &old.telemetry)),
        ("search_index", keep(&mut new.search_index, &old.search_index)),
    ];
    changed.into_iter().filter(|(_, changed)| *changed).map(|(key, _)| key).collect()
}

fn keep<T: Clone + PartialEq>(new: &mut T, running: &T) -> bool {
    std::mem::replace(new, running.clone()) != *running
}
