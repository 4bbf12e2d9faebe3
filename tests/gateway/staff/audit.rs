//! The audit log has one row for each change, and none for anything else.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::routes::Route;
use super::scene::{Made, Scene, Subject};
use super::*;
use crate::payments::{STRIPE, event, send, with};
use crate::payments_reversed::{live, reversal};

on_each_store!(
    every_write_leaves_one_row_and_a_repeat_none,
    no_write_happens_without_its_row,
    a_write_that_fails_or_changes_nothing_leaves_no_row,
    racing_repeats_leave_one_row,
    stripes_events_are_recorded_once,
    the_log_is_filtered_and_paged,
);

/// `the_table_has_every_route` shows that these are all that the program has.
fn writes() -> Vec<Route> {
    routes::all().into_iter().filter(Route::is_write).collect()
}

fn contains(whole: &Value, part: &Value) -> bool {
    match part.as_object() {
        Some(fields) => whole.is_object() && fields.iter().all(|(name, part)| contains(&whole[name], part)),
        None => whole == part,
    }
}

/// The keys, tokens and tickets in an answer. All start with `ps`, a letter and `_`.
fn secrets_in(answer: &Answer) -> Vec<String> {
    let words = answer.text().split(|letter: char| !letter.is_ascii_alphanumeric() && !"_-".contains(letter));
    let is_secret = |word: &&str| word.len() > 24 && word.starts_with("ps") && word[3..].starts_with('_');
    words.filter(is_secret).map(str::to_owned).collect()
}

async fn every_write_leaves_one_row_and_a_repeat_none(store: Store) {
    let scene = Scene::start(store).await;
    let gateway = &scene.gateway;
    let mut secrets = vec![ADMIN_TOKEN.to_owned(), "imported-secret".to_owned()];
    for route in &writes() {
        let (name, operator, made) =
            (route.name(), scene.operator(route.roles[0]), scene.make(route.subject).await);
        let (answer, rows) = recorded(gateway, scene.follow(route, operator, &made)).await;
        let [row] = &rows[..] else { panic!("{name} left {rows:?} and answered {answer:?}") };
        let expected = json!({
            "actor": {"kind": "operator", "id": operator.id, "name": operator.name},
            "action": route.action,
            "details": made.fill(route.details).parse::<Value>().unwrap(),
        });
        assert!(answer.status < 400 && contains(row, &expected), "{name} left {row}, not {expected}");
        assert_eq!(row["customer_id"], customer_of(route, &made, row), "{name}");

        let shown = secrets_in(&answer);
        let issues_one =
            ["operator.create", "sign_in_link.create", "key.create", "key.rotate"].contains(&route.action);
        assert_eq!(!shown.is_empty(), issues_one, "{name}: {shown:?}");
        secrets.extend(shown);

        let (_, rows) = recorded(gateway, scene.follow(route, operator, &made)).await;
        assert_eq!(rows.len(), usize::from(route.repeats), "{name} again: {rows:?}");
    }

    for operator in &scene.staff {
        secrets.push(operator.token.clone());
        secrets.extend(operator.cookie.split_once('=').map(|(_, secret)| secret.to_owned()));
    }
    let log = gateway.database.dump().await["audit"].concat();
    for secret in secrets {
        assert!(!log.contains(&secret) && !log.contains(&hex::encode(Sha256::digest(&secret))), "{secret}");
    }
}

fn customer_of(route: &Route, made: &Made, row: &Value) -> Value {
    match route.action {
        "customer.create" => row["details"]["id"].clone(),
        "payment.dismiss" | "delivery.resend" => Value::Null,
        _ => json!(made.customer),
    }
}

/// All that a write can change, without what the background jobs change meanwhile.
async fn state(gateway: &Gateway) -> BTreeMap<String, Vec<String>> {
    // On SQLite a read moves the journal to the tables.
    gateway.admin_get("/v1/usage?limit=1").await.json(200);
    let mut tables = gateway.database.dump().await;
    for busy in ["outbox", "sign_ins", "counters", "meta", "nodes", "last_commits", "sqlite_sequence"] {
        tables.remove(busy);
    }
    let links = gateway.database.count("sign_ins WHERE user_id IS NULL").await;
    tables.insert("operators' links".to_owned(), vec![links.to_string()]);
    let breakers = gateway.list("/v1/upstreams").await;
    tables.insert("breakers".to_owned(), breakers.iter().map(|one| text(&one["breaker"]["state"])).collect());
    tables
}

async fn no_write_happens_without_its_row(store: Store) {
    let scene = Scene::start(store).await;
    let gateway = &scene.gateway;
    for route in &writes() {
        let made = scene.make(route.subject).await;
        let before = state(gateway).await;
        gateway.database.refuse("INSERT", "audit").await;
        let answer = scene.follow(route, scene.operator("admin"), &made).await;
        gateway.database.allow("audit").await;
        assert_eq!(answer.status, 503, "{}: {answer:?}", route.name());
        for (table, rows) in state(gateway).await {
            assert_eq!(rows, before[&table], "{} changed {table}", route.name());
        }
        // The accounts in memory are as they were, too.
        let (answer, rows) = recorded(gateway, scene.follow(route, scene.operator("admin"), &made)).await;
        let details = made.fill(route.details).parse().unwrap();
        assert!(rows.len() == 1 && contains(&rows[0]["details"], &details), "{}: {answer:?}", route.name());
    }
    gateway.verify().await.success();
}

async fn a_write_that_fails_or_changes_nothing_leaves_no_row(store: Store) {
    let scene = Scene::start(store).await;
    let (gateway, admin) = (&scene.gateway, scene.operator("admin"));
    for route in writes().iter().filter(|route| route.name().contains('{')) {
        let mut made = scene.make(route.subject).await;
        // An id of the right form, which nothing has.
        let last = made.id.len().saturating_sub(4);
        made.id.replace_range(last.., "9999");
        let (answer, rows) = recorded(gateway, scene.follow(route, admin, &made)).await;
        // To the console, a delivery that is gone has arrived.
        let status = if route.action == "delivery.resend" && is_page(route.target()) { 303 } else { 404 };
        assert!(answer.status == status && rows.is_empty(), "{} left {rows:?}: {answer:?}", route.name());
    }

    gateway.customer_from(json!({"name": "Taken", "email": "taken@example.com"})).await;
    let all_calls = r#""filter": {"from": "2020-01-01", "to": "2999-01-01"}"#;
    use Subject::*;
    for (subject, request, body, status) in [
        (Nothing, "POST /v1/operators", r#"{"name": "desk for ADMIN", "role": "viewer"}"#, 409),
        (Nothing, "POST /v1/operators", r#"{"name": "Root", "role": "viewer"}"#, 409),
        (Nothing, "POST /v1/operators", r#"{"name": "Desk", "role": "owner"}"#, 400),
        (Nothing, "POST /v1/customers", r#"{"name": "A", "email": "taken@example.com"}"#, 409),
        (Nothing, "POST /console/customers/new", "name=A&email=taken%40example.com", 409),
        (Nothing, "POST /v1/customers/import", r#"{"customers": [{"name": "A"}, {"name": ""}]}"#, 400),
        (Nothing, "POST /v1/customers/import", r#"{"customers": [{"name": "A"}], "dry_run": true}"#, 200),
        (Customer, "PATCH /v1/customers/{id}", r#"{"email": "taken@example.com"}"#, 409),
        (Customer, "PATCH /v1/customers/{id}", r#"{"name": "Acme"}"#, 200),
        (Customer, "POST /v1/customers/{id}/grants", r#"{"credits": 9007199254740991}"#, 400),
        (Customer, "POST /v1/customers/{id}/charges", r#"{"credits": 0, "reference": "c"}"#, 400),
        (Customer, "POST /v1/customers/{id}/users", r#"{"email": "no address"}"#, 400),
        (Debtor, "POST /v1/customers/{id}/repayments", r#"{"credits": 21, "reference": "r"}"#, 409),
        (Debtor, "DELETE /v1/customers/{id}", "", 409),
        (Debtor, "POST /console/customers/{id}/erase", "", 409),
        (Key, "PATCH /v1/keys/{id}", r#"{"name": "Old"}"#, 200),
        (Call, "POST /v1/usage/{id}/refund", r#"{"credits": 11}"#, 400),
        (Call, "POST /v1/usage/{id}/resolve", r#"{"happened": true}"#, 409),
        (Call, "POST /v1/refunds", &format!(r#"{{{all_calls}, "reference": "b", "dry_run": true}}"#), 200),
        (
            UnmatchedPayment,
            "POST /v1/payments/{id}/assign",
            r#"{"customer_id": "cus_0000000000000001"}"#,
            400,
        ),
    ] {
        let (method, path) = request.split_once(' ').unwrap();
        let path = scene.make(subject).await.fill(path);
        let (answer, rows) =
            recorded(gateway, admin.send(gateway, method.parse().unwrap(), &path, body)).await;
        assert!(answer.status == status && rows.is_empty(), "{request} {body} left {rows:?}: {answer:?}");
    }
}

async fn racing_repeats_leave_one_row(store: Store) {
    let scene = Scene::start(store).await;
    for route in writes().iter().filter(|route| !route.repeats && !is_page(route.target())) {
        let made = scene.make(route.subject).await;
        let race = join_all((0..4).map(|_| scene.follow(route, scene.operator("admin"), &made)));
        let (answers, rows) = recorded(&scene.gateway, race).await;
        assert_eq!(column(&rows, "action"), [route.action], "{}: {answers:?}", route.name());
    }
}

async fn stripes_events_are_recorded_once(store: Store) {
    let packs = "stripe.packs = [
        { payment_link_id = 'plink_1', credits = 500 }, { payment_link_id = 'plink_pro', plan = 'pro' },
    ]\nplans.pro = {}";
    let upstream = Upstream::start().await;
    let gateway = Gateway::builder(&upstream.url).store(store).config(STRIPE).config(packs).start().await;
    let customer = gateway.customer(100).await;
    let subscribed = with(event("cs_2", &customer.id), "payment_link", json!("plink_pro"));
    let ended = live("customer.subscription.deleted", json!({"id": "sub_1", "status": "canceled"}));
    for (event, action, details) in [
        (
            event("cs_1", &customer.id),
            "payment.receive",
            json!({"new": {"credits": 500, "status": "granted"}}),
        ),
        (
            reversal("refund.created", "re", 1, 100, "succeeded"),
            "payment.reverse",
            json!({"old": {"balance": 600}, "new": {"balance": 500}}),
        ),
        (
            with(subscribed, "subscription", json!("sub_1")),
            "subscription.change",
            json!({"old": {"plan": "default"}, "new": {"plan": "pro"}}),
        ),
        (ended, "subscription.change", json!({"old": {"plan": "pro"}, "new": {"plan": "default"}})),
    ] {
        let (_, rows) = recorded(&gateway, join_all([send(&gateway, &event), send(&gateway, &event)])).await;
        let expected = json!({"actor": {"kind": "stripe"}, "action": action, "customer_id": customer.id, "details": details});
        assert!(rows.len() == 1 && contains(&rows[0], &expected), "{event} left {rows:?}");
    }
    let unpaid = with(event("cs_3", &customer.id), "payment_status", json!("unpaid"));
    assert_eq!(recorded(&gateway, send(&gateway, &unpaid)).await, ("ignored".to_owned(), vec![]));
    let (call, rows) = recorded(&gateway, gateway.get(&customer, "/")).await;
    assert_eq!((call.status, rows), (200, vec![]));
}

async fn the_log_is_filtered_and_paged(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    let (finance, other) = (Operator::create(&gateway, "finance").await, gateway.customer(0).await);
    for receiver in [&customer, &other] {
        finance
            .send(&gateway, Method::POST, &receiver.path("/grants"), json!({"credits": 1}))
            .await
            .json(201);
    }
    gateway.grant(&customer, 1).await;
    // The log keeps the name of an operator who is gone.
    assert_eq!(gateway.admin_delete(&format!("/v1/operators/{}", finance.id)).await.status, 204);

    let all = gateway.list("/v1/audit").await;
    let (made, key, grant) = ("customer.create", "key.create", "grant.create");
    assert_eq!(
        column(&all, "action"),
        ["operator.remove", grant, grant, grant, key, made, "operator.create", key, made]
    );
    assert_eq!(all[0]["actor"], json!({"kind": "operator", "id": "root", "name": "root"}));
    assert_eq!(gateway.pages("/v1/audit", 2).await.concat(), all);

    let found = async |query: &str| gateway.pages(&format!("/v1/audit?{query}"), 2).await.concat();
    for (query, numbers) in [
        (format!("actor={}", finance.id), &[2, 3][..]),
        ("actor=Desk+for+finance".to_owned(), &[2, 3]),
        ("actor=root&action=grant.create".to_owned(), &[1]),
        (format!("customer={}", customer.id), &[1, 3, 7, 8]),
        (format!("customer={}&actor={}", other.id, finance.id), &[2]),
        ("action=key.create".to_owned(), &[4, 7]),
        ("actor=nobody".to_owned(), &[]),
        ("customer=nobody".to_owned(), &[]),
    ] {
        assert_eq!(
            found(&query).await,
            Vec::from_iter(numbers.iter().map(|&number| all[number].clone())),
            "{query}"
        );
    }
    let time = text(&all[4]["time"]);
    let (since, before): (Vec<_>, Vec<_>) = all.iter().cloned().partition(|row| text(&row["time"]) >= time);
    assert_eq!((found(&format!("from={time}")).await, found(&format!("to={time}")).await), (since, before));
    for field in ["action", "from", "to", "colour"] {
        gateway.admin_get(&format!("/v1/audit?{field}=red")).await.assert_invalid(field);
    }
}
