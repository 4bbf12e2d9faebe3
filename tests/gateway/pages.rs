//! Who may see and do what on the pages. How they look and flow is tested in a browser.

use reqwest::{Client, RequestBuilder, redirect};

use crate::support::*;

on_each_store!(
    a_link_works_once_even_in_a_race,
    a_revoked_key_or_a_suspension_ends_the_sign_in,
    a_limited_key_leads_to_no_stronger_one,
);

pub struct Browser {
    base: String,
    cookie: String,
}

fn client() -> Client {
    http_client();
    Client::builder().no_proxy().redirect(redirect::Policy::none()).build().unwrap()
}

impl Browser {
    async fn sign_in(base: String, field: &str, secret: &str) -> Self {
        let answer = Self { base: base.clone(), cookie: String::new() }
            .post("sign-in", &format!("{field}={secret}"))
            .await;
        let cookie = answer.header("set-cookie").unwrap();
        assert!(cookie.starts_with("paystile_") && cookie.contains("; HttpOnly; SameSite="), "{cookie}");
        Self { base, cookie: cookie.split(';').next().unwrap().to_owned() }
    }

    pub async fn portal(gateway: &Gateway, key: &str) -> Self {
        Self::sign_in(format!("http://{}/_paystile/", gateway.listen), "key", key).await
    }

    pub async fn console(gateway: &Gateway) -> Self {
        Self::sign_in(format!("http://{}/console/", gateway.admin_listen), "token", ADMIN_TOKEN).await
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        client().request(method, format!("{}{path}", self.base)).header("Cookie", &self.cookie)
    }

    pub async fn get(&self, path: &str) -> Answer {
        self.request(Method::GET, path).fetch().await
    }

    pub async fn post(&self, path: &str, form: &str) -> Answer {
        self.request(Method::POST, path).body(form.to_owned()).fetch().await
    }
}

async fn a_link_works_once_even_in_a_race(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    let url = text(&gateway.admin_post(&customer.path("/sign-in-links"), json!({})).await.json(201)["url"]);
    client().head(&url).fetch().await;
    let mut statuses: Vec<_> = join_all((0..5).map(|_| client().get(&url).fetch()))
        .await
        .iter()
        .map(|answer| answer.status)
        .collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [303, 401, 401, 401, 401]);
}

async fn a_revoked_key_or_a_suspension_ends_the_sign_in(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    let second = gateway.new_key(&customer.id).await;
    let (first, second) =
        (Browser::portal(&gateway, &customer.key).await, Browser::portal(&gateway, &second.key).await);
    gateway.admin_delete(&format!("/v1/keys/{}", customer.key_id)).await;
    assert_eq!((first.get("keys").await.status, second.get("keys").await.status), (303, 200));
    for status in ["suspended", "active"] {
        gateway.admin_patch(&customer.path(""), json!({"status": status})).await.json(200);
        assert_eq!(second.get("keys").await.status, 303, "{status}");
    }
}

async fn a_limited_key_leads_to_no_stronger_one(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    for (field, limit) in
        [("cap", json!(5)), ("routes", json!(["any"])), ("expires_at", json!("2999-01-01T00:00:00.000Z"))]
    {
        let key = gateway.admin_post(&customer.path("/keys"), json!({field: limit})).await.json(201);
        let portal = Browser::portal(&gateway, &text(&key["key"])).await;
        for path in [
            "keys".to_owned(),
            format!("keys/{}/rotate", customer.key_id),
            format!("keys/{}/revoke", customer.key_id),
        ] {
            assert_eq!(portal.post(&path, "").await.status, 403, "{field}: {path}");
        }
        assert_eq!(portal.post(&format!("keys/{}/rotate", text(&key["id"])), "").await.status, 200);
        let newest = &gateway.list(&customer.path("/keys")).await[0];
        assert!(newest["id"] != key["id"] && newest[field] == limit, "{newest}");
    }
}

#[tokio::test]
async fn one_customer_reaches_nothing_of_anothers() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let other = gateway.customer(100).await;
    let call = gateway.get(&other, "/their-secret").await;
    let portal = Browser::portal(&gateway, &customer.key).await;
    assert_eq!(portal.get(&format!("usage/{}", call.transaction_id())).await.status, 404);
    for action in ["rotate", "revoke"] {
        assert_eq!(portal.post(&format!("keys/{}/{action}", other.key_id), "").await.status, 404);
    }
    for query in [String::new(), format!("customer={}", other.id), format!("key={}", other.key_id)] {
        for list in ["usage", "usage.csv"] {
            let page = portal.get(&format!("{list}?{query}")).await;
            assert!(page.status == 200 && !page.text().contains("their-secret"), "{list}?{query}");
        }
    }
    let console = Browser {
        base: format!("http://{}/console/", gateway.admin_listen),
        cookie: portal.cookie.replace("portal", "console"),
    };
    assert_eq!(console.get("customers").await.status, 303);
}

#[tokio::test]
async fn a_form_from_another_origin_or_without_a_sign_in_changes_nothing() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let (console, portal) =
        (Browser::console(&gateway).await, Browser::portal(&gateway, &customer.key).await);
    let grant = format!("customers/{}/grants", customer.id);
    for (name, value) in
        [("Origin", "http://127.0.0.1:1"), ("Origin", "null"), ("Sec-Fetch-Site", "same-site")]
    {
        for (browser, path) in [(&console, grant.as_str()), (&portal, "keys")] {
            assert_eq!(
                browser
                    .request(Method::POST, path)
                    .header(name, value)
                    .body("credits=5")
                    .fetch()
                    .await
                    .status,
                403
            );
        }
    }
    let forged = Browser { base: console.base.clone(), cookie: console.cookie.replacen('=', "=9", 1) };
    assert_eq!(forged.post(&grant, "credits=5").await.header("location"), Some("/console/sign-in"));
    assert_eq!(
        (gateway.balance(&customer).await, gateway.list(&customer.path("/keys")).await.len()),
        (100, 1)
    );

    let own =
        console.request(Method::POST, &grant).header("Origin", format!("http://{}", gateway.admin_listen));
    own.body("credits=5").fetch().await;
    assert_eq!(gateway.balance(&customer).await, 105);
}

#[tokio::test]
async fn names_and_paths_stay_text() {
    const MARKUP: &str = "\"><script>x</script>";
    let (gateway, _upstream, _) = setup(Store::Sqlite, "").await;
    let customer = gateway.customer_from(json!({"name": MARKUP, "external_id": MARKUP, "credits": 50})).await;
    gateway.admin_post(&customer.path("/keys"), json!({"name": MARKUP})).await.json(201);
    let call =
        gateway.request(&customer, Method::POST, "/").header("Idempotency-Key", &MARKUP[1..]).fetch().await;
    let (console, portal) =
        (Browser::console(&gateway).await, Browser::portal(&gateway, &customer.key).await);
    let (row, own, typed) = (
        format!("usage/{}", call.transaction_id()),
        format!("customers/{}", customer.id),
        format!("usage?method={MARKUP}"),
    );
    let of_console = ["", "customers", &own, &format!("{own}/edit"), "usage", &row, "statements", &typed]
        .map(str::to_owned);
    let of_portal = ["", "keys", &row, &typed, &format!("join?code={MARKUP}")].map(str::to_owned);
    for (browser, path) in
        of_console.iter().map(|path| (&console, path)).chain(of_portal.iter().map(|path| (&portal, path)))
    {
        let page = browser.get(path).await;
        assert!(
            page.text().contains("&lt;script&gt;x") && !page.text().contains("<script>x"),
            "{path}: {}",
            page.text()
        );
    }
}

#[tokio::test]
async fn an_invite_code_shows_only_its_plan_and_guessing_is_throttled() {
    let (gateway, _upstream, _) =
        setup(Store::Sqlite, r#"plans.pro = { title = "Pro", page = "**Hello**" }"#).await;
    let customer = gateway.customer_from(json!({"name": "Acme", "plan": "pro", "invite_code": "0042"})).await;
    let join = |code: &str| {
        gateway
            .anonymous(Method::GET, &format!("/_paystile/join?code={code}"))
            .header("Accept-Language", "ko")
            .fetch()
    };
    for _ in 0..25 {
        let page = join("0042").await;
        assert!(
            page.status == 200
                && page.text().contains("<strong>Hello</strong>")
                && page.text().contains(r#"<html lang="ko">"#)
        );
        assert!(
            !page.text().contains("Acme")
                && !page.text().contains(&customer.id)
                && page.header("set-cookie").is_none()
        );
    }
    let guesses = join_all((0..30).map(|guess| join(&format!("1{guess:03}")))).await;
    assert_eq!(guesses.iter().filter(|page| page.status == 404).count(), 20);
    let right = join("0042").await;
    assert!(right.status == 429 && right.number("retry-after") <= 61);
}
