//! The APIs' descriptions against their copies in the docs, so that no change goes unseen, and the customers' API
//! against its description.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use crate::payments::send;
use crate::payments_reversed::live;
use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Gives each optional field of an account and of a price a value.
const EVERY_FIELD: &str = r#"
    plans.pro.title = "Pro"
    [stripe]
    webhook_secret = "whsec_for_tests"
    portal_url = "https://billing.example/p"
    packs = [{ payment_link_id = "plink_pro", plan = "pro", credits = 500, url = "https://buy.example/p" }]
    [[routes]]
    name = "all"
    path = "/{*rest}"
    price = 10
    websocket = { credits = 5, per = "1m" }
    [[routes]]
    name = "speak"
    method = "POST"
    path = "/speech"
    when = [{ json = "/model", equals = ["large"] }]
    price = 1
    [routes.metered]
    max = 50
    hold = 20
    min_balance = 5
    units = [{ from = "request", json = "/input", measure = "length", default = 3, credits = 1, per = 10 }]
"#;

on_each_store!(the_customers_api_answers_with_the_described_fields);

async fn customers_description(gateway: &Gateway) -> Value {
    gateway.anonymous(Method::GET, "/_paystile/openapi.json").fetch().await.json(200)
}

fn keys(object: &Value) -> BTreeSet<String> {
    object.as_object().unwrap().keys().cloned().collect()
}

#[tokio::test]
async fn each_description_is_the_committed_one() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, "").await;
    assert_same_as("docs/openapi.json", gateway.admin_get("/openapi.json").await.json(200));
    assert_same_as("docs/customers-openapi.json", customers_description(&gateway).await);
}

fn assert_same_as(copy: &str, served: Value) {
    let (file, served) = (Path::new(ROOT).join(copy), format!("{served:#}\n"));
    if env::var_os("UPDATE_OPENAPI").is_some() {
        fs::write(&file, &served).unwrap();
    }
    let committed = fs::read_to_string(file).unwrap();
    let same =
        served.lines().zip(committed.lines()).take_while(|(served, committed)| served == committed).count();
    let [was, is] = [&committed, &served].map(|text| text.lines().nth(same));
    assert!(
        was == is,
        "the description differs from {copy}, first on line {}:\n- {}\n+ {}\n\
         Released routes and fields stay: add to them, but never remove, rename or narrow one.\n\
         If the change is meant, run `UPDATE_OPENAPI=1 cargo test --test gateway openapi` and read the diff.",
        same + 1,
        was.unwrap_or_default(),
        is.unwrap_or_default(),
    );
}

/// Each path of the customers' API that is a whole string in the source.
fn paths_in(source: &Path) -> BTreeSet<String> {
    if source.is_dir() {
        return fs::read_dir(source).unwrap().flat_map(|entry| paths_in(&entry.unwrap().path())).collect();
    }
    let text = String::from_utf8_lossy(&fs::read(source).unwrap()).into_owned();
    let rests = text.split("\"/_paystile/v1/").skip(1).filter_map(|rest| rest.split('"').next());
    rests.map(|rest| format!("/_paystile/v1/{rest}")).collect()
}

#[tokio::test]
async fn the_customers_description_has_every_route_and_needs_no_key() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    let paths = &customers_description(&gateway).await["paths"];
    let folders = ["src/api", "src/server"].map(|folder| paths_in(&Path::new(ROOT).join(folder)));
    assert_eq!(keys(paths), folders.into_iter().flatten().collect());
    for path in keys(paths) {
        let refused = gateway.request(&customer, Method::OPTIONS, &path).fetch().await;
        let allowed = refused.header_list("allow").into_iter().map(|method| method.to_lowercase());
        assert_eq!(keys(&paths[&path]), allowed.filter(|method| method != "head").collect(), "{path}");
    }
    assert_eq!(upstream.hits(), 0);
}

#[tokio::test]
async fn the_customers_description_names_the_configured_key_headers() {
    let (gateway, _upstream, _) =
        setup(Store::Sqlite, "server.key_headers = ['X-Token', 'Authorization']").await;
    let description = customers_description(&gateway).await;
    assert_eq!(description["security"], json!([{"x-token": []}, {"authorization": []}]));
    let schemes = json!({
        "x-token": {"type": "apiKey", "in": "header", "name": "x-token"},
        "authorization": {"type": "http", "scheme": "bearer"},
    });
    assert_eq!(description["components"]["securitySchemes"], schemes);
}

/// The fields that a schema names, such as `.items.price`, and those that an answer has.
#[derive(Default)]
struct Fields {
    described: BTreeSet<String>,
    sent: BTreeSet<String>,
}

impl Fields {
    fn describe(&mut self, document: &Value, schema: &Value, place: &str) {
        let target = schema["$ref"].as_str().map(|to| document.pointer(&to[1..]).unwrap());
        let parts = ["allOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
        for inner in parts.chain(target).chain(schema.get("items")) {
            self.describe(document, inner, place);
        }
        for (name, inner) in schema["properties"].as_object().into_iter().flatten() {
            self.described.insert(format!("{place}.{name}"));
            self.describe(document, inner, &format!("{place}.{name}"));
        }
    }

    /// It does not look into a map, whose keys have no description.
    fn see(&mut self, value: &Value, place: &str) {
        value.as_array().into_iter().flatten().for_each(|item| self.see(item, place));
        if self.described.iter().any(|field| field.starts_with(&format!("{place}."))) {
            for (name, inner) in value.as_object().into_iter().flatten() {
                self.sent.insert(format!("{place}.{name}"));
                self.see(inner, &format!("{place}.{name}"));
            }
        }
    }
}

/// schemathesis checks the types, but lets a field pass that is only sent or only described.
async fn the_customers_api_answers_with_the_described_fields(store: Store) {
    let (gateway, _upstream, customer) = setup(store, EVERY_FIELD).await;
    let session = json!({
        "id": "cs_1", "subscription": "sub_1", "payment_link": "plink_pro", "client_reference_id": customer.id,
        "payment_status": "no_payment_required", "created": 10,
    });
    send(&gateway, &live("checkout.session.completed", session)).await;
    let call = gateway.get(&customer, "/").await;
    let document = customers_description(&gateway).await;
    for (path, methods) in document["paths"].as_object().unwrap() {
        let answer = gateway.get(&customer, &path.replace("{id}", call.transaction_id())).await;
        let media_type = answer.header("content-type").unwrap().split(';').next().unwrap();
        let schema = &methods["get"]["responses"][answer.status.to_string()]["content"][media_type]["schema"];
        assert!(schema.is_object(), "{path}: {answer:?}");
        if media_type == "application/json" {
            let mut fields = Fields::default();
            fields.describe(&document, schema, "");
            fields.see(&answer.json(200), "");
            assert!(!fields.sent.is_empty(), "{path}");
            assert_eq!(fields.sent, fields.described, "{path}");
        }
    }
}
