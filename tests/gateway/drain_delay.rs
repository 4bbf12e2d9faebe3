//! `server.drain_delay`

use rustix::process::Signal;

use crate::support::*;

const LONG: &str = "server.drain_delay = '1h'";

#[tokio::test]
async fn after_sigterm_the_node_is_not_ready_and_still_takes_connections() {
    let (mut gateway, _upstream, customer) = setup(Store::Sqlite, LONG).await;
    let mut earlier = gateway.raw(&customer).await;
    assert_eq!(earlier.call("GET /", &[]).await.header("connection"), None);
    gateway.terminate();
    eventually("/readyz to fail", async || gateway.admin_get("/readyz").await.status == 503).await;
    for (mut caller, left) in [(earlier, 80), (gateway.raw(&customer).await, 70)] {
        let answer = caller.call("GET /", &[]).await;
        assert_eq!((answer.receipt(), answer.header("connection")), ((200, 10, left), Some("close")));
    }
    assert_eq!(gateway.admin_get("/healthz").await.status, 200);
    gateway.process.signal(Signal::INT);
    assert!(gateway.process.exit().await.success());
}

#[tokio::test]
async fn the_drain_follows_the_delay_and_sigint_skips_it() {
    for (config, signal) in [("server.drain_delay = '200ms'", Signal::TERM), (LONG, Signal::INT)] {
        let (mut gateway, _upstream, _) = setup(Store::Sqlite, config).await;
        gateway.process.signal(signal);
        assert!(gateway.process.exit().await.success());
    }
}
