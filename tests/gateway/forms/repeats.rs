//! A form acts once, however often it is sent.

use super::*;

on_each_store!(
    a_double_click_creates_one_customer,
    a_key_form_that_is_sent_again_shows_the_same_key,
    a_rotation_that_is_sent_again_makes_no_further_key,
    a_form_with_other_values_or_from_a_new_page_acts_again,
    a_form_is_remembered_across_a_restart,
);

async fn a_double_click_creates_one_customer(store: Store) {
    let (gateway, _upstream, _) = setup(store, "").await;
    let console = Reader::console(&gateway).await;
    let form = console.open("customers/new").await.button("Create customer");
    let form = form.with("name", "Kiosks").with("credits", "70");
    let (first, second) = tokio::join!(console.post(&form), console.post(&form));
    assert_eq!((first.status, first.header("location")), (303, second.header("location")));
    console.send(&form).await.assert_shows(200, &[SENT_BEFORE, "The customer “Kiosks” was created."]);
    assert_eq!(column(&gateway.list("/v1/customers").await, "balance"), [70, 100]);
}

async fn a_key_form_that_is_sent_again_shows_the_same_key(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    for (reader, list) in key_pages(&gateway, &customer).await {
        let (form, before) = (reader.open(&list).await.button("Create key"), keys(&gateway, &customer).await);
        let (first, second) = (reader.send(&form).await, reader.send(&form).await);
        first.assert_lacks(&[SENT_BEFORE]);
        second.assert_shows(200, &[SENT_BEFORE]);
        assert_eq!(first.secret(), second.secret());
        assert_eq!(call_with(&gateway, &second.secret().unwrap()).await.status, 200);
        assert_eq!(keys(&gateway, &customer).await.len(), before.len() + 1);
    }
}

async fn a_rotation_that_is_sent_again_makes_no_further_key(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    for (reader, list) in key_pages(&gateway, &customer).await {
        let (old, before) = (gateway.new_key(&customer.id).await, keys(&gateway, &customer).await);
        let asked = reader.send(&reader.open(&list).await.form(&format!("{}/rotate", old.key_id))).await;
        let form = asked.button("Yes, go ahead");
        let (first, second) = (reader.send(&form).await, reader.send(&form).await);
        second.assert_shows(200, &[SENT_BEFORE]);
        assert_eq!(first.secret().unwrap(), second.secret().unwrap());
        assert_eq!(keys(&gateway, &customer).await.len(), before.len() + 1);
    }
}

async fn a_form_with_other_values_or_from_a_new_page_acts_again(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    let console = Reader::console(&gateway).await;
    let open = async || console.open(&page_of(&customer)).await.button("Grant").with("credits", "500");
    let first = open().await;
    let other = first.with("reason", "Outage").with("expires_at", "2999-01-31");
    for (form, balance) in [(&first, 600), (&other, 1100), (&open().await, 1600)] {
        assert_eq!(console.send(form).await.notice().unwrap(), "Credits granted to “Acme”: 500.");
        assert_eq!(gateway.balance(&customer).await, balance);
    }
    console.send(&first).await.assert_shows(200, &[SENT_BEFORE]);
    assert_eq!(gateway.balance(&customer).await, 1600);
}

async fn a_form_is_remembered_across_a_restart(store: Store) {
    let (mut gateway, _upstream, customer) = setup(store, "").await;
    let console = Reader::console(&gateway).await;
    let form = console.open(&page_of(&customer)).await.button("Grant").with("credits", "5");
    console.send(&form).await;
    gateway.restart().await;
    console.copy_at(&gateway).send(&form).await.assert_shows(200, &[SENT_BEFORE]);
    assert_eq!(gateway.balance(&customer).await, 105);
    assert_eq!(gateway.list("/v1/audit?action=grant.create").await.len(), 1);
}

async fn race_twenty_copies(nodes: &[&Gateway], customer: &Customer) {
    for (reader, list) in key_pages(nodes[0], customer).await {
        let (form, before) = (reader.open(&list).await.button("Create key"), keys(nodes[0], customer).await);
        let copies = Vec::from_iter(nodes.iter().cycle().take(20).map(|node| reader.copy_at(node)));
        let answers = join_all(copies.iter().map(|copy| copy.post(&form))).await;
        assert_eq!(keys(nodes[0], customer).await.len(), before.len() + 1);

        let mut pages = Vec::new();
        // Each reads its page from the node after the one that it posted to.
        for ((copy, answer), node) in copies.iter().zip(&answers).zip(nodes.iter().cycle().skip(1)) {
            assert_eq!(answer.status, 303, "{}", words(answer.text()));
            pages.push(copy.copy_at(node).open(answer.header("location").unwrap()).await);
        }
        let key = pages[0].secret().unwrap();
        assert_eq!(Vec::from_iter(pages.iter().filter_map(Page::secret)), [key.as_str(); 20]);
        assert_eq!(pages.iter().filter(|page| page.words().contains(SENT_BEFORE)).count(), 19);
        assert_eq!(call_with(nodes[0], &key).await.status, 200);
    }
}

#[tokio::test]
async fn twenty_racing_copies_make_one_key_and_all_show_it() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    race_twenty_copies(&[&gateway], &customer).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn twenty_racing_copies_on_two_nodes_make_one_key_and_all_show_it() {
    let (first, upstream, customer) = setup(Store::Postgres, "").await;
    let second = Gateway::builder(&upstream.url).start_on(first.database.clone()).await;
    race_twenty_copies(&[&first, &second], &customer).await;
}

#[tokio::test]
async fn a_links_button_can_be_pressed_twice_but_not_from_another_page() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let url = text(&gateway.admin_post(&customer.path("/sign-in-links"), json!({})).await.json(201)["url"]);
    let link = &url[url.find("/_paystile/").unwrap()..];
    let (preview, reader) = (Reader::stranger(&gateway), Reader::stranger(&gateway));
    let previewed = preview.open(link).await.button("Sign in");
    let form = reader.open(link).await.button("Sign in");
    // A double click drops the first answer, with its cookie.
    reader.copy_at(&gateway).post(&form).await;
    reader.send(&form).await.assert_shows(200, &["Acme", "Sign out"]);
    preview.send(&previewed).await.assert_shows(401, &["Sign in to your account"]);
}
