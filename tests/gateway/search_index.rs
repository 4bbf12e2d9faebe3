//! Customer search through a real OpenSearch.

use crate::customers::{NAMES, SEARCHES};
use crate::support::*;
use crate::upgrades::first_version_with_accents;

const FROM_INDEX: &str = r#"paystile_customer_searches_total{source="index"}"#;
const FROM_DATABASE: &str = r#"paystile_customer_searches_total{source="database"}"#;
const BACKLOG: &str = "paystile_search_index_backlog";
const FAILURES: &str = "paystile_search_index_failures_total";

/// One test, because OpenSearch is slow to start. Each case has an index and a gateway of its own.
#[tokio::test]
#[ignore = "needs OpenSearch and PostgreSQL"]
async fn with_opensearch_on_each_store() {
    let server = OpenSearch::start().await;
    for store in [Store::Sqlite, Store::Postgres] {
        eprintln!("on {store:?}");
        changes_outlive_an_outage_and_a_crash(Scene::new(&server, store).await).await;
        the_index_matches_as_the_database_does(Scene::new(&server, store).await).await;
        accents_and_the_order_of_words_do_not_matter(Scene::new(&server, store).await).await;
        the_first_versions_index_is_filled_again(&server, store).await;
        unsent_changes_are_merged_into_every_page(Scene::new(&server, store).await).await;
        an_emptied_or_lost_index_is_repaired(Scene::new(&server, store).await).await;
    }
}

struct Scene<'a> {
    gateway: Gateway,
    relay: IndexRelay,
    server: &'a OpenSearch,
    index: String,
    _upstream: Upstream,
}

impl<'a> Scene<'a> {
    /// Starts with one customer, Acme, who is older than the index.
    async fn new(server: &'a OpenSearch, store: Store) -> Self {
        let (mut gateway, _upstream, _) = setup(store, "[plans.pro]").await;
        let (relay, index) = (IndexRelay::to(server).await, format!("customers-{}", fastrand::u64(..)));
        gateway.reconfigure(&format!(
            "search_index = {{ url = {:?}, index = {index:?}, timeout = '5m' }}",
            relay.url
        ));
        gateway.restart().await;
        let scene = Self { gateway, relay, server, index, _upstream };
        scene.agrees().await;
        scene
    }

    async fn ask(&self, method: Method, path: &str, body: Option<Value>) -> Answer {
        let request = self.server.request(method, &format!("/{}{path}", self.index));
        match body {
            Some(body) => request.json(&body).fetch().await,
            None => request.fetch().await,
        }
    }

    /// Waits until the index holds the database's customers and no others, and the outbox is empty.
    async fn agrees(&self) {
        let fields = ["name", "email", "external_id", "plan", "invite_code", "status"];
        let summary = |id: &Value, customer: &Value| json!([id, fields.map(|field| &customer[field])]);
        let customers = self.gateway.list("/v1/customers").await;
        let expected: Vec<_> = customers.iter().map(|customer| summary(&customer["id"], customer)).collect();
        eventually("the index to agree with the database", async || {
            sleep(millis(100)).await;
            let found = self.ask(Method::GET, "/_search?size=5000&sort=position:desc", None).await;
            found.status == 200 && {
                let found = found.json(200);
                let hits = found["hits"]["hits"].as_array().unwrap().iter();
                hits.map(|hit| summary(&hit["_id"], &hit["_source"])).eq(expected.iter().cloned())
                    && metric(&self.gateway, BACKLOG).await == 0
            }
        })
        .await;
    }

    async fn backlog_reaches(&self, count: u64) {
        eventually("the backlog", async || metric(&self.gateway, BACKLOG).await == count).await;
    }

    async fn create(&self, body: Value) -> String {
        let made = self.gateway.admin_post("/v1/customers", body).await.json(201);
        format!("/v1/customers/{}", text(&made["id"]))
    }

    async fn rename(&self, path: &str, name: &str) {
        self.gateway.admin_patch(path, json!({"name": name})).await.json(200);
    }

    /// The names on each page, every one of which must have come from `source`.
    async fn pages(&self, source: &str, query: &[(&str, &str)], limit: usize) -> Vec<Vec<String>> {
        let before = metric(&self.gateway, source).await;
        let path = format!("/v1/customers?{}", serde_urlencoded::to_string(query).unwrap());
        let pages = self.gateway.pages(&path, limit).await;
        assert_eq!(metric(&self.gateway, source).await - before, pages.len() as u64, "{query:?} {source}");
        pages.iter().map(|page| page.iter().map(|customer| text(&customer["name"])).collect()).collect()
    }

    async fn names(&self, source: &str, q: &str) -> Vec<String> {
        self.pages(source, &[("q", q)], 50).await.concat()
    }
}

async fn metric(gateway: &Gateway, series: &str) -> u64 {
    let metrics = gateway.admin_get("/metrics").await;
    let value = metrics.text().lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok());
    value.unwrap_or_else(|| panic!("no {series} in {metrics:?}"))
}

async fn changes_outlive_an_outage_and_a_crash(mut scene: Scene<'_>) {
    let early = scene.create(json!({"name": "Early 1", "invite_code": "0042"})).await;
    scene.agrees().await;
    scene.relay.set(Line::Cut);
    let late = scene.create(json!({"name": "Late 1"})).await;
    scene.rename(&early, "Early 2").await;
    scene.rename(&late, "Late 2").await;

    // One insert fails at once, and one only after its customer row is written.
    let twin = json!({"name": "Twin", "invite_code": "0042"});
    scene.gateway.admin_post("/v1/customers", twin).await.assert_problem(409, "invite_code_taken");
    scene.gateway.database.execute("CREATE UNIQUE INDEX one_of_each_size ON grants (credits)").await;
    let ghost = json!({"name": "Ghost", "credits": 100});
    scene.gateway.admin_post("/v1/customers", ghost).await.assert_problem(409, "conflict");
    scene.backlog_reaches(2).await;

    scene.gateway.restart().await;
    scene.rename(&late, "Late 3").await;
    assert_eq!(scene.names(FROM_DATABASE, "l").await, ["Late 3", "Early 2"]);
    eventually("a failure to be counted", async || metric(&scene.gateway, FAILURES).await > 0).await;
    scene.gateway.restart().await;

    scene.relay.set(Line::Open);
    scene.agrees().await;
    assert_eq!(column(&scene.gateway.list("/v1/customers").await, "name"), ["Late 3", "Early 2", "Acme"]);
    assert_eq!(scene.names(FROM_INDEX, "l").await, ["Late 3", "Early 2"]);

    scene.relay.set(Line::Stalled);
    scene.gateway.reconfigure("search_index.timeout = '50ms'");
    scene.gateway.restart().await;
    assert_eq!(scene.names(FROM_DATABASE, "late").await, ["Late 3"]);
}

async fn the_index_matches_as_the_database_does(scene: Scene<'_>) {
    let long = "가나다라".repeat(50);
    for body in [
        json!({"name": "한빛전자", "plan": "pro", "invite_code": "0042"}),
        json!({"name": "ÉCOLE Ярослав", "email": "Head@School.example", "external_id": "crm-1"}),
        json!({"name": r#"100% a_b\c *?" Straße"#}),
        json!({"name": "𠮷野家 🍜 ＡＢＣ ΟΔΟΣ", "email": "abcd.bcde@example.com"}),
        json!({"name": long}),
    ] {
        scene.create(body).await;
    }
    scene.agrees().await;
    let found = [
        "빛",
        "빛전",
        "전자",
        "자",
        "한빛전자",
        " 0042 ",
        "e\u{301}cole",
        "ЯРОС",
        "e я",
        "d@school",
        "%",
        "_",
        r"\",
        "*",
        "?\"",
        "STRASSE",
        "𠮷",
        "🍜",
        "🍜 abc",
        "οδοσ",
        "c",
        "le",
        ".example",
        "acme",
        "ecole",
        "head слав",
        "\u{301}",
        &long,
    ];
    let not_found = ["004", "abcde", "전빛", "0042 한빛", "слав 한빛", "a*e", "crm-1", "' OR 1=1 --"];
    let mut answers = Vec::new();
    for q in found.into_iter().chain(not_found) {
        // Pages of one, where a wrong hit would force the search back to the database.
        let pages = scene.pages(FROM_INDEX, &[("q", q)], 1).await;
        assert_eq!(pages[0].is_empty(), not_found.contains(&q), "{q}");
        answers.push((q, pages));
    }
    assert_eq!(scene.gateway.list("/v1/customers?q=acme").await[0]["balance"], 100);
    assert_eq!(
        column(&scene.gateway.list("/v1/customers?q=e&external_id=crm-1").await, "name"),
        ["ÉCOLE Ярослав"]
    );
    scene.gateway.admin_get("/v1/customers?q=a%00").await.assert_invalid("q");
    scene.gateway.admin_get("/v1/customers?q=a&cursor=x").await.assert_invalid("cursor");

    scene.relay.set(Line::Cut);
    for (q, pages) in answers {
        assert_eq!(scene.pages(FROM_DATABASE, &[("q", q)], 1).await, pages, "{q}");
    }
}

async fn accents_and_the_order_of_words_do_not_matter(scene: Scene<'_>) {
    for name in NAMES {
        scene.create(json!({"name": name})).await;
    }
    let many_words = Vec::from_iter(('가'..).take(128).map(String::from));
    scene.create(json!({"name": many_words.concat()})).await;
    scene.agrees().await;
    for (q, names) in SEARCHES {
        assert_eq!(scene.pages(FROM_INDEX, &[("q", q)], 1).await.concat(), *names, "{q}");
    }
    assert_eq!(scene.names(FROM_INDEX, &many_words.join(" ")).await, [many_words.concat()]);
}

async fn the_first_versions_index_is_filled_again(server: &OpenSearch, store: Store) {
    let (database, config) = first_version_with_accents(store, 1).await;
    let (relay, index) = (IndexRelay::to(server).await, format!("customers-{}", fastrand::u64(..)));
    relay.set(Line::Cut);
    let _upstream = Upstream::start().await;
    let settings = format!("search_index = {{ url = {:?}, index = {index:?}, timeout = '5m' }}", relay.url);
    let builder = Gateway::builder(&_upstream.url).config(&config).config(&settings);
    let scene = Scene { gateway: builder.start_on(database.into()).await, relay, server, index, _upstream };

    let customer = scene.gateway.list("/v1/customers?q=devices").await.remove(0);
    let folded = Vec::from_iter("acme dévices 서울 1\n".chars());
    let gram = |start| hex::encode(String::from_iter(folded.iter().skip(start).take(3)));
    let trigrams = Vec::from_iter((0..folded.len()).map(gram)).join(" ");
    let document = json!({"name": customer["name"], "plan": "default", "status": "active", "position": 1, "trigrams": trigrams});
    let path = format!("/_doc/{}?version=0&version_type=external&refresh=true", text(&customer["id"]));
    scene.ask(Method::PUT, &path, Some(document)).await.json(201);
    scene.ask(Method::PUT, "/_mapping", Some(json!({"_meta": {"paystile_filled": true}}))).await.json(200);

    scene.relay.set(Line::Open);
    assert_eq!(column(&scene.gateway.list("/v1/customers?q=devices").await, "id"), [customer["id"].clone()]);
    scene.agrees().await;
    assert_eq!(scene.names(FROM_INDEX, "서울 devices").await, ["Acme Dévices 서울 1"]);
}

async fn unsent_changes_are_merged_into_every_page(scene: Scene<'_>) {
    let mut paths = Vec::new();
    for (name, plan) in
        [("Shop 1", "pro"), ("Mill 2", "pro"), ("Shop 3", "pro"), ("Shop 4", "default"), ("Shop 5", "pro")]
    {
        paths.push(scene.create(json!({"name": name, "plan": plan})).await);
    }
    // With no refresh of its own, the index shows only what the gateway has made searchable.
    scene.ask(Method::PUT, "/_settings", Some(json!({"refresh_interval": -1}))).await.json(200);
    scene.agrees().await;
    let block_writes = async |blocked: bool| {
        scene.ask(Method::PUT, "/_settings", Some(json!({"blocks.write": blocked}))).await.json(200)
    };
    block_writes(true).await;
    scene.rename(&paths[1], "Shop 2").await;
    scene.rename(&paths[4], "Mill 5").await;
    scene.gateway.admin_patch(&paths[2], json!({"plan": "default"})).await.json(200);
    scene.create(json!({"name": "Shop 6", "plan": "pro"})).await;
    eventually("the index to refuse", async || metric(&scene.gateway, FAILURES).await > 0).await;

    for backlog in [4, 0] {
        scene.backlog_reaches(backlog).await;
        let pages = scene.pages(FROM_INDEX, &[("q", "shop")], 2).await;
        assert_eq!(pages, [&["Shop 6", "Shop 4"][..], &["Shop 3", "Shop 2"], &["Shop 1"]]);
        let pages = scene.pages(FROM_INDEX, &[("q", "shop"), ("plan", "pro")], 1).await;
        assert_eq!(pages, [["Shop 6"], ["Shop 2"], ["Shop 1"]]);
        block_writes(false).await;
        scene.agrees().await;
    }

    // Hits that the database does not bear out must not hide the real ones behind them.
    scene.gateway.database.execute("UPDATE customers SET search_text = '' WHERE name > 'Shop 2'").await;
    assert_eq!(scene.pages(FROM_DATABASE, &[("q", "shop")], 2).await, [["Shop 2", "Shop 1"]]);
}

async fn an_emptied_or_lost_index_is_repaired(scene: Scene<'_>) {
    // More than one batch.
    for group in 0..26 {
        join_all((0..20).map(|member| scene.create(json!({"name": format!("Shop {group}-{member}.")}))))
            .await;
    }
    scene.agrees().await;
    let everything = json!({"query": {"match_all": {}}});
    let emptied = scene.ask(Method::POST, "/_delete_by_query?refresh=true", Some(everything)).await;
    assert_eq!(emptied.json(200)["deleted"], 521);
    assert_eq!(scene.gateway.cli(&["reindex", "--json"]).await.json(), json!({"queued": 521}));
    scene.agrees().await;
    assert_eq!(scene.names(FROM_INDEX, "acme").await, ["Acme"]);

    scene.ask(Method::DELETE, "", None).await.json(200);
    assert_eq!(column(&scene.gateway.list("/v1/customers?q=acme").await, "name"), ["Acme"]);
    scene.agrees().await;

    // A write that meets a deleted index makes a new one, with a mapping that the server guesses.
    let id = text(&scene.gateway.list("/v1/customers?q=acme").await[0]["id"]);
    let document = scene.ask(Method::GET, &format!("/_source/{id}"), None).await.json(200);
    scene.relay.set(Line::Cut);
    scene.ask(Method::DELETE, "", None).await.json(200);
    scene.ask(Method::PUT, &format!("/_doc/{id}"), Some(document)).await.json(201);
    scene.relay.set(Line::Open);
    scene.agrees().await;
    assert_eq!(scene.names(FROM_INDEX, "p 25-7.").await, ["Shop 25-7."]);
}

on_each_store!(an_outage_costs_one_row_a_customer);

async fn an_outage_costs_one_row_a_customer(store: Store) {
    let index = Upstream::start().await;
    index.always(Reply::whole(503, &[], b"Down"));
    let (gateway, _upstream, first) = setup(store, &format!("search_index.url = '{}'", index.url)).await;
    gateway.customer(0).await;
    for round in 0..5 {
        gateway.admin_patch(&first.path(""), json!({"name": format!("Acme {round}")})).await.json(200);
        gateway.admin_post("/v1/search-index/reindex", json!({})).await.json(202);
    }
    // Each try counts the backlog first, and the one under way may have done so before the last change.
    let failures = metric(&gateway, FAILURES).await;
    eventually("two more tries", async || metric(&gateway, FAILURES).await >= failures + 2).await;
    assert_eq!(metric(&gateway, BACKLOG).await, 2);
}

#[tokio::test]
async fn reindex_says_when_there_is_no_index() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, "").await;
    gateway.cli(&["reindex"]).await.assert_failure(&["[search_index]"]);
}

#[tokio::test]
async fn credentials_go_over_tls_and_a_refusal_leaves_search_working() {
    let (index, authority) = Upstream::start_tls("127.0.0.1").await;
    index.always(Reply::whole(401, &[], b"Unauthorized"));
    let config = format!(
        "search_index = {{ url = '{}/base/', ca_file = 'ca.pem', headers.Authorization = 'ApiKey ${{KEY}}' }}",
        index.url
    );
    let builder = Gateway::builder(&index.url).config(&config);
    let mut gateway = builder.file("ca.pem", &authority).env("KEY", "hunter2").start().await;
    gateway.customer(0).await;
    assert_eq!(column(&gateway.list("/v1/customers?q=cm").await, "name"), ["Acme"]);
    gateway.process.watch("the refusal was logged", |process| process.stderr().find("answered 401")).await;
    assert_eq!(index.last_request().header("authorization"), Some("ApiKey hunter2"));
    assert_eq!(index.last_request().target, "/base/paystile-customers/_mapping");
    assert!(!gateway.process.stderr().contains("hunter2"));
}
