//! `paystile customer import`, and the route behind it.

use sha2::{Digest, Sha256};

use crate::support::*;

on_each_store!(
    imported_customers_call_with_their_old_keys,
    a_clash_names_its_line_and_nothing_is_kept,
    a_failure_after_the_first_thousand_rows_keeps_none,
    auto_codes_avoid_those_later_in_the_file,
    a_plan_matches_in_any_case_if_only_one_fits,
);

async fn start(store: Store, config: &str) -> (Gateway, Upstream) {
    let upstream = Upstream::start().await;
    (Gateway::builder(&upstream.url).store(store).config(config).start().await, upstream)
}

async fn import(gateway: &Gateway, file: impl AsRef<[u8]>, flags: &[&str]) -> Output {
    std::fs::write(gateway.directory().join("list.csv"), file).unwrap();
    gateway.cli(&[&["customer", "import", "list.csv", "--json"], flags].concat()).await
}

async fn call(gateway: &Gateway, key: &str) -> Answer {
    gateway.anonymous(Method::GET, "/").bearer_auth(key).fetch().await
}

async fn imported_customers_call_with_their_old_keys(store: Store) {
    let (mut gateway, upstream) = start(store, "plans.pro = {}").await;
    let file = format!(
        "name,external_id,plan,credits,key,key_sha256\nPlain,crm-1,pro,100,old-1,\nHashed,,,50,,{}\nKeyless,,,,,\n",
        hex::encode_upper(Sha256::digest("old-2"))
    );
    let rehearsed = import(&gateway, &file, &["--dry-run"]).await.json();
    assert_eq!(rehearsed, json!({"customers": 3, "keys": 2, "dry_run": true}));
    assert_eq!((gateway.list("/v1/customers").await.len(), call(&gateway, "old-1").await.status), (0, 401));

    assert_eq!(
        import(&gateway, &file, &[]).await.json(),
        json!({"customers": 3, "keys": 2, "dry_run": false})
    );
    assert_eq!(call(&gateway, "old-1").await.receipt(), (200, 10, 90));
    let seen = upstream.last_request();
    assert_eq!(
        (seen.header("x-paystile-external-id"), seen.header("x-paystile-plan")),
        (Some("crm-1"), Some("pro"))
    );
    let customers = gateway.list("/v1/customers").await;
    assert_eq!(column(&customers, "name"), ["Keyless", "Hashed", "Plain"]);
    assert!(gateway.list(&format!("/v1/customers/{}/keys", text(&customers[0]["id"]))).await.is_empty());

    gateway.restart().await;
    assert_eq!(call(&gateway, "old-2").await.receipt(), (200, 10, 40));
    gateway.verify().await.success();
}

async fn a_clash_names_its_line_and_nothing_is_kept(store: Store) {
    let (gateway, _upstream) = start(store, "").await;
    for (heading, value, again) in [
        ("email", "é@example.com", "É@Example.com"),
        ("external_id", "crm-1", "crm-1"),
        ("invite_code", "0042", "0042"),
        ("key", "secret-1", "secret-1"),
    ] {
        let twice = import(&gateway, format!("name,{heading}\r\nA,{value}\r\n\r\nB,{again}\r\n"), &[]).await;
        twice.assert_failure(&[&format!("line 4: `{heading}` is the same as on line 2")]);
        import(&gateway, format!("name,{heading}\nFirst,{value}"), &[]).await.success();
        let stored = import(&gateway, format!("name,{heading}\nA,\nB,{again}"), &["--dry-run"]).await;
        stored.assert_failure(&["line 3: ", "1 error"]);
        assert!(!(twice.stderr + &stored.stderr).contains("secret-1"));
    }
    assert_eq!(column(&gateway.list("/v1/customers").await, "name"), ["First"; 4]);
}

async fn a_failure_after_the_first_thousand_rows_keeps_none(store: Store) {
    let (gateway, _upstream) =
        start(store, r#"plans.default.allowance = { credits = 5, every = "month" }"#).await;
    let rows: String = (0..2100).map(|number| format!("Customer {number},key-{number},100\n")).collect();
    let file = format!("name,key,credits\n{rows}");
    let overflowing = import(&gateway, format!("{file}Rich,,9007199254740991\n"), &[]).await;
    overflowing.assert_failure(&["line 2102: `credits` would take the balance past"]);
    assert_eq!((gateway.list("/v1/customers").await.len(), call(&gateway, "key-0").await.status), (0, 401));

    assert_eq!(import(&gateway, file, &[]).await.json()["keys"], 2100);
    for key in ["key-0", "key-1000", "key-2099"] {
        assert_eq!(call(&gateway, key).await.receipt(), (200, 10, 95));
    }
    gateway.verify().await.success();
}

async fn auto_codes_avoid_those_later_in_the_file(store: Store) {
    let (gateway, _upstream) = start(store, "").await;
    let chosen: String = (0..1000).map(|code| format!("Chosen,{code:04}\n")).collect();
    import(&gateway, format!("name,invite_code\n{}{chosen}", "Auto,auto\n".repeat(200)), &[]).await.success();
    let codes = column(&gateway.list("/v1/customers").await, "invite_code");
    assert_eq!(codes.iter().map(text).collect::<std::collections::HashSet<_>>().len(), 1200);
}

async fn a_plan_matches_in_any_case_if_only_one_fits(store: Store) {
    let (gateway, _upstream) = start(store, "plans = { Team = {}, pro = {}, PRO = {} }").await;
    import(&gateway, "name,plan\nA,Pro", &[]).await.assert_failure(&["line 2: `plan`", "PRO", "pro"]);
    import(&gateway, "name,plan\nA,DEFAULT\nB,team\nC,pro\nD,PRO", &[]).await.success();
    assert_eq!(column(&gateway.list("/v1/customers").await, "plan"), ["PRO", "pro", "Team", "default"]);
}

#[tokio::test]
async fn the_column_or_a_flag_says_what_a_mark_means() {
    let (gateway, _upstream) = start(Store::Sqlite, "").await;
    let file = |[first, second]: [&str; 2]| format!("name,credits\nA,\"{first}\"\nB,\"{second}\"\n");
    for (cells, flags, balances) in [
        (["50,000", "1,500,000"], &[][..], [50_000, 1_500_000]),
        (["1.500.000", "50.250"], &[], [1_500_000, 50_250]),
        (["50,000", "12.00"], &[], [50_000, 12]),
        (["50,000", "7"], &["--decimal-mark", "."], [50_000, 7]),
        (["50,000", "1.500"], &["--decimal-mark", ","], [50, 1500]),
        (["50.000", "1500.000"], &["--decimal-mark", "."], [50, 1500]),
    ] {
        import(&gateway, file(cells), flags).await.success();
        let newest = column(&gateway.list("/v1/customers").await, "balance");
        assert_eq!([&newest[1], &newest[0]], balances, "{cells:?}");
    }
    for (cells, flags, words) in [
        (["50,000", "7"], &[][..], &["line 2", "ambiguous", "--decimal-mark"][..]),
        (["1,500,000", "50.000"], &[], &["line 3", "ambiguous"]),
        (["1,500,000", "0,500"], &[], &["line 3", "whole number"]),
        (["7", "50,250"], &["--decimal-mark", ","], &["line 3", "whole number"]),
        (["7", "1.500.000"], &["--decimal-mark", "."], &["line 3", "`.` for decimals"]),
    ] {
        import(&gateway, file(cells), flags).await.assert_failure(words);
    }
    let mixed = "name;credits\nA;1,500,000\nB;1.500.000\nC;50,000";
    import(&gateway, mixed, &[]).await.assert_failure(&["line 4", "ambiguous"]);
    assert_eq!(gateway.list("/v1/customers").await.len(), 12);
}

#[tokio::test]
async fn a_flag_says_which_column_a_heading_is() {
    let (gateway, _upstream) = start(Store::Sqlite, "").await;
    let file = "고객 목록\n#;회사명;Name;잔액 (크레딧);\ncrm-1;가람;Sales;500;\n";
    let all =
        "--column name=회사명 --column external_id=# --column credits=잔액(크레딧) --ignore-column name";
    let with = async |flags: &str| import(&gateway, file, &Vec::from_iter(flags.split(' '))).await;
    import(&gateway, "회사명\n가람", &[]).await.assert_failure(&["--column name="]);
    with("--column name=회사명").await.assert_failure(&["line 2", "\"#\"", "--column"]);
    with("--column name=상호").await.assert_failure(&["heading `상호`"]);
    with(&format!("{all} --column email=메일")).await.assert_failure(&["no heading \"메일\""]);
    with(&format!("{all} --column plan=회사명")).await.assert_failure(&["two meanings"]);
    with(all.trim_end_matches(" --ignore-column name")).await.assert_failure(&["`name` is there twice"]);
    let unknown = with("--column 회사명=name").await;
    assert!(unknown.code == Some(2) && unknown.stderr.contains("one of name, email"), "{}", unknown.stderr);

    // As macOS may spell it.
    with(&all.replace('명', "\u{1106}\u{1167}\u{11bc}")).await.success();
    let expected = json!({"name": "가람", "external_id": "crm-1", "balance": 500});
    assert_fields(&gateway.list("/v1/customers").await[0], expected);
}

#[tokio::test]
async fn a_workbook_is_to_be_saved_as_csv() {
    let (gateway, _upstream) = start(Store::Sqlite, "").await;
    for start in [&b"PK\x03\x04\x14\0\x06\0\x08\0\xa4\x9b"[..], b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"] {
        for flags in [&[][..], &["--encoding", "windows-1252"]] {
            let refused = import(&gateway, start, flags).await;
            refused.assert_failure(&["workbook", "save the sheet as CSV"]);
            assert!(!refused.stderr.contains("encoding"), "{}", refused.stderr);
        }
    }
}

#[tokio::test]
async fn every_way_of_saving_gives_the_same_customers() {
    let clean = "name,invite_code,credits\n가람,0007,1200\n\"Birch, Ltd\",,0\n";
    let korean = encoding_rs::EUC_KR.encode(clean).0;
    let saved: [(&[u8], &[&str]); 7] = [
        (clean.as_bytes(), &[]),
        ("\u{feff}name,invite_code,credits\r\n가람,0007,1200\r\n\"Birch, Ltd\",,0\r\n,,\r\n".as_bytes(), &[]),
        ("sep=;\nname;invite_code;credits;\n가람;0007;1.200,00;\nBirch, Ltd;;0;".as_bytes(), &[]),
        ("credits\tname\tinvite_code\r1 200\t가람\t=\"0007\"\r0\tBirch,\u{a0}Ltd\t\r".as_bytes(), &[]),
        ("Clients, May\n\n Name ,Invite Code,CREDITS\n가람 , 0007,1200\n\"Birch, Ltd\",,0\n".as_bytes(), &[]),
        (
            "name,Notes,invite_code,credits\n가람,\"a\nb\",0007,1200\n\"Birch, Ltd\",,,0".as_bytes(),
            &["--ignore-column", "notes"],
        ),
        (&korean, &["--encoding", "CP949"]),
    ];
    for (file, flags) in saved {
        let (gateway, _upstream) = start(Store::Sqlite, "").await;
        import(&gateway, file, flags).await.success();
        let customers = gateway.list("/v1/customers").await;
        let read = json!(["name", "invite_code", "balance"].map(|field| column(&customers, field)));
        assert_eq!(
            read,
            json!([["Birch, Ltd", "가람"], [null, "0007"], [0, 1200]]),
            "{}",
            file.escape_ascii()
        );
    }
}

#[tokio::test]
async fn a_bad_file_is_refused_with_its_line_and_cause() {
    let (gateway, _upstream) = start(Store::Sqlite, "").await;
    let files: [(&[u8], &[&str]); _] = [
        (b"", &["heading `name`"]),
        (b"name\n", &["no customer"]),
        (b"name,phone\nA,1", &["line 1", "\"phone\"", "--ignore-column"]),
        (b"name,email,E-Mail\nA,,", &["line 1", "twice"]),
        (b"name\nA\nM\xfcller", &["line 3", "not UTF-8", "--encoding"]),
        (b"Title\n\nname,credits\n\nA,2.5", &["line 5", "credits", "whole number"]),
        (b"name;credits\nA;1.000", &["line 2", "ambiguous"]),
        (b"name,credits\nA,1,000", &["line 2", "no heading"]),
        (b"name,credits\nA,1\n\"B,2\nC,3", &["line 3", "unclosed quote"]),
        (b"name,credits\nA,1\nTotal,1", &["line 3", "total"]),
        (b"A,5\nname,credits\nZ,1", &["line 1", "headings are below"]),
        (b"name,key\nA,1.23457E+15", &["line 2", "rounded"]),
        (b"name,key\nA,NULL", &["line 2", "leave the cell empty"]),
        (b"name,invite_code\nA,7\n,0008", &["line 2", "leading zeros", "line 3: `name`", "2 errors"]),
        (b"name,plan\nA,gold", &["line 2: `plan`"]),
    ];
    for (file, words) in files {
        import(&gateway, file, &[]).await.assert_failure(words);
    }
    assert!(gateway.list("/v1/customers").await.is_empty());
}

#[tokio::test]
async fn the_route_answers_with_plain_json_and_has_a_limit() {
    let (gateway, _upstream) = start(Store::Sqlite, "").await;
    let post = |rows: Value| gateway.admin_post("/v1/customers/import", json!({"customers": rows}));
    let row = json!({"name": "A", "external_id": "1"});
    assert_eq!(post(json!([row])).await.json(200)["customers"], 1);
    let refused = post(json!([{"name": "B"}, row])).await.assert_problem(409, "external_id_taken");
    assert_fields(&refused["errors"][0], json!({"line": 2, "field": "external_id"}));
    post(json!(vec![json!({"name": "C"}); 200_001])).await.assert_problem(413, "too_large");
}
