//! The size, nesting and pace of a request's body.

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use reqwest::{Body, RequestBuilder};
use tokio_util::sync::CancellationToken;

use super::*;
use crate::payments::{SECRET, STRIPE, signature};

const MIB: usize = 1 << 20;

fn undeclared(bytes: Vec<u8>) -> Body {
    Body::wrap_stream(stream::iter([Ok::<_, std::io::Error>(Bytes::from(bytes))]))
}

#[tokio::test]
async fn each_kind_of_body_has_its_size() {
    let config = format!("server.max_request_body = '2MiB'\n{STRIPE}");
    let (gateway, _upstream, customer) = setup(Store::Sqlite, &config).await;
    let (callers, operators) = (gateway.listen, gateway.admin_listen);
    for (number, client) in both_versions().into_iter().enumerate() {
        // A body of spaces is read, and then refused for what it says, unless it goes to the upstream.
        for (address, path, largest, status) in [
            (callers, "/plain", 2 * MIB, 200),
            (callers, "/keyed", MIB, 200),
            (callers, "/_paystile/stripe", MIB, 400),
            (callers, "/_paystile/sign-in", 64 << 10, 401),
            (operators, "/v1/customers", MIB, 400),
            (operators, "/console/sign-in", 64 << 10, 401),
        ] {
            let post = |body: Body| {
                let key = if address == callers { &customer.key } else { ADMIN_TOKEN };
                let request = client.post(format!("http://{address}{path}")).bearer_auth(key).body(body);
                if path == "/keyed" { request.header("idempotency-key", number) } else { request }.fetch()
            };
            for body in [vec![b' '; largest + 1].into(), undeclared(vec![b' '; largest + 1])] {
                let answer = post(body).await;
                assert!(
                    answer.status == 413 && answer.text().contains(&largest.to_string()),
                    "{path}: {answer:?}"
                );
            }
            assert_eq!(post(vec![b' '; largest].into()).await.status, status, "{path}");
        }
    }
    assert_eq!(gateway.balance(&customer).await, 60);
}

#[tokio::test]
async fn an_import_may_have_64_mib_and_more_is_refused_before_it_is_sent() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, "").await;
    let mut operator = RawClient::connect(gateway.admin_listen, "").await;
    let headers =
        [format!("Authorization: Bearer {ADMIN_TOKEN}"), format!("Content-Length: {}", 64 * MIB + 1)];
    operator
        .call("POST /v1/customers/import", &[&headers[0], &headers[1]])
        .await
        .assert_problem(413, "too_large");

    let mut body = br#"{"customers": [{"name": "A"}]}"#.to_vec();
    body.resize(64 * MIB, b' ');
    let answer = gateway.admin(Method::POST, "/v1/customers/import").body(body).fetch().await;
    assert_eq!(answer.json(200)["customers"], 1);
}

#[tokio::test]
async fn json_may_be_nested_127_levels_deep() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, STRIPE).await;
    let nested =
        |levels: usize| format!(r#"{{"name":{}{}}}"#, "[".repeat(levels - 1), "]".repeat(levels - 1));
    let to_stripe = |event: String| {
        let request = gateway.anonymous(Method::POST, "/_paystile/stripe");
        request.header("stripe-signature", signature(SECRET, 0, &event)).body(event).fetch()
    };
    assert_eq!(to_stripe(nested(127)).await.json(200)["result"], "ignored");
    for levels in [128, 400_000] {
        let problem = to_stripe(nested(levels)).await.assert_problem(400, "invalid_request");
        assert!(text(&problem["detail"]).contains("127 levels"), "{problem}");
        let request = gateway.admin(Method::POST, "/v1/customers").body(nested(levels));
        request.fetch().await.assert_invalid("name");
    }
}

#[tokio::test]
async fn a_metered_response_may_be_nested_to_any_depth() {
    let config = r#"routes = [
        { path = "/", price = 0, metered = { max = 50, units = [{ json = "/used", credits = 1, per = 1 }] } },
    ]"#;
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    let body = format!(r#"{{"deep":{}{},"used":7}}"#, "[".repeat(100_000), "]".repeat(100_000));
    upstream.always(Reply::whole(200, &["Content-Type: application/json"], body));
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 7, 93));
}

/// A POST that sends a byte every 50 ms, until `end` is cancelled.
fn trickle(
    client: &Client,
    gateway: &Gateway,
    customer: &Customer,
    end: CancellationToken,
) -> RequestBuilder {
    let bytes = stream::repeat(()).then(async |()| {
        sleep(millis(50)).await;
        Ok::<_, std::io::Error>("x")
    });
    let body = Body::wrap_stream(bytes.take_until(end.cancelled_owned()));
    client.post(format!("http://{}/", gateway.listen)).bearer_auth(&customer.key).body(body)
}

#[tokio::test]
async fn a_trickled_upload_runs_out_of_time_and_frees_its_slot() {
    let config = "upstreams.api = { timeout.upload = '500ms', bulkhead.max_concurrent_calls = 1 }";
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    for client in both_versions() {
        let answer = trickle(&client, &gateway, &customer, CancellationToken::new()).fetch().await;
        answer.assert_problem(400, "invalid_request");
        assert!(answer.number("x-duration-ms") >= 500);
        assert_eq!(answer.receipt(), (400, 0, 100));
    }
    assert_eq!((gateway.get(&customer, "/").await.status, upstream.hits()), (200, 1));
}

#[tokio::test]
async fn a_trickled_upload_does_not_keep_a_breaker_half_open() {
    let config = r#"
        upstreams.api.timeout.read = "3s"
        [upstreams.api.circuit_breaker]
        minimum_number_of_calls = 1
        wait_duration_in_open_state = "100ms"
        permitted_number_of_calls_in_half_open_state = 1
        automatic_transition_from_open_to_half_open_enabled = true"#;
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    upstream.once(Reply::status(500));
    assert_eq!(gateway.get(&customer, "/").await.status, 500);
    gateway.wait_for_breaker("half_open").await;

    let end = CancellationToken::new();
    let slow = tokio::spawn(trickle(&gateway.client, &gateway, &customer, end.clone()).fetch());
    eventually("the upload to begin", async || upstream.counts().begun == 2).await;
    eventually("another probe to pass", async || gateway.get(&customer, "/").await.status == 200).await;
    assert_eq!(gateway.breaker_state().await, "closed");
    end.cancel();
    assert_eq!(slow.await.unwrap().receipt(), (200, 10, 80));
}
