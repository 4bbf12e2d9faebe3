//! Runs the guides. Each `http` block is sent to the admin API, and answers with the `json` block after it.

use super::*;

on_each_store!(closing_a_month, refunding_an_incident);

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// `words` maps the guide's ids and dates to the test's.
async fn follow(gateway: &Gateway, page: &str, words: &[(&str, &str)]) {
    let page = words.iter().fold(page.to_owned(), |page, (word, real)| page.replace(word, real));
    let (requests, answers) = (blocks(&page, "http"), blocks(&page, "json"));
    assert!(!requests.is_empty() && requests.len() == answers.len());
    for (request, expected) in requests.into_iter().zip(answers) {
        let (line, body) = request.split_once('\n').unwrap();
        let answer = match line.split_once(' ').unwrap() {
            ("POST", path) => gateway.admin_post(path, body.parse().unwrap()).await,
            (_, path) => gateway.admin_get(path).await,
        };
        assert!(answer.status < 300, "{line}: {}", answer.text());
        let answer = answer.json(answer.status);
        assert_fields(answer.pointer("/items/0").unwrap_or(&answer), expected.parse().unwrap());
    }
}

fn guide(name: &str) -> String {
    std::fs::read_to_string(format!("{}/docs/{name}.md", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

async fn closing_a_month(store: Store) {
    let page = guide("closing-a-month");
    let upstream = Upstream::start().await;
    let gateway = Gateway::builder(&upstream.url).store(store).config(blocks(&page, "toml")[0]).start().await;
    let (prepaid, debtor) = (gateway.customer(0).await, invoiced(&gateway, 200_000).await);
    let words = [
        ("PREPAID_ID", &*prepaid.id),
        ("INVOICED_ID", &debtor.id),
        ("from=2030-01-01&to=2030-01-31", ALWAYS),
    ];
    let (during, after) = page.split_once("## 1.").unwrap();
    follow(&gateway, during, &words).await;
    calls(&gateway, &prepaid, "/reports", 30).await;
    calls(&gateway, &debtor, "/reports", 20).await;
    follow(&gateway, after, &words).await;
    gateway.verify().await.success();
}

async fn refunding_an_incident(store: Store) {
    let routes = "routes = [{ name = 'report', path = '/reports', price = 2000 }]";
    let (gateway, _upstream, _) = setup(store, routes).await;
    calls(&gateway, &gateway.customer(100_000).await, "/reports", 12).await;
    calls(&gateway, &invoiced(&gateway, 100_000).await, "/reports", 8).await;
    let words =
        [("2030-01-14T09", "2001-01-14T09"), ("2030-01-14T11", "2998-01-14T11"), ("from=2030-01-14", ALWAYS)];
    follow(&gateway, &guide("refunding-an-incident"), &words).await;
}
