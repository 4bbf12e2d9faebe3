//! How much one fault may write to the log.

use super::*;

const CALLS: u64 = 300;

fn lines_with(gateway: &Gateway, field: &str, words: &str) -> Vec<Value> {
    let log = gateway.process.stderr();
    let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.filter(|line| line[field].as_str().is_some_and(|text| text.contains(words))).collect()
}

/// How many lines about the upstream were written, and how many were left out.
fn unreachable_lines(gateway: &Gateway) -> (u64, u64) {
    let count = |line: &Value| line["left_out"].as_u64().unwrap();
    let written = lines_with(gateway, "message", "could not be reached").len();
    (written as u64, lines_with(gateway, "like", "could not be reached").iter().map(count).sum())
}

on_each_store!(repeated_lines_are_limited_and_counted);

async fn repeated_lines_are_limited_and_counted(store: Store) {
    let upstream = Upstream::start().await;
    // Calls with a key might be refused earlier, for lack of a connection to the database.
    let builder = Gateway::builder(&upstream.url).config("routes = [{ path = '/', public = true }]");
    let (mut gateway, gate) = (builder.store(store).open_files(96).start().await, Gate::default());
    upstream.always(Reply::ok().behind(&gate));

    // The calls that reach the upstream stay there, and leave the others no file descriptor.
    let (client, url) = (http2_client(), format!("http://{}/", gateway.listen));
    let call = || client.get(&url).fetch();
    let first: Vec<_> = (0..100).map(|_| tokio::spawn(call())).collect();
    eventually("a refusal", async || first.iter().any(|call| call.is_finished())).await;
    for _ in 0..CALLS {
        call().await.assert_problem(503, "too_many_connections");
    }
    let (written, _) = unreachable_lines(&gateway);
    assert!((20..CALLS / 2).contains(&written), "{written} lines");
    eventually("a count of the rest", async || unreachable_lines(&gateway).1 > 0).await;

    for _ in 0..CALLS {
        call().await.assert_problem(503, "too_many_connections");
    }
    gate.open();
    let answers = join_all(first).await.into_iter().map(Result::unwrap);
    let refused = answers.filter(|answer| answer.status == 503).count() as u64;
    assert!(gateway.stop().await.success());
    let (written, left_out) = unreachable_lines(&gateway);
    assert_eq!(written + left_out, 2 * CALLS + refused);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_line_with_a_usage_row_is_never_left_out() {
    let (gateway, upstream, customer) = setup(Store::Postgres, "").await;
    gateway.grant(&customer, 1000).await;
    let gate = Gate::default();
    upstream.always(Reply::ok().behind(&gate));
    let calls: Vec<_> = (0..60).map(|_| tokio::spawn(gateway.get(&customer, "/unstored"))).collect();
    upstream.wait_for_hits(60).await;
    let _lock = gateway.database.lock("usage").await;
    gate.open();
    for call in calls {
        call.await.unwrap().assert_problem(503, "store_unavailable");
    }
    assert_eq!(lines_with(&gateway, "row", "/unstored").len(), 60);
}
