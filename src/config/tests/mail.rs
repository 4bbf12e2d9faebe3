//! `[mail]`, `[signup]` and `[brand]`.

use std::fs;
use std::time::Duration;

use paystile_engine::Language;
use tempfile::TempDir;

use super::errors::check;
use super::*;

const SERVER: &str = "upstreams.a.url = 'http://a'\nserver.public_url = 'https://api.example.com'\n";
const FROM: &str = "[mail]\nfrom = 'api@example.com'\n";

fn smtp(url: &str) -> Smtp {
    match parse(&format!("{SERVER}{FROM}smtp = '{url}'")).unwrap().mail.unwrap().transport {
        MailTransport::Smtp(server) => server,
        folder => panic!("{folder:?}"),
    }
}

#[test]
fn only_a_relay_on_this_machine_with_no_user_goes_without_tls() {
    use SmtpSecurity::{Plain, StartTls, Tls};
    for (url, host, port, security) in [
        ("smtps://mail.example.com", "mail.example.com", 465, Tls),
        ("smtps://localhost:2465/", "localhost", 2465, Tls),
        ("smtp://mail.example.com", "mail.example.com", 587, StartTls),
        ("smtp://localhost.example.com:25", "localhost.example.com", 25, StartTls),
        ("smtp://192.0.2.1", "192.0.2.1", 587, StartTls),
        ("smtp://user:password@localhost", "localhost", 587, StartTls),
        ("smtp://localhost", "localhost", 25, Plain),
        ("smtp://127.0.0.1:1025", "127.0.0.1", 1025, Plain),
        ("smtp://[::1]", "::1", 25, Plain),
    ] {
        let server = smtp(url);
        assert_eq!((server.host.as_str(), server.port, server.security), (host, port, security), "{url}");
    }
}

#[test]
fn a_login_is_decoded_and_never_shown() {
    let server = smtp("smtps://api%40example.com:${SECRET}%2F%23@mail.example.com");
    assert_eq!(server.login, Some(("api@example.com".to_owned(), format!("{SECRET}/#"))));
    assert!(!format!("{server:?}").contains(SECRET));
}

#[test]
fn defaults_and_values() {
    let before = format!("{SERVER}[plans.trial]\n{FROM}folder = 'out'\n");
    let config = parse(&format!("{before}[signup]")).unwrap();
    let (mail, signup) = (config.mail.unwrap(), config.signup.unwrap());
    assert!(
        matches!(&mail.transport, MailTransport::Folder(folder) if folder.ends_with("etc/out")),
        "{mail:?}"
    );
    assert_eq!((mail.language, config.brand.name.as_str()), (Language::English, "Paystile"));
    let terms =
        |terms: SignupTerms| (terms.plan, terms.credits.get(), terms.credits_expire_after, terms.per_address);
    assert_eq!(terms(signup), ("default".to_owned(), 0, None, 5));

    let signup = "[signup]\nplan = 'trial'\ncredits = 1_000\ncredits_expire_after = '2d'\nper_address = 9";
    let config = parse(&format!("{before}language = 'ko'\n{signup}")).unwrap();
    assert_eq!(config.mail.unwrap().language, Language::Korean);
    assert_eq!(terms(config.signup.unwrap()), ("trial".to_owned(), 1000, Some(Duration::from_hours(48)), 9));
}

#[test]
fn bad_mail_keys() {
    check("upstreams.a.url = 'http://a'\n", &[("[mail]", "mail", "`server.public_url`")]);
    check(
        SERVER,
        &[("[mail]", "mail.from", "missing"), ("mail = { from = 'a@example.com' }", "mail.smtp", "missing")],
    );
    check(
        &format!("{SERVER}[mail]\nfolder = 'out'\n"),
        &[
            ("from = 'Example API'", "mail.from", "an address"),
            ("from = 'a@example.com, b@example.com'", "mail.from", "an address"),
            (r#"from = "a@example.com\nBcc: b@example.com""#, "mail.from", "an address"),
        ],
    );
    check(
        &format!("{SERVER}{FROM}"),
        &[
            ("host = 'a'", "mail.host", "unknown key"),
            ("smtp = 'mail.example.com'", "mail.smtp", "smtps://"),
            ("smtp = 'https://u:hunter2@mail.example.com'", "mail.smtp", "smtps://"),
            ("smtp = 'smtp://u:${SECRET}@mail.example.com?tls=off'", "mail.smtp", "no path or query"),
            ("smtp = 'smtps://u:hunter2/x@mail.example.com'", "mail.smtp", "percent-encode"),
            ("smtp = 'smtps://a'\nfolder = 'out'", "mail.folder", "give one"),
            ("smtp = 'smtps://a'\nca_file = 'missing.pem'", "mail.ca_file", "missing.pem"),
            ("folder = 'out'\nlanguage = 'fr'", "mail.language", "ko"),
        ],
    );
}

#[test]
fn bad_signup_keys() {
    check(SERVER, &[("[signup]", "signup", "`[mail]`")]);
    check(
        &format!("{SERVER}{FROM}folder = 'out'\n[signup]\n"),
        &[
            ("plan = 'pro'", "signup.plan", "unknown plan"),
            ("credits = -1", "signup.credits", "cannot be negative"),
            ("credits_expire_after = '0s'", "signup.credits_expire_after", "longer than zero"),
            ("per_address = 0", "signup.per_address", "from 1 to"),
        ],
    );
}

#[test]
fn bad_brand_keys() {
    let directory = TempDir::new().unwrap();
    let large = directory.path().join("large.png");
    fs::write(&large, vec![0; (1 << 20) + 1]).unwrap();
    check(
        &format!("{SERVER}[brand]\n"),
        &[
            ("name = ' '", "brand.name", "one line"),
            (r#"name = "Maps\r\nBcc: a@example.com""#, "brand.name", "one line"),
            ("logo = 'logo.html'", "brand.logo", ".svg"),
            ("logo = 'missing.png'", "brand.logo", "cannot read"),
            (&format!("logo = '{}'", large.display()), "brand.logo", "1 MiB"),
            ("support_email = 'help'", "brand.support_email", "e-mail address"),
            ("docs_url = 'javascript:alert(1)'", "brand.docs_url", "http"),
            ("terms_url = '/terms'", "brand.terms_url", "http"),
        ],
    );
}
