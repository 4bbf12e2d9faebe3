//! Making, finding and changing customers.

use crate::support::*;

on_each_store!(
    a_customer_reads_back_as_made,
    a_change_touches_only_the_fields_given,
    a_suspended_customer_is_refused_until_restored,
    emails_and_external_ids_are_unique,
    search_matches_any_part_in_any_script,
    search_ignores_accents_and_the_order_of_words,
    the_list_pages_newest_first,
);

async fn a_customer_reads_back_as_made(store: Store) {
    let (gateway, _upstream, _) = setup(store, "[plans.pro]").await;
    let mut fields = json!({
        "name": "O'Brien \"& Co\"; --", "email": "ops@example.com", "external_id": "crm-1", "plan": "pro",
        "invite_code": "0042",
    });
    let mut body = fields.clone();
    body["credits"] = 250.into();
    let made = gateway.admin_post("/v1/customers", body).await.json(201);
    (fields["status"], fields["balance"]) = ("active".into(), 250.into());
    assert_fields(&made, fields);
    assert_eq!(gateway.admin_get(&format!("/v1/customers/{}", text(&made["id"]))).await.json(200), made);

    let bare = gateway.admin_post("/v1/customers", json!({"name": "Bare"})).await.json(201);
    let defaults =
        json!({"email": null, "external_id": null, "invite_code": null, "plan": "default", "balance": 0});
    assert_fields(&bare, defaults);
}

async fn a_change_touches_only_the_fields_given(store: Store) {
    let (gateway, upstream, _) = setup(store, "").await;
    let body = json!({"name": "Old", "email": "a@example.com", "external_id": "old", "credits": 100});
    let customer = gateway.customer_from(body).await;
    gateway.get(&customer, "/").await.json(200);

    let changed = gateway.admin_patch(&customer.path(""), json!({"name": "New", "external_id": "new"})).await;
    let expected = json!({"name": "New", "email": "a@example.com", "external_id": "new", "balance": 90});
    assert_fields(&changed.json(200), expected);
    gateway.get(&customer, "/").await.json(200);
    assert_eq!(upstream.last_request().header("x-paystile-external-id"), Some("new"));
    assert_eq!(column(&gateway.list("/v1/customers?q=new").await, "id"), [customer.id.as_str()]);

    gateway.admin_patch(&customer.path(""), json!({"email": null})).await.json(200);
    assert_fields(
        &gateway.admin_get(&customer.path("")).await.json(200),
        json!({"name": "New", "email": null}),
    );
}

async fn a_suspended_customer_is_refused_until_restored(store: Store) {
    let (gateway, upstream, customer) = setup(store, "").await;
    gateway.get(&customer, "/").await.json(200);
    gateway.admin_patch(&customer.path(""), json!({"status": "suspended"})).await.json(200);
    let refused = gateway.get(&customer, "/").await;
    refused.assert_problem(403, "customer_suspended");
    assert_eq!((refused.receipt(), upstream.hits()), ((403, 0, 90), 1));
    assert_fields(
        &gateway.row(&refused).await,
        json!({"outcome": "refused", "reason": "customer_suspended"}),
    );

    gateway.admin_patch(&customer.path(""), json!({"status": "active"})).await.json(200);
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 80));
}

async fn emails_and_external_ids_are_unique(store: Store) {
    let (gateway, _upstream, other) = setup(store, "").await;
    for (field, value) in [("email", "a@example.com"), ("external_id", "crm-1")] {
        let (body, code) = (json!({"name": "Twin", field: value}), format!("{field}_taken"));
        gateway.admin_post("/v1/customers", body.clone()).await.json(201);
        gateway.admin_post("/v1/customers", body.clone()).await.assert_problem(409, &code);
        gateway.admin_patch(&other.path(""), body).await.assert_problem(409, &code);
    }
    assert_eq!(column(&gateway.list("/v1/customers").await, "name"), ["Twin", "Twin", "Acme"]);
}

async fn search_matches_any_part_in_any_script(store: Store) {
    let (gateway, _upstream, _) = setup(store, "[plans.pro]").await;
    for body in [
        json!({"name": "한빛전자", "plan": "pro", "invite_code": "0042"}),
        json!({"name": "ÉCOLE Ярослав", "email": "Head@School.example", "external_id": "crm-1"}),
        json!({"name": r"100% a_b\c", "external_id": "crm-10"}),
    ] {
        gateway.customer_from(body).await;
    }
    for (query, names) in [
        (&[("q", "빛전")][..], &["한빛전자"][..]),
        (&[("q", "0042")], &["한빛전자"]),
        (&[("q", "école")], &["ÉCOLE Ярослав"]),
        (&[("q", "ЯРОС")], &["ÉCOLE Ярослав"]),
        (&[("q", "d@school")], &["ÉCOLE Ярослав"]),
        (&[("q", "%")], &[r"100% a_b\c"]),
        (&[("q", "_")], &[r"100% a_b\c"]),
        (&[("q", r"\")], &[r"100% a_b\c"]),
        (&[("q", "' OR 1=1 --")], &[]),
        (&[("plan", "pro")], &["한빛전자"]),
        (&[("plan", "unknown")], &[]),
        (&[("external_id", "crm-1")], &["ÉCOLE Ярослав"]),
        (&[("q", "école"), ("plan", "pro")], &[]),
    ] {
        let found = gateway.admin(Method::GET, "/v1/customers").query(query).fetch().await.items();
        assert_eq!(column(&found, "name"), names, "{query:?}");
    }
}

pub const NAMES: [&str; 5] =
    ["Acme Dévices 서울", "Acme Devices 부산", "Łódź Søn Œuvre", "Nguyễn Đức", "ガス कुल"];

/// Each with what it finds among `NAMES`, newest first.
pub const SEARCHES: &[(&str, &[&str])] = &[
    ("devices", &[NAMES[1], NAMES[0]]),
    ("DE\u{301}VICES", &[NAMES[1], NAMES[0]]),
    ("acme 서울", &[NAMES[0]]),
    ("울\u{3000}vic  ac ac", &[NAMES[0]]),
    ("\u{1109}\u{1165}\u{110b}\u{116e}\u{11af}", &[NAMES[0]]),
    ("서울 부산", &[]),
    ("서우", &[]),
    ("부사", &[]),
    ("oeuvre lodz son", &[NAMES[2]]),
    ("duc nguyen", &[NAMES[3]]),
    ("कुल ガス", &[NAMES[4]]),
    ("カス", &[]),
    ("कल", &[]),
];

async fn search_ignores_accents_and_the_order_of_words(store: Store) {
    let (gateway, _upstream, first) = setup(store, "").await;
    for name in NAMES {
        gateway.customer_from(json!({"name": name})).await;
    }
    let find = async |q: &str| {
        column(&gateway.admin(Method::GET, "/v1/customers").query(&[("q", q)]).fetch().await.items(), "name")
    };
    for (q, names) in SEARCHES {
        assert_eq!(find(q).await, *names, "{q}");
    }
    let many_words = Vec::from_iter(('가'..).take(128).map(String::from));
    gateway.customer_from(json!({"name": many_words.concat()})).await;
    assert_eq!(find(&many_words.join(" ")).await, [many_words.concat()]);

    // Accents still tell addresses apart.
    gateway.admin_patch(&first.path(""), json!({"email": "rené@example.com"})).await.json(200);
    gateway.customer_from(json!({"name": "Other", "email": "rene@example.com"})).await;
    assert_eq!(find("rene@").await, ["Other", "Acme"]);
    assert_eq!(find("rene@ acme").await, ["Acme"]);
}

async fn the_list_pages_newest_first(store: Store) {
    let (gateway, _upstream, _) = setup(store, "").await;
    for name in ["a", "b", "c", "d"] {
        gateway.customer_from(json!({"name": name})).await;
    }
    let pages = gateway.pages("/v1/customers", 2).await;
    let names: Vec<_> = pages.iter().map(|page| column(page, "name")).collect();
    assert_eq!(names, [&["d", "c"][..], &["b", "a"], &["Acme"]]);
}
