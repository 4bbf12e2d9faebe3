//! TLS to PostgreSQL.

use std::fs;

use crate::support::*;

/// Has the server present `certificate`, and refuse plain connections from now on.
async fn require_tls(gateway: &Gateway, certificate: &Certificate) {
    // The server writes the files itself, because it insists on owning its key.
    let write = |name: &str, text: &str| {
        format!(
            "DO $$ BEGIN EXECUTE format('COPY (SELECT unnest(string_to_array(%L, chr(10)))) TO %L',
             '{text}', current_setting('data_directory') || '/{name}'); END $$"
        )
    };
    let pem = |name| fs::read_to_string(certificate.file(name)).unwrap();
    for statement in [
        write("server.crt", &pem("cert")),
        write("server.key", &pem("key")),
        "COPY (SELECT WHERE false) TO PROGRAM 'chmod 600 server.key'".to_owned(),
        write("pg_hba.conf", "hostssl all all 127.0.0.1/32 trust"),
        "ALTER SYSTEM SET ssl = on".to_owned(),
        "SELECT pg_reload_conf()".to_owned(),
    ] {
        gateway.database.execute(&statement).await;
    }
    let refused =
        async || verify(gateway, "localhost", "sslmode=disable").await.stderr.contains("pg_hba.conf");
    eventually("the server to refuse plain connections", refused).await;
}

fn url(gateway: &Gateway, host: &str, parameters: &str) -> String {
    format!("{}?{parameters}", gateway.database.url().replace("127.0.0.1", host))
}

async fn verify(gateway: &Gateway, host: &str, parameters: &str) -> Output {
    run(&mut gateway.command(&["verify", "--database", &url(gateway, host, parameters)])).await
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_sslmode_checks_what_libpq_checks() {
    let (mut gateway, _upstream, customer) = setup(Store::Postgres, "").await;
    verify(&gateway, "localhost", "sslmode=require").await.assert_failure(&["does not support TLS"]);
    let (certificate, other) = (Certificate::issued(), Certificate::issued());
    require_tls(&gateway, &certificate).await;
    let mode = |mode, trusted: &Certificate| format!("sslmode={mode}&sslrootcert={}", trusted.file("ca"));

    for parameters in ["", "sslmode=prefer", "sslmode=require", &mode("verify-ca", &certificate)] {
        verify(&gateway, "127.0.0.1", parameters).await.success();
    }
    for name in ["prefer", "require", "verify-ca", "verify-full"] {
        verify(&gateway, "localhost", &mode(name, &other))
            .await
            .assert_failure(&["invalid peer certificate"]);
    }
    let full = mode("verify-full", &certificate);
    verify(&gateway, "127.0.0.1", &full).await.assert_failure(&["not valid for name"]);
    let system = url(&gateway, "localhost", "sslrootcert=system");
    for (trusted, code) in [(&certificate, 0), (&other, 1)] {
        let mut command = gateway.command(&["verify", "--database", &system]);
        assert_eq!(run(command.env("SSL_CERT_FILE", trusted.file("ca"))).await.code, Some(code));
    }

    gateway.reconfigure(&format!("server.database = {:?}", url(&gateway, "localhost", &full)));
    gateway.restart().await;
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 90));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_self_signed_certificate_is_its_own_root_until_it_expires() {
    for (last_year, code) in [(2999, 0), (2001, 1)] {
        let (gateway, _upstream, _) = setup(Store::Postgres, "").await;
        let certificate = Certificate::self_signed(last_year);
        require_tls(&gateway, &certificate).await;
        let parameters = format!("sslmode=verify-full&sslrootcert={}", certificate.file("ca"));
        let output = verify(&gateway, "localhost", &parameters).await;
        assert_eq!((output.code, output.stderr.contains("Expired")), (Some(code), code == 1), "{output:?}");
    }
}
