//! The search box, and the fields that take a customer's name.

use super::*;
use crate::payments::{STRIPE, event, send};

on_each_store!(
    the_console_opens_every_kind_of_id,
    the_portal_finds_only_the_customers_own,
    a_customer_is_chosen_by_name,
);

async fn search(reader: &Reader, text: &str) -> Page {
    reader.open(&format!("search?{}", serde_urlencoded::to_string([("q", text)]).unwrap())).await
}

async fn prefix(gateway: &Gateway, customer: &Customer) -> String {
    text(&keys(gateway, customer).await[0]["prefix"])
}

async fn the_console_opens_every_kind_of_id(store: Store) {
    let (gateway, _upstream, _) = setup(store, STRIPE).await;
    let new = json!({
        "name": "Hanbit Kiosks", "email": "billing@example.com", "external_id": "crm-77", "invite_code": "0042",
        "credits": 100,
    });
    let customer = gateway.customer_from(new).await;
    let call = keyed_call(&gateway, &customer, "door-1").await.transaction_id().to_owned();
    let grant = text(&gateway.grant(&customer, 5).await["id"]);
    let user = gateway.admin_post(&customer.path("/users"), json!({"email": "developer@example.com"})).await;
    let operator =
        gateway.admin_post("/v1/operators", json!({"name": "Desk", "role": "viewer"})).await.json(201);
    send(&gateway, &event("cs_1", &customer.id)).await;
    let payment = text(&gateway.list("/v1/payments").await[0]["id"]);
    // The role that may do least.
    let console = Reader::operator(&gateway, &text(&operator["token"])).await;

    let user = text(&user.json(201)["id"]);
    let of_customer = [
        &customer.id,
        &user,
        "Hanbit Kiosks",
        "kiosk",
        "BILLING@example.com",
        "developer@example.com",
        "crm-77",
        "0042",
    ];
    for (texts, address) in [
        (&of_customer[..], page_of(&customer)),
        (&[&call, &format!(" {call} ")], format!("usage/{call}")),
        (&[&grant], format!("grants/{grant}")),
        (&[&payment, "cs_1", "pi_1"], format!("attention/payments/{payment}")),
    ] {
        for text in texts {
            let page = search(&console, text).await;
            assert_eq!(page.address, format!("/console/{address}"), "{text}");
            page.assert_shows(200, &["Hanbit Kiosks"]);
        }
    }
    let prefix = prefix(&gateway, &customer).await;
    for text in [&customer.key_id, &customer.key, &prefix, &format!("{prefix}…")] {
        let page = search(&console, text).await;
        assert!(matches!(&page.rows("Keys")[..], [row] if row.contains(&prefix)), "{text}: {}", page.words());
        assert_eq!(page.link("Hanbit Kiosks"), Some(format!("/console/{}", page_of(&customer))));
    }
    assert!(search(&console, "door-1").await.html().contains(&format!("/console/usage/{call}")));
    assert_eq!(search(&console, "any").await.link("any").unwrap(), "/console/usage?route=any");
    let by_operator = search(&Reader::console(&gateway).await, &text(&operator["id"])).await;
    assert_eq!(by_operator.address, format!("/console/audit?actor={}", text(&operator["id"])));
    for unknown in ["cus_0000000000000001", "nobody", "%", "'"] {
        search(&console, unknown).await.assert_shows(200, &["Nothing was found."]);
    }
}

async fn the_portal_finds_only_the_customers_own(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    let other =
        gateway.customer_from(json!({"name": "Globex", "email": "g@example.com", "credits": 50})).await;
    let own_call = keyed_call(&gateway, &customer, "shared").await.transaction_id().to_owned();
    keyed_call(&gateway, &other, "shared").await;
    let their_call = keyed_call(&gateway, &other, "theirs").await.transaction_id().to_owned();
    let portal = Reader::portal(&gateway, &customer.key).await;

    search(&portal, &own_call).await.assert_shows(200, &[&own_call, "POST /door"]);
    let shared = search(&portal, "shared").await;
    assert!(shared.rows("Calls").len() == 1 && shared.html().contains(&own_call));
    for text in [&customer.key_id, &prefix(&gateway, &customer).await] {
        assert_eq!(search(&portal, text).await.rows("Keys").len(), 1, "{text}");
    }

    let (their_prefix, nothing) = (prefix(&gateway, &other).await, search(&portal, "nothing").await);
    nothing.assert_shows(200, &["Nothing was found."]);
    for text in [
        &their_call,
        &other.id,
        &other.key_id,
        &other.key,
        &their_prefix,
        "theirs",
        "Globex",
        "g@example.com",
    ] {
        assert_eq!(search(&portal, text).await.words(), nothing.words(), "{text}");
    }
}

#[tokio::test]
async fn an_id_works_in_the_filters_too() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let (call, other) = (gateway.get(&customer, "/own").await, gateway.customer(100).await);
    gateway.get(&other, "/other").await;
    let (console, prefix) = (Reader::console(&gateway).await, prefix(&gateway, &customer).await);
    let (calls, customers) =
        (console.open("usage").await.button("Filter"), console.open("customers").await.button("Search"));
    for form in [calls.with("customer", call.transaction_id()), customers.with("q", call.transaction_id())] {
        assert_eq!(console.send(&form).await.address, format!("/console/usage/{}", call.transaction_id()));
    }
    assert!(console.send(&customers.with("q", &customer.id)).await.address.ends_with(&page_of(&customer)));
    for (field, text) in [("customer", &customer.id), ("customer", &prefix), ("key", &prefix)] {
        let rows = console.send(&calls.with(field, text)).await.rows("Calls");
        assert!(matches!(&rows[..], [row] if row.contains("/own")), "{field} {text}: {rows:?}");
    }
}

async fn a_customer_is_chosen_by_name(store: Store) {
    let (gateway, _upstream, _) = setup(store, "").await;
    for name in ["Globex", "Globex Korea", "Twin", "Twin"] {
        gateway.get(&gateway.customer_from(json!({"name": name, "credits": 10})).await, "/").await;
    }
    let console = Reader::console(&gateway).await;
    let form = console.open("usage").await.button("Filter");
    let rows = console.send(&form.with("customer", "globex")).await.rows("Calls");
    assert!(matches!(&rows[..], [row] if row.contains("Globex GET")), "{rows:?}");

    let unclear = console.send(&form.with("customer", "Twin")).await;
    unclear.assert_shows(400, &["Choose the one that you mean."]);
    let chosen = console.send(&unclear.button("Filter")).await;
    assert!(matches!(&chosen.rows("Calls")[..], [row] if row.contains("Twin")), "{}", chosen.words());
    assert_eq!(console.send(&chosen.button("Filter")).await.rows("Calls"), chosen.rows("Calls"));

    for list in ["usage", "statements", "payments", "audit"] {
        console.open(&format!("{list}?customer=Globex+Korea")).await.assert_shows(200, &[]);
        console.open(&format!("{list}?customer=Nobody")).await.assert_shows(400, &["No customer was found."]);
    }
}
