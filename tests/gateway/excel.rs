//! CSV exports for Excel, which needs a byte-order mark to read UTF-8.

use crate::support::*;

on_each_store!(an_export_has_a_mark_only_when_asked);

async fn an_export_has_a_mark_only_when_asked(store: Store) {
    let (gateway, _upstream, other) = setup(store, "").await;
    let customer = gateway.customer_from(json!({"name": "한빛전자", "credits": 100})).await;
    for caller in [&customer, &other] {
        gateway.get(caller, "/").await.json(200);
        gateway.final_row(caller).await;
    }
    let get = async |path: &str, query: &str| {
        let url = format!("{path}?customer={}{query}", customer.id);
        if path.starts_with("/v1") {
            gateway.admin_get(&url).await
        } else {
            gateway.get(&customer, &url).await
        }
    };
    for (path, command) in [
        ("/v1/usage.csv", &["usage", "export"][..]),
        ("/v1/statements.csv", &["statement", "--csv"]),
        ("/_paystile/v1/usage.csv", &[]),
    ] {
        let plain = get(path, "").await.text().to_owned();
        assert!(plain.starts_with(char::is_lowercase) && plain.lines().count() == 2, "{plain}");
        let marked = format!("\u{feff}{plain}");
        for (query, expected) in [("&excel=true", &marked), ("&excel=false", &plain), ("&excel=", &plain)] {
            let export = get(path, query).await;
            assert_eq!(export.text(), expected, "{path} {query}");
            assert_eq!(export.header("content-type"), Some("text/csv; charset=utf-8"));
        }
        get(path, "&excel=yes").await.assert_invalid("excel");
        get(path, "&excel=true&exel=true").await.assert_invalid("exel");
        get(path.trim_end_matches(".csv"), "&excel=true").await.assert_invalid("excel");

        if !command.is_empty() {
            let command = [command, &["--customer", &customer.id]].concat();
            assert_eq!(gateway.cli(&command).await.success(), plain);
            assert_eq!(gateway.cli(&[&command[..], &["--excel"]].concat()).await.success(), marked);
        }
    }
    let statements = gateway.cli(&["statement", "--excel"]).await.success();
    assert!(
        statements.starts_with("\u{feff}customer_id,") && statements.contains("한빛전자"),
        "{statements}"
    );
}
