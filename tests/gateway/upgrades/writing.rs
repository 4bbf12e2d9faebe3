//! Leads a gateway through everything that it stores, kills it, and saves what is left.
//!
//! Nothing may be left for time to change: each allowance is spent, and each expiry is past or far away.

use std::fs;
use std::path::Path;

use jiff::Timestamp;

use super::company;
use super::reading::{self, SQLITE_FILES};
use crate::payments;
use crate::reload::hang_up;
use crate::storage::JOURNALS;
use crate::support::*;
use crate::webhooks::webhooks;

/// What a set is opened with.
pub const CONFIG: &str = r#"server.usage_retention = "3650d"
routes = [
  { name = "any", path = "/{*rest}", price = 10, cost = 4, log_query = ["tenant"], labels.tenant.query = "tenant" },
  { name = "socket", path = "/socket", price = 10, websocket = { credits = 5, per = "1h" } },
  { name = "slow", path = "/slow", price = 10, timeout = { call = "50ms" } },
  { name = "command", method = "POST", path = "/commands", price = 5 },
  { name = "chat", path = "/chat", price = 1, metered = { max = 50, units = [{ header = "X-Units", credits = 2 }] } },
]
books = { currency = "USD", time_zone = "Asia/Seoul" }
plans.pro.title = "Pro"
plans.default.low_balance = 20
plans.monthly.title = "Monthly"
plans.daily.title = "Daily"
"#;

const STRIPE: &str = r#"stripe.webhook_secret = "whsec_for_tests"
stripe.packs = [{ payment_link_id = "plink_1", credits = 500 }, { payment_link_id = "plink_pro", plan = "pro", credits = 500 }]
"#;

struct Writer {
    gateway: Gateway,
    upstream: Upstream,
    /// Each with the status that a call with it is to get.
    keys: Vec<Value>,
}

pub async fn write(set: &Path, store: Store) {
    let (upstream, dead) = (Upstream::start().await, DeadPort::refusing());
    let builder = Gateway::builder(&upstream.url).store(store).config(CONFIG).config(STRIPE);
    let builder = builder.config("plans.monthly.allowance = { credits = 10, every = 'month' }");
    let builder = builder.config(&format!("search_index.url = {:?}", dead.url));
    let gateway = builder.config(&webhooks(&[("ops", &dead.url)])).start().await;
    let mut writer = Writer { gateway, upstream, keys: Vec::new() };

    let details = json!({"name": "한빛 센서", "email": "Ops@Example.com", "external_id": "crm-7", "invite_code": "0042", "credits": 1000});
    let customer = writer.gateway.customer_from(details).await;
    writer.keys_of_each_kind(&customer).await;
    writer.grants_of_each_kind(&customer).await;
    let mut receipts = writer.calls_of_each_outcome(&customer).await;
    let finished = writer.keyed_calls(&customer).await;
    let company = company::write(&writer.gateway).await;
    writer.expect(&company.customer, 200);
    writer.expect(&company.erased, 401);
    receipts.extend(writer.crash(&customer, &company.customer, store).await);
    let keys = writer.save(set).await;

    let opened = reading::open(set, reading::load(set, store).await).await;
    for receipt in &receipts {
        assert_eq!(opened.gateway.row(receipt).await["charged"], receipt.receipt().1);
    }
    let all_time = "from=2020-01-01&to=2999-01-01";
    let mut lists = json!({});
    for path in [
        "/v1/customers",
        "/v1/customers?q=ops@example",
        &customer.path("/keys"),
        "/v1/grants",
        "/v1/payments",
        "/v1/usage?outcome=served",
        "/v1/usage?outcome=interrupted",
        "/v1/audit",
        "/v1/operators",
        &company.customer.path("/users"),
        &company.customer.path("/repayments"),
        &format!("/v1/usage?customer={}", customer.id),
        &format!("/v1/usage/summary?group_by=key&{all_time}"),
        &format!("/v1/usage/summary?group_by=label.tenant&{all_time}"),
        &format!("/v1/usage/summary?group_by=route&{all_time}"),
        &format!("/v1/statements?{all_time}"),
    ] {
        lists[path] = opened.gateway.list(path).await.into();
    }
    let record = json!({"lists": lists, "events": opened.events, "keys": keys, "commander": customer.key, "finished": finished, "operator": company.operator_token});
    fs::write(reading::record_of(set, store), format!("{record:#}\n")).unwrap();
}

impl Writer {
    fn expect(&mut self, holder: &Customer, status: u16) {
        self.keys.push(json!({"key": holder.key, "status": status}));
    }

    async fn keys_of_each_kind(&mut self, customer: &Customer) {
        let gateway = &self.gateway;
        let limits = json!({"name": "capped", "cap": 25, "expires_at": FAR_FUTURE});
        let old = gateway.limited_key(customer, limits).await;
        gateway.get(&old, "/").await.json(200);
        let rotated = gateway.admin_post(&format!("/v1/keys/{}/rotate", old.key_id), json!({})).await;
        let rotated = Customer::holding(&rotated.json(201));
        let scoped = gateway.limited_key(customer, json!({"routes": ["chat"]})).await;
        let revoked = gateway.new_key(&customer.id).await;
        assert_eq!(gateway.admin_delete(&format!("/v1/keys/{}", revoked.key_id)).await.status, 204);
        let adopted =
            Customer { key: "a-key-from-the-system-before-this-one".to_owned(), ..customer.clone() };
        gateway.admin_post(&customer.path("/keys"), json!({"key": adopted.key})).await.json(201);
        gateway.admin_post(&customer.path("/sign-in-links"), json!({})).await.json(201);
        let suspended = gateway.customer(100).await;
        gateway.admin_patch(&suspended.path(""), json!({"status": "suspended"})).await.json(200);

        // The rotated key has room under its cap for one more call.
        let expected = [(&old, 401), (&rotated, 200), (&rotated, 402), (&scoped, 403), (&revoked, 401)];
        for (holder, status) in
            expected.into_iter().chain([(customer, 200), (&adopted, 200), (&suspended, 403)])
        {
            self.expect(holder, status);
        }
    }

    async fn grants_of_each_kind(&mut self, customer: &Customer) {
        let gateway = &self.gateway;
        let lasting = json!({"credits": 15, "reason": "Trial", "reference": "invoice-17", "amount": 99, "expires_at": FAR_FUTURE});
        gateway.admin_post(&customer.path("/grants"), lasting).await.json(201);
        let withdrawn = gateway.grant(customer, 9).await;
        assert_eq!(gateway.admin_delete(&format!("/v1/grants/{}", text(&withdrawn["id"]))).await.status, 204);
        assert_eq!(payments::send(gateway, &payments::event("cs_1", &customer.id)).await, "granted");
        assert_eq!(payments::send(gateway, &payments::event("cs_2", "nobody")).await, "unmatched");
        let refund = format!("/v1/usage/{}/refund", gateway.get(customer, "/").await.transaction_id());
        gateway.admin_post(&refund, json!({})).await.json(201);
        let subscriber = gateway.customer_from(json!({"name": "Subscriber", "plan": "monthly"})).await;
        assert_eq!(gateway.get(&subscriber, "/").await.receipt(), (200, 10, 0));
        self.expect(&subscriber, 402);
    }

    async fn calls_of_each_outcome(&self, customer: &Customer) -> Vec<Answer> {
        let mut answers = Vec::new();
        for (path, reply) in [
            ("/devices/7?tenant=a&secret=b", Reply::ok()),
            ("/chat", Reply::whole(200, &["X-Units: 3"], "")),
            ("/busy", Reply::status(429)),
            ("/broken", Reply::status(500)),
            ("/slow", Reply::silence()),
        ] {
            self.script(path, reply);
            answers.push(self.gateway.get(customer, path).await);
        }
        answers
    }

    /// Answers the next calls to `path` with `reply`. By path, since a call that timed out may arrive late.
    fn script(&self, path: &'static str, reply: Reply) {
        self.upstream
            .respond_with(move |request| if request.target == path { reply.clone() } else { Reply::ok() });
    }

    fn command(&self, customer: &Customer, key: &str) -> reqwest::RequestBuilder {
        self.gateway
            .request(customer, Method::POST, "/commands")
            .header("Idempotency-Key", key)
            .body("unlock")
    }

    /// Returns the id of the one that finished. Another is lost, and a third is left running.
    async fn keyed_calls(&self, customer: &Customer) -> String {
        self.script("/commands", Reply::whole(201, &["X-Command: 7"], "unlocked"));
        let finished = self.command(customer, "finished").fetch().await;
        assert_eq!(
            self.command(customer, "finished").fetch().await.header("idempotent-replayed"),
            Some("true")
        );
        self.script("/commands", Reply::reset());
        self.command(customer, "lost").fetch().await.assert_problem(502, "upstream_broken");
        self.script("/commands", Reply::silence());
        let hits = self.upstream.hits();
        tokio::spawn(self.command(customer, "running").send());
        self.upstream.wait_for_hits(hits + 1).await;
        finished.transaction_id().to_owned()
    }

    /// Has the customer refused so often that further refusals are only counted.
    async fn use_up_daily_rows(&self, broke: &Customer) {
        let has_row = async || self.gateway.get(broke, "/flood").await.header("x-transaction-id").is_some();
        join_all((0..16).map(async |_| while has_row().await {})).await;
        let length = |suffix| self.gateway.database.file(suffix).metadata().unwrap().len();
        eventually("the rows to be packed", async || self.gateway.database.count("usage").await < 4096).await;
        eventually("the journal to be emptied", async || {
            JOURNALS.map(length).iter().all(|&length| length < 64)
        })
        .await;
    }

    /// On SQLite these last calls stay in the journal, and have each kind of filing, movement and event.
    async fn crash(&mut self, customer: &Customer, invoiced: &Customer, store: Store) -> Vec<Answer> {
        let broke = self.gateway.customer(0).await;
        let daily = self.gateway.customer_from(json!({"name": "Daily", "plan": "daily"})).await;
        let low = self.gateway.customer(25).await;
        let capped = self.gateway.limited_key(customer, json!({"cap": 200})).await;
        if store == Store::Sqlite {
            self.use_up_daily_rows(&broke).await;
        }
        let bought = json!({"credits": 7, "amount": 100, "expires_at": FAR_FUTURE});
        self.gateway.admin_post(&customer.path("/grants"), bought).await.json(201);
        let brief = self
            .gateway
            .create_short_lived(&customer.path("/grants"), json!({"credits": 3, "amount": 10}))
            .await;
        let _no_flush = match store {
            Store::Sqlite => Some(self.gateway.database.lock("usage").await),
            Store::Postgres => None,
        };
        let expiry: Timestamp = text(&brief["expires_at"]).parse().unwrap();
        eventually("the grant to expire", async || Timestamp::now() > expiry).await;

        let mut answers = self.calls_of_each_outcome(&capped).await;
        self.gateway.reconfigure("plans.daily.allowance = { credits = 10, every = 'day' }");
        hang_up(&mut self.gateway.process, "reloaded").await;
        answers.extend([self.gateway.get(&daily, "/").await, self.gateway.get(&low, "/").await]);
        answers.push(self.gateway.get(&daily, "/").await);
        self.gateway.get(&broke, "/").await.assert_problem(402, "insufficient_credits");
        let traced = self.gateway.request(invoiced, Method::GET, "/").header("traceparent", company::TRACE);
        answers.push(traced.fetch().await);
        let _socket = self.open_socket(customer).await;
        self.script("/events", Reply::events().event("a").end());
        self.gateway.get(customer, "/events").await;
        self.script("/events", Reply::events().event("a").stall());
        let _running = self.gateway.stream(customer, "/events").await;
        self.gateway.kill().await;
        answers
    }

    /// Returns once it has been charged.
    async fn open_socket(&self, customer: &Customer) -> reqwest::Response {
        let balance =
            async || self.gateway.get(customer, "/_paystile/v1/account").await.json(200)["balance"].take();
        let before = balance().await;
        self.script("/socket", Reply::whole(101, &["Connection: upgrade", "Upgrade: websocket"], "").stall());
        let request = self.gateway.request(customer, Method::GET, "/socket");
        let socket =
            request.header("Connection", "upgrade").header("Upgrade", "websocket").send().await.unwrap();
        assert_eq!(socket.status(), 101);
        eventually("the socket's first instalment", async || balance().await != before).await;
        // A later receipt shows that the journal has it.
        assert_eq!(self.gateway.get(customer, "/").await.status, 200);
        socket
    }

    async fn save(self, set: &Path) -> Vec<Value> {
        let database = &*self.gateway.database;
        let far_future = FAR_FUTURE.parse::<Timestamp>().unwrap().as_millisecond();
        let timeless = format!(
            "UPDATE claims SET expires_at = {far_future} WHERE state = 'finished';
             UPDATE outbox SET due_at = 0, leased_until = 0"
        );
        database.execute(&timeless).await;
        if let Database::Postgres(server) = database {
            database.execute("UPDATE nodes SET lease_end = 0").await;
            fs::write(set.join("postgres.sql"), server.dump()).unwrap();
        } else {
            assert!(database.count("usage_blocks").await > 0);
            database.execute("DELETE FROM usage WHERE path = '/flood'; VACUUM").await;
            assert!(!database.file("-wal").exists());
            for suffix in SQLITE_FILES {
                fs::copy(database.file(suffix), set.join(format!("sqlite.db{suffix}"))).unwrap();
            }
        }
        self.keys
    }
}
