//! An address that a request gives never leads out of its area. No test here follows a redirect to one.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::*;

fn outside(home: &str) -> Vec<String> {
    let other_area = if home == "/console/" { "/_paystile/keys" } else { "/console/staff" };
    let whole = ["https://other.example/", "//other.example/", "/\\other.example", "/", "keys", other_area];
    let after_home =
        ["../v1/customers", "%2e%2e/v1", "..\\v1", ".\t./v1", "a/../..//other.example", "a\r\nX: y", "키"];
    let lookalikes = [format!("{}x/", home.trim_end_matches('/')), format!("//other.example{home}")];
    let whole = whole.into_iter().map(str::to_owned);
    whole.chain(after_home.map(|rest| format!("{home}{rest}"))).chain(lookalikes).collect()
}

/// Addresses, each with where it must lead.
fn cases(home: &str) -> Vec<(String, String)> {
    let inside = format!("{home}usage?route=any");
    outside(home)
        .into_iter()
        .map(|address| (address, home.to_owned()))
        .chain([(inside.clone(), inside)])
        .collect()
}

#[tokio::test]
async fn a_refusal_or_a_question_leads_only_to_a_page_of_the_area() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    for (reader, list) in key_pages(&gateway, &customer).await {
        let page = reader.open(&list).await;
        for form in [page.button("Create key").with("cap", "many"), page.button("Revoke")] {
            for (address, expected) in cases(reader.home) {
                let answer = reader.post(&form.with("form_page", &address)).await;
                assert_eq!(answer.header("location"), Some(&*expected), "{address:?}");
            }
        }
    }
}

#[tokio::test]
async fn signing_in_leads_only_to_a_page_of_the_area() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let readers = key_pages(&gateway, &customer).await;
    for ((reader, list), secret) in readers.iter().zip([ADMIN_TOKEN, &customer.key]) {
        let form = reader.open(list).await.button("Create key");
        let destination = async || {
            reader.post(&reader.sign_in_form(secret).await).await.header("location").unwrap().to_owned()
        };
        for (address, expected) in cases(reader.home) {
            reader.cookies.lock().clear();
            reader.post(&form.with("form_page", &address)).await;
            assert_eq!(destination().await, expected, "the form had {address:?}");

            reader.cookies.lock().insert("paystile_return".to_owned(), URL_SAFE_NO_PAD.encode(&address));
            assert_eq!(destination().await, expected, "the cookie had {address:?}");
        }
    }
}

#[tokio::test]
async fn signing_in_leads_to_the_page_that_was_asked_for_and_not_to_a_download() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, "").await;
    for address in ["usage?route=any", "usage.csv?route=any"] {
        let reader = Reader::stranger_at_console(&gateway);
        reader.open(address).await.assert_lacks(&[UNCHANGED]);
        assert_eq!(reader.sign_in(ADMIN_TOKEN).await.address, "/console/usage?route=any");
    }
}
