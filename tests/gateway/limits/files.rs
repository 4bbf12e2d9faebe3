//! The files that commands read.

use std::fs::File;

use super::*;
use crate::init::init;

const API: &str = "openapi: 3.0.0\npaths: { /a: { get: {} } }\n";

#[tokio::test]
async fn a_file_over_64_mib_is_refused() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, "").await;
    File::create(gateway.directory().join("large")).unwrap().set_len((64 << 20) + 1).unwrap();
    gateway.cli(&["customer", "import", "large"]).await.assert_failure(&["large", "over 64 MiB"]);
    for arguments in [["init", "--openapi", "large"], ["check", "--config", "large"]] {
        run(paystile(gateway.directory()).args(arguments)).await.assert_failure(&["large", "over 64 MiB"]);
    }
}

#[tokio::test]
async fn a_document_may_be_nested_100_levels_deep() {
    let nested = |levels: usize| format!("{API}x-deep: {}{}", "[".repeat(levels - 1), "]".repeat(levels - 1));
    init(nested(100), &[]).await.success();
    for levels in [101, 100_000] {
        init(nested(levels), &[]).await.assert_failure(&["100 levels"]);
    }
}

#[tokio::test]
async fn a_document_may_have_50_000_aliases_that_do_not_multiply() {
    let aliases = |count| format!("{API}x-one: &a 1\nx-many:\n{}", "- *a\n".repeat(count));
    init(aliases(50_000), &[]).await.success();
    init(aliases(50_001), &[]).await.assert_failure(&["50000 aliases"]);

    let text = format!("{API}x-one: &a {}\nx-many:\n{}", "x".repeat(100_000), "- *a\n".repeat(1000));
    init(text, &[]).await.assert_failure(&["aliases expand too far"]);
}
