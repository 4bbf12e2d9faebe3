//! Which healthy server gets a call.

use super::*;
use crate::reload::hang_up;

#[tokio::test]
async fn idle_servers_take_turns_and_each_is_called_by_its_own_name() {
    let all = join_all((0..3).map(|_| Upstream::start())).await;
    let (gateway, customer) = start(&[&all[0].url, &all[1].url, &all[2].url], "").await;
    for _ in 0..9 {
        call(&gateway, &customer, 1).await;
        eventually("idle servers", async || servers(&gateway, "in_flight").await == [0; 3]).await;
    }
    for server in &all {
        assert_eq!(server.hits(), 3);
        assert_eq!(server.last_request().header("host"), server.url.strip_prefix("http://"));
    }
}

#[tokio::test]
async fn a_busy_server_is_passed_over_even_after_a_reload() {
    let (busy, idle, gate) = (Upstream::start().await, Upstream::start().await, Gate::default());
    let (mut gateway, customer) = start(&[&busy.url, &idle.url], "").await;
    busy.always(Reply::events().event("one").wait(&gate).end());
    let streams = [gateway.stream(&customer, "/").await, gateway.stream(&customer, "/").await];
    for _ in 0..2 {
        for _ in 0..4 {
            eventually("one call in flight", async || servers(&gateway, "in_flight").await == [1, 0]).await;
            call(&gateway, &customer, 1).await;
        }
        hang_up(&mut gateway.process, "reloaded").await;
    }
    assert_eq!((busy.hits(), idle.hits()), (1, 9));
    gate.open();
    assert!(join_all(streams.map(Stream::finish)).await.iter().all(Result::is_ok));
    eventually("no call in flight", async || servers(&gateway, "in_flight").await == [0, 0]).await;
}

#[tokio::test]
async fn the_status_has_no_secret() {
    let (first, second) = (Upstream::start().await, Upstream::start().await);
    let urls = [&first, &second].map(|server| format!("{}/bot-hunter2", server.url));
    let (gateway, customer) =
        start(&[&urls[0], &urls[1]], "upstreams.api.headers.Authorization = 'Bearer hunter2'").await;
    let expected =
        [&first, &second].map(|server| json!({"url": server.url, "healthy": true, "in_flight": 0}));
    assert_eq!(gateway.upstream_status().await["servers"], json!(expected));
    call(&gateway, &customer, 2).await;
    assert_eq!([first.last_request().target, second.last_request().target], ["/bot-hunter2/"; 2]);
    for path in ["/v1/upstreams", "/metrics"] {
        assert!(!gateway.admin_get(path).await.text().contains("hunter2"), "{path}");
    }
}

#[tokio::test]
async fn an_address_that_moves_is_followed_under_steady_calls() {
    for (age, is_followed) in [("1h", false), ("300ms", true)] {
        let (old, new, address) = (Upstream::start().await, Upstream::start().await, Switch::silent().await);
        address.lead_to(old.port());
        let config = format!("server.workers = 1\nupstreams.api.max_connection_age = '{age}'");
        let (gateway, customer) = start(&[&format!("http://127.0.0.1:{}", address.port)], &config).await;
        call(&gateway, &customer, 1).await;
        address.lead_to(new.port());
        if is_followed {
            eventually("a call at the new address", async || {
                gateway.get(&customer, "/").await.json(200);
                new.hits() > 0
            })
            .await;
            old.wait_until_disconnected().await;
        } else {
            gateway.get(&customer, "/").await.json(200);
            assert_eq!(new.hits(), 0);
        }
    }
}
