//! Finding rows in the usage log.

use crate::support::*;

on_each_store!(
    each_filter_finds_exactly_its_rows,
    paging_is_steady_while_rows_arrive,
    only_chosen_query_parameters_are_kept
);

const ROUTES: &str = r#"routes = [
    { name = "read", method = "GET", path = "/read", price = 10, log_query = ["tenantId"] },
    { name = "write", path = "/write", price = 10 },
]"#;

async fn each_filter_finds_exactly_its_rows(store: Store) {
    let (gateway, upstream, ann) = setup(store, ROUTES).await;
    let (anns_other_key, bob) = (gateway.new_key(&ann.id).await, gateway.customer(10).await);
    let slow = Reply::default().pause(millis(300)).bytes("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
    let mut rows = Vec::new();
    for (customer, method, path, reply) in [
        (&ann, Method::GET, "/read", Reply::ok()),
        (&ann, Method::POST, "/write", Reply::status(500)),
        (&anns_other_key, Method::GET, "/read", Reply::status(404)),
        (&bob, Method::PUT, "/write", Reply::status(503)),
        (&bob, Method::GET, "/read", slow),
        (&bob, Method::GET, "/read", Reply::ok()),
        (&ann, Method::POST, "/write", Reply::status(429)),
        (&ann, Method::POST, "/write", Reply::status(201)),
    ] {
        upstream.always(reply);
        rows.push(gateway.row(&gateway.request(customer, method, path).fetch().await).await);
        // Gives each row a time of its own.
        sleep(millis(3)).await;
    }
    let time = |index: usize| text(&rows[index]["time"]);
    let in_seoul = time(6).parse::<jiff::Timestamp>().unwrap().display_with_offset(jiff::tz::offset(9));
    let duration = |index: usize| rows[index]["duration_ms"].as_u64().unwrap();
    let lasting = |least: u64| (0..8).rev().filter(|&index| duration(index) >= least).collect::<Vec<_>>();
    let stranger = "01900000-0000-7000-8000-000000000000";

    for (query, expected) in [
        (String::new(), vec![7, 6, 5, 4, 3, 2, 1, 0]),
        (format!("customer={}", bob.id), vec![5, 4, 3]),
        (format!("key={}", anns_other_key.key_id), vec![2]),
        ("route=write".into(), vec![7, 6, 3, 1]),
        ("method=POST".into(), vec![7, 6, 1]),
        ("status=200".into(), vec![4, 0]),
        ("status=404".into(), vec![2]),
        ("status=2xx".into(), vec![7, 4, 0]),
        ("status=4xx".into(), vec![6, 5, 2]),
        ("status=5xx".into(), vec![3, 1]),
        ("outcome=served".into(), vec![7, 4, 2, 0]),
        ("outcome=refused".into(), vec![5]),
        ("outcome=not_charged".into(), vec![6]),
        ("outcome=upstream_error".into(), vec![3, 1]),
        (format!("from={}", time(5)), vec![7, 6, 5]),
        (format!("from={}", in_seoul.to_string().replace('+', "%2B")), vec![7, 6]),
        (format!("to={}", time(2)), vec![1, 0]),
        (format!("from={}&to={}", time(2), time(4)), vec![3, 2]),
        (format!("from={}&to={}", time(4), time(2)), vec![]),
        ("from=1900-01-01T00:00:00Z&to=9000-01-01T00:00:00Z".into(), vec![7, 6, 5, 4, 3, 2, 1, 0]),
        (format!("min_duration_ms={}", duration(4)), lasting(duration(4))),
        (format!("min_duration_ms={}", duration(4) + 1), lasting(duration(4) + 1)),
        (format!("customer={}&route=write&status=5xx", ann.id), vec![1]),
        (format!("customer={}&key={}", bob.id, ann.key_id), vec![]),
        (format!("customer={stranger}"), vec![]),
        ("customer=nobody".into(), vec![]),
        ("key=nothing".into(), vec![]),
        ("route=nowhere".into(), vec![]),
        ("idempotency_key=unused".into(), vec![]),
    ] {
        let expected: Vec<_> = expected.into_iter().map(|index| rows[index].clone()).collect();
        assert_eq!(gateway.pages(&format!("/v1/usage?{query}"), 2).await.concat(), expected, "{query}");
    }

    let id = text(&rows[0]["id"]);
    let near_miss = format!("{}{}", &id[..35], if id.ends_with('0') { 1 } else { 0 });
    gateway.admin_get(&format!("/v1/usage/{near_miss}")).await.assert_problem(404, "not_found");
}

async fn paging_is_steady_while_rows_arrive(store: Store) {
    let (gateway, _upstream, _) = setup(store, "").await;
    let customer = gateway.customer(10_000).await;
    let answers = join_all((0..100).map(|_| gateway.get(&customer, "/"))).await;
    let mut ids: Vec<_> = answers.iter().map(Answer::transaction_id).collect();
    ids.sort_unstable_by(|a, b| b.cmp(a));

    let first = gateway.admin_get("/v1/usage").await;
    assert_eq!(column(&first.items(), "id"), ids[..50]);
    gateway.get(&customer, "/").await.json(200);
    let cursor = text(&first.json(200)["next_cursor"]);
    let second = gateway.admin(Method::GET, "/v1/usage").query(&[("cursor", cursor)]).fetch().await;
    assert_eq!(column(&second.items(), "id"), ids[50..]);
    assert_eq!(second.json(200)["next_cursor"], Value::Null);
}

async fn only_chosen_query_parameters_are_kept(store: Store) {
    let (gateway, _upstream, customer) = setup(store, ROUTES).await;
    for (target, query) in [
        ("/read?token=s3cret&tenantId=t1&xtenantId=2", json!("tenantId=t1")),
        ("/read?token=s3cret", Value::Null),
        ("/write?tenantId=t1", Value::Null),
    ] {
        assert_fields(&gateway.row(&gateway.get(&customer, target).await).await, json!({"query": query}));
    }
    // PostgreSQL takes no NUL in text, and the row must be stored all the same.
    assert_eq!(gateway.get(&customer, "/read?tenantId=%00%ff").await.receipt(), (200, 10, 60));
}
