//! What each mail says. It is plain text, and what a user typed is only ever in its body.

use paystile_engine::{AccountLink, Content, Language, Notice};

use crate::config::Config;
use crate::language::{message, number};
use crate::payments::{top_up_url, with_currency};

pub const SIGN_IN_PATH: &str = "/_paystile/sign-in";
pub const CONFIRM_PATH: &str = "/_paystile/confirm";

pub struct Text {
    pub subject: String,
    pub body: String,
    /// Those of its links, which no error may repeat.
    pub secrets: Vec<String>,
}

pub fn compose(config: &Config, public_url: &str, language: Language, content: Content) -> Text {
    let say = |id: &str, arguments: &[(&str, &str)]| {
        let arguments = arguments.iter().copied().chain([("brand", config.brand.name.as_str())]);
        message(language, &format!("mail-{id}"), arguments).unwrap_or_default()
    };
    let mut secrets = Vec::new();
    let mut link = |path: &str, secret: String| {
        let url = format!("{public_url}{path}?ticket={secret}");
        secrets.push(secret);
        url
    };
    let (kind, mut paragraphs) = match content {
        Content::Confirmation { secret } => (
            "confirmation",
            vec![say("confirmation", &[]), link(CONFIRM_PATH, secret), say("link-rule", &[])],
        ),
        Content::SignIn(links) => {
            let links = links.into_iter().map(|AccountLink { account, secret }| {
                format!("{}\n{}", link(SIGN_IN_PATH, secret), say("account", &[("account", &account)]))
            });
            (
                "sign-in",
                [say("sign-in", &[])].into_iter().chain(links).chain([say("link-rule", &[])]).collect(),
            )
        }
        Content::Invitation(AccountLink { account, secret }) => {
            let (link, account) = (link(SIGN_IN_PATH, secret), say("account", &[("account", &account)]));
            ("invitation", vec![say("invitation", &[]), format!("{link}\n{account}"), say("link-rule", &[])])
        }
        Content::Notice { customer, notice } => {
            let top_up = format!("{}\n{}", say("top-up", &[]), top_up_url(config, public_url, customer.id));
            let portal = format!("{}\n{public_url}/_paystile/", say("see-account", &[]));
            let (kind, news, next) = match notice {
                Notice::BalanceLow { balance } => {
                    ("low", say("low", &[("credits", &number(balance))]), top_up)
                }
                Notice::BalanceEmpty => ("empty", say("empty", &[]), top_up),
                Notice::LimitReached { credit_limit } => {
                    ("limit", say("limit", &[("credits", &number(credit_limit))]), portal)
                }
                Notice::Payment { credits, paid } => {
                    let paid = paid.map(|(amount, currency)| {
                        say("paid", &[("money", &with_currency(amount, &currency))])
                    });
                    let added = credits.map(|credits| say("added", &[("credits", &number(credits))]));
                    let lines = [Some(say("payment", &[])), paid, added];
                    ("payment", Vec::from_iter(lines.into_iter().flatten()).join("\n"), portal)
                }
            };
            (kind, vec![news, next, say("account", &[("account", &customer.name)])])
        }
    };
    paragraphs.extend(
        config.brand.support_email.as_ref().map(|email| say("support", &[("email", email.as_ref())])),
    );
    Text { subject: say(&format!("{kind}-subject"), &[]), body: paragraphs.join("\n\n") + "\n", secrets }
}
