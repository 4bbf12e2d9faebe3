//! Many keys that belong to nobody.

use super::*;

on_each_store!(unknown_keys_leave_nothing_behind_and_keep_no_customer_out);

async fn unknown_keys_leave_nothing_behind_and_keep_no_customer_out(store: Store) {
    let (gateway, upstream, customer) = setup(store, "").await;
    let (client, url) = (http2_client(), format!("http://{}/", gateway.listen));
    let guess = |key: String| client.get(&url).bearer_auth(key).fetch();
    guess("first".to_owned()).await.assert_problem(401, "invalid_key");
    let log = gateway.process.stderr();
    for round in 1..=10 {
        let guesses = join_all((0..100).map(|number| guess(format!("guess-{round}-{number}"))));
        let (guesses, call) = tokio::join!(guesses, gateway.get(&customer, "/"));
        guesses.iter().for_each(|answer| drop(answer.assert_problem(401, "invalid_key")));
        assert_eq!(call.receipt(), (200, 10, 100 - 10 * round));
    }
    assert_eq!((upstream.hits(), gateway.list("/v1/usage").await.len()), (10, 10));
    assert_eq!(gateway.metric("paystile_errors_total", &[("code", "invalid_key")]).await, 1001);
    assert!(!gateway.admin_get("/metrics").await.text().contains("guess"));
    assert!(gateway.process.stderr().lines().count() < log.lines().count() + 100, "guesses fill the log");
}
