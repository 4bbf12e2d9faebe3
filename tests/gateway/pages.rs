//! Who may see and do what on the pages. How they look and flow is tested in a browser.

use reqwest::{RequestBuilder, Url};

use crate::support::*;

on_each_store!(
    a_link_works_once_even_in_a_race,
    a_revoked_key_or_a_suspension_ends_the_sign_in,
    a_limited_key_leads_to_no_stronger_one,
);

/// Posts bare fields, as a script does, and so gets each form's status at once.
#[derive(Clone)]
pub struct Browser {
    base: String,
    cookie: String,
    headers: Vec<(&'static str, String)>,
}

impl Browser {
    fn at(base: String) -> Self {
        Self { base, cookie: String::new(), headers: Vec::new() }
    }

    /// At the portal, and not signed in.
    pub fn stranger(gateway: &Gateway) -> Self {
        Self::at(format!("http://{}/_paystile/", gateway.listen))
    }

    pub fn with_header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.to_owned()));
        self
    }

    /// Keeps the session that `answer` starts.
    #[track_caller]
    pub fn with_session(self, answer: &Answer) -> Self {
        let cookie = answer.header("set-cookie").unwrap_or_else(|| panic!("no session in {answer:?}"));
        assert!(cookie.starts_with("paystile_") && cookie.contains("; HttpOnly; SameSite="), "{cookie}");
        Self { cookie: cookie.split(';').next().unwrap().to_owned(), ..self }
    }

    pub async fn sign_in(self, field: &str, secret: &str) -> Self {
        let answer = self.submit("sign-in", &[(field, secret)]).await;
        self.with_session(&answer)
    }

    pub async fn portal(gateway: &Gateway, key: &str) -> Self {
        Self::stranger(gateway).sign_in("key", key).await
    }

    pub async fn console(gateway: &Gateway) -> Self {
        Self::at(format!("http://{}/console/", gateway.admin_listen)).sign_in("token", ADMIN_TOKEN).await
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = http_client().request(method, format!("{}{path}", self.base));
        let request = request.header("Cookie", &self.cookie);
        self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value))
    }

    /// Posts a form whose values need encoding.
    pub async fn submit(&self, path: &str, fields: &[(&str, &str)]) -> Answer {
        let url = Url::parse_with_params(&self.base, fields).unwrap();
        self.post(path, url.query().unwrap_or_default()).await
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
    for method in [Method::HEAD, Method::GET, Method::GET] {
        let page = gateway.client.request(method, &url).fetch().await;
        assert_eq!((page.status, page.header("set-cookie")), (200, None));
    }
    let (browser, (_, form)) = (Browser::stranger(&gateway), url.split_once('?').unwrap());
    let presses = join_all((0..5).map(|_| browser.post("sign-in", form))).await;
    let mut statuses = Vec::from_iter(presses.iter().map(|answer| answer.status));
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
    for (query, statuses) in [
        (String::new(), [200, 200]),
        (format!("customer={}", other.id), [200, 200]),
        (format!("key={}", other.key_id), [200, 200]),
        // As for a prefix that no key has. The download leads back to the form.
        (format!("key={}", &other.key[..12]), [400, 303]),
    ] {
        for (list, status) in ["usage", "usage.csv"].into_iter().zip(statuses) {
            let page = portal.get(&format!("{list}?{query}")).await;
            assert!(page.status == status && !page.text().contains("their-secret"), "{list}?{query}");
        }
    }
    let console = Browser {
        cookie: portal.cookie.replace("portal", "console"),
        ..Browser::at(format!("http://{}/console/", gateway.admin_listen))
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
    let forged = Browser { cookie: console.cookie.replacen('=', "=9", 1), ..console.clone() };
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

#[tokio::test]
async fn an_address_names_its_customer_however_it_is_written() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, "").await;
    let new = json!({"name": "A", "email": "straße.é@example.com", "credits": 50});
    let call = gateway.get(&gateway.customer_from(new).await, "/").await;
    let console = Browser::console(&gateway).await;
    for typed in ["straße.é@example.com", "STRASSE.E\u{301}@example.com"] {
        let page = console.get(&format!("usage?customer={typed}")).await;
        assert!(page.text().contains(call.transaction_id()), "{typed}");
    }
}
