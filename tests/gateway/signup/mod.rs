//! Sign-up, mail and teams. Mail goes to a folder here; the Python checks send it to a real server.

mod bounds;
mod brand;
mod commands;
mod folder;
mod links;
mod mail;
mod notices;
mod teams;
mod trials;

pub use self::folder::Mail;
use crate::forms::Reader;
use crate::pages::Browser;
use crate::support::*;

const PUBLIC_URL: &str = "https://api.example.com";
const OWNER: &str = "owner@example.com";
const DEVELOPER: &str = "developer@example.com";

const CONFIG: &str = r#"
    server = { public_url = "https://api.example.com", trusted_proxies = ["127.0.0.1"] }
    plans.trial = { title = "Trial plan", low_balance = 10 }
    signup = { plan = "trial", credits = 30, credits_expire_after = "30d", per_address = 1000 }
    mail.from = "Example API <api@example.com>"
"#;
const FOLDER: &str = "mail.folder = 'mail'";

/// A gateway with sign-up and no customers.
async fn start(store: Store, config: &str) -> (Gateway, Upstream) {
    let upstream = Upstream::start().await;
    let builder = Gateway::builder(&upstream.url).store(store).config(CONFIG).config(FOLDER);
    (builder.config(config).start().await, upstream)
}

/// The mail since the last call. It waits for the outbox to empty, so no mail means that none will come.
async fn mails(gateway: &Gateway) -> Vec<Mail> {
    eventually("the mail to be sent", async || gateway.list("/v1/mail-deliveries").await.is_empty()).await;
    Mail::take_from(&gateway.directory().join("mail"))
}

async fn only_mail(gateway: &Gateway) -> Mail {
    let [mail] = mails(gateway).await.try_into().unwrap();
    mail
}

async fn assert_no_mail(gateway: &Gateway) {
    let mails = mails(gateway).await;
    assert!(mails.is_empty(), "{mails:#?}");
}

/// Gives 303 if it is taken.
async fn ask_to_sign_up(browser: &Browser, email: &str) -> Answer {
    browser.submit("signup", &[("name", "Kiosks"), ("email", email)]).await
}

async fn confirm(browser: &Browser, mail: &Mail) -> Answer {
    browser.submit("confirm", &[("ticket", &mail.ticket("confirm"))]).await
}

/// The key that a page shows once.
#[track_caller]
pub fn shown_key(page: &Answer) -> String {
    assert_eq!(page.status, 200, "{page:?}");
    let input = page.text().split('<').find(|tag| tag.contains(r#" id="secret""#)).expect("no key is shown");
    input.split(r#"value=""#).nth(1).unwrap().split('"').next().unwrap().to_owned()
}

/// Goes through sign-up. Returns the owner's browser, and the customer with its first key.
async fn sign_up_with(browser: Browser, gateway: &Gateway, email: &str) -> (Browser, Customer) {
    assert_eq!(ask_to_sign_up(&browser, email).await.status, 303);
    let welcome = confirm(&browser, &only_mail(gateway).await).await;
    let id = text(&gateway.list("/v1/customers").await[0]["id"]);
    (browser.with_session(&welcome), newest_key(gateway, &id, &welcome).await)
}

async fn sign_up(gateway: &Gateway, email: &str) -> (Browser, Customer) {
    sign_up_with(Browser::stranger(gateway), gateway, email).await
}

async fn newest_key(gateway: &Gateway, customer_id: &str, page: &Answer) -> Customer {
    let key = shown_key(page);
    let key_id = text(&gateway.list(&format!("/v1/customers/{customer_id}/keys")).await[0]["id"]);
    Customer { id: customer_id.to_owned(), key, key_id }
}

/// The operator invites a user. Returns the user's id and the invitation.
async fn invite(gateway: &Gateway, customer: &Customer, email: &str, role: &str) -> (String, Mail) {
    let user = gateway.admin_post(&customer.path("/users"), json!({"email": email, "role": role})).await;
    (text(&user.json(201)["id"]), only_mail(gateway).await)
}

/// A user who has accepted, and their browser.
async fn join(gateway: &Gateway, customer: &Customer, email: &str, role: &str) -> (String, Browser) {
    let (id, invitation) = invite(gateway, customer, email, role).await;
    (id, Browser::stranger(gateway).sign_in("ticket", &invitation.ticket("sign-in")).await)
}

async fn is_signed_in(browser: &Browser) -> bool {
    match browser.get("keys").await.status {
        200 => true,
        303 => false,
        status => panic!("the keys page gave {status}"),
    }
}

fn is_korean(text: &str) -> bool {
    text.chars().any(|letter| ('가'..='힣').contains(&letter))
}
