//! A plan's `rate_limit` and `max_in_flight`.

use crate::support::*;

/// No call is earned back while a test runs.
const THREE_AN_HOUR: &str = r#"plans.default.rate_limit = { requests = 3, per = "1h" }"#;

#[tokio::test]
async fn a_burst_counts_down_and_the_next_call_is_refused() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, THREE_AN_HOUR).await;
    upstream.always(Reply::whole(200, &["X-RateLimit-Limit: 5000", "X-RateLimit-Remaining: 4999"], "{}"));
    for used in 1..=3 {
        let answer = gateway.get(&customer, "/").await;
        assert_eq!(answer.receipt(), (200, 10, 100 - 10 * used));
        assert_eq!(
            (answer.number("x-ratelimit-limit"), answer.number("x-ratelimit-remaining")),
            (3, 3 - used)
        );
        assert!(
            (1200 * used - 300..=1200 * used).contains(&answer.number("x-ratelimit-reset")),
            "{answer:?}"
        );
    }
    for _ in 0..2 {
        let answer = gateway.get(&customer, "/").await;
        gateway.assert_turned_away(&answer, 429, "rate_limited").await;
        assert_eq!((answer.number("x-ratelimit-limit"), answer.number("x-ratelimit-remaining")), (3, 0));
        assert!((900..=1200).contains(&answer.number("retry-after")), "{answer:?}");
    }
    assert_eq!((upstream.hits(), gateway.balance(&customer).await), (3, 70));
    assert_eq!(gateway.metric("paystile_errors_total", &[("code", "rate_limited")]).await, 2);
}

#[tokio::test]
async fn the_limit_is_the_customers_across_keys_and_workers() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, THREE_AN_HOUR).await;
    let keys = [gateway.new_key(&customer.id).await, customer];
    let answers = join_all(keys.iter().cycle().take(30).map(|key| gateway.get(key, "/"))).await;
    let count = |status| answers.iter().filter(|answer| answer.status == status).count();
    assert_eq!((count(200), count(429), upstream.hits()), (3, 27, 3));
    assert_eq!(gateway.get(&gateway.customer(100).await, "/").await.status, 200);
    assert_eq!(gateway.get(&keys[0], "/_paystile/v1/account").await.json(200)["balance"], 70);
}

#[tokio::test]
async fn a_caller_who_obeys_retry_after_is_served() {
    let config = r#"plans.default.rate_limit = { requests = 1, per = "1500ms" }"#;
    let (gateway, _upstream, _) = setup(Store::Sqlite, config).await;
    let customer = gateway.customer(100_000).await;
    let refused = async || Some(gateway.get(&customer, "/").await).filter(|answer| answer.status == 429);
    sleep(Duration::from_secs(wait_for("a refusal", refused).await.number("retry-after"))).await;
    assert_eq!(gateway.get(&customer, "/").await.status, 200);
}

#[tokio::test]
async fn a_refusal_names_the_limit() {
    for (requests, limit) in [(1, "1 call"), (2, "2 calls")] {
        let config = format!("plans.default.rate_limit = {{ requests = {requests}, per = '1h' }}");
        let (gateway, _upstream, customer) = setup(Store::Sqlite, &config).await;
        join_all((0..requests).map(|_| gateway.get(&customer, "/"))).await;
        let refusal = gateway.get(&customer, "/").await;
        assert!(refusal.text().contains(&format!("Your plan allows {limit} in ")), "{refusal:?}");
    }
}

#[tokio::test]
async fn the_limit_comes_before_the_balance() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, THREE_AN_HOUR).await;
    let customer = gateway.customer(0).await;
    for remaining in [2, 1, 0] {
        let answer = gateway.get(&customer, "/").await;
        answer.assert_problem(402, "insufficient_credits");
        assert_eq!(answer.number("x-ratelimit-remaining"), remaining);
    }
    gateway.get(&customer, "/").await.assert_problem(429, "rate_limited");
}

#[tokio::test]
async fn a_change_of_plan_applies_to_the_next_call() {
    let config =
        format!("{THREE_AN_HOUR}\nplans.pro.rate_limit = {{ requests = 100, per = '1s' }}\nplans.max = {{}}");
    let (gateway, _upstream, customer) = setup(Store::Sqlite, &config).await;
    join_all((0..3).map(|_| gateway.get(&customer, "/"))).await;
    gateway.get(&customer, "/").await.assert_problem(429, "rate_limited");
    for (plan, limit) in [("pro", Some("100")), ("max", None)] {
        gateway.admin_patch(&customer.path(""), json!({"plan": plan})).await.json(200);
        let answer = gateway.get(&customer, "/").await;
        assert_eq!((answer.status, answer.header("x-ratelimit-limit")), (200, limit));
    }
}

#[tokio::test]
async fn a_page_can_read_the_limit() {
    let config = format!("{THREE_AN_HOUR}\nserver.cors_origins = ['https://app.example.com']");
    let (gateway, _upstream, customer) = setup(Store::Sqlite, &config).await;
    let request = gateway.request(&customer, Method::GET, "/").header("origin", "https://app.example.com");
    let exposed = request.fetch().await.header_list("access-control-expose-headers");
    for name in ["x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset", "retry-after"] {
        assert!(exposed.contains(&name.to_owned()), "no {name} in {exposed:?}");
    }
}

#[tokio::test]
async fn max_in_flight_counts_one_customers_calls_until_their_bodies_end() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "plans.default.max_in_flight = 2").await;
    let gate = Gate::default();
    upstream.once(Reply::events().event("one").wait(&gate).end());
    let stream = gateway.stream(&customer, "/").await;
    upstream.once(Reply::silence());
    let _unanswered = tokio::spawn(gateway.get(&gateway.new_key(&customer.id).await, "/"));
    upstream.wait_for_hits(2).await;

    gateway.assert_turned_away(&gateway.get(&customer, "/").await, 429, "rate_limited").await;
    assert_eq!(gateway.get(&gateway.customer(100).await, "/").await.status, 200);
    gate.open();
    stream.finish().await.unwrap();
    for remaining in [80, 70, 60] {
        assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, remaining));
    }
}

#[tokio::test]
async fn a_refused_call_takes_no_place_in_flight() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, "plans.default.max_in_flight = 1").await;
    let customer = gateway.customer(0).await;
    gateway.get(&customer, "/").await.assert_problem(402, "insufficient_credits");
    gateway.grant(&customer, 10).await;
    gateway.switch_breaker("forced_open").await.json(200);
    gateway.get(&customer, "/").await.assert_problem(503, "circuit_open");
    gateway.switch_breaker("closed").await.json(200);
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 0));
}
