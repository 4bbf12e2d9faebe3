//! The operator's name on customers' pages and mail.

use super::*;
use crate::reload::hang_up;

const LOGO: &str = r#"<svg xmlns="http://www.w3.org/2000/svg"><circle r="9"/></svg>"#;
const BRAND: &str = r#"
    [brand]
    name = "Maps <&> Routes"
    logo = "logo.svg"
    support_email = "help@example.com"
    docs_url = "https://docs.example.com/start"
    terms_url = "https://example.com/terms"
"#;

#[tokio::test]
async fn customers_see_the_brand_in_place_of_paystile() {
    let upstream = Upstream::start().await;
    let builder = Gateway::builder(&upstream.url).file("logo.svg", LOGO);
    let gateway = builder.config(CONFIG).config(FOLDER).config(BRAND).start().await;
    let (stranger, (owner, customer)) = (Browser::stranger(&gateway), sign_up(&gateway, OWNER).await);
    let public = ["", "pricing", "signup", "join", "confirm?ticket=spent"].map(|path| (&stranger, path));
    for (browser, path) in
        public.into_iter().chain(["", "keys", "team", "prices", "usage"].map(|path| (&owner, path)))
    {
        let page = browser.get(path).await;
        for part in [
            "Maps &lt;&amp;&gt; Routes",
            "mailto:help@example.com",
            "https://docs.example.com/start",
            "https://example.com/terms",
        ] {
            assert!(page.text().contains(part), "{part} on {path:?}: {}", page.text());
        }
        assert!(!page.text().contains("Paystile"), "{path:?}: {}", page.text());
    }

    let page = stranger.get("pricing").await;
    let image = page.text().split("<img ").nth(1).unwrap();
    let source = image.split(r#"src=""#).nth(1).unwrap().split('"').next().unwrap();
    let logo = gateway.anonymous(Method::GET, source).fetch().await;
    assert_eq!((logo.header("content-type"), logo.text()), (Some("image/svg+xml"), LOGO));

    let (_, mail) = invite(&gateway, &customer, DEVELOPER, "developer").await;
    assert!(
        mail.header("subject").contains("Maps <&> Routes") && mail.body.contains("help@example.com"),
        "{mail:?}"
    );
    assert!(
        mail.header("from").ends_with("<api@example.com>") && !format!("{mail:?}").contains("Paystile"),
        "{mail:?}"
    );
    assert!(Browser::console(&gateway).await.get("").await.text().contains("Paystile"));
}

#[tokio::test]
async fn the_brand_the_sender_and_the_trial_reload() {
    let (mut gateway, _upstream) = start(Store::Sqlite, "").await;
    let browser = Browser::stranger(&gateway);
    assert!(browser.get("pricing").await.text().contains("Paystile"));
    gateway.reconfigure("brand.name = 'Maps'\nmail.from = 'maps@example.com'\nsignup.credits = 70");
    hang_up(&mut gateway.process, "reloaded").await;

    assert!(!browser.get("pricing").await.text().contains("Paystile"));
    ask_to_sign_up(&browser, OWNER).await;
    let mail = only_mail(&gateway).await;
    assert!(mail.header("from") == "maps@example.com" && mail.header("subject").contains("Maps"), "{mail:?}");
    confirm(&browser, &mail).await;
    assert_eq!(column(&gateway.list("/v1/customers").await, "balance"), [70]);
}
