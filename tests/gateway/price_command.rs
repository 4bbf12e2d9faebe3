//! `paystile price` and `paystile init --recipe`, with no gateway running.

use std::fs;

use tempfile::TempDir;

use crate::support::*;

const EVENTS: &str = concat!(
    "data: {\"choices\":[{\"delta\":{\"content\":\"안녕\"}}]}\n\n",
    "data: {\"usage\":{\"prompt_tokens\":1001,\"completion_tokens\":7,\"prompt_tokens_details\":{\"cached_tokens\":401}}}\n\n",
);

async fn with_recipe(name: &str) -> TempDir {
    let directory = TempDir::new().unwrap();
    let config = cli(&directory, &format!("init --recipe {name}")).await.success();
    fs::write(directory.path().join("paystile.toml"), config).unwrap();
    directory
}

async fn cli(directory: &TempDir, arguments: &str) -> Output {
    run(paystile(directory.path()).args(arguments.split(' '))).await
}

#[tokio::test]
async fn every_recipe_is_a_valid_config_for_the_given_upstream() {
    for (name, base) in [("openai", "/v1"), ("anthropic", ""), ("gemini", "/v1beta/"), ("mcp", "/mcp")] {
        let directory = with_recipe(name).await;
        assert!(cli(&directory, "check").await.success().contains("is valid"));
        let config =
            cli(&directory, &format!("init --recipe {name} --upstream https://api.example.com{base}")).await;
        assert!(config.success().contains("\nurl = \"https://api.example.com\"\n"), "{name}");
    }
}

#[tokio::test]
async fn the_arithmetic_is_the_same_however_the_files_were_saved() {
    let directory = with_recipe("openai").await;
    let savings: [fn(&str) -> Vec<u8>; 3] = [
        |text| text.into(),
        |text| format!("\u{feff}{text}").replace('\n', "\r\n").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for save in savings {
        fs::write(directory.path().join("body"), save("{\"model\": \"large\"}\n")).unwrap();
        fs::write(directory.path().join("events"), save(EVENTS)).unwrap();
        let shown =
            cli(&directory, "price POST /v1/chat/completions --body body --response events").await.success();
        for line in [
            "Route: chat-large",
            "price 0 + 1800 + 120.3 + 0 + 105 = 2026, rounded up",
            "Charge: 2026 credits",
        ] {
            assert!(shown.contains(line), "{shown}");
        }
    }
}

#[tokio::test]
async fn it_says_why_a_call_would_be_refused_or_free() {
    let directory = with_recipe("mcp").await;
    fs::write(directory.path().join("call"), r#"{"method":"tools/call","params":{"name":"search"}}"#)
        .unwrap();
    fs::write(directory.path().join("failed"), r#"{"result":{"isError":true}}"#).unwrap();
    assert!(cli(&directory, "price post /mcp --body call").await.success().contains("Charge: 5 credits"));
    assert!(
        cli(&directory, "price POST /mcp --body call --response failed")
            .await
            .success()
            .contains("error_in_body")
    );
    cli(&directory, "price POST /mcp").await.assert_failure(&["400 no_matching_route", "tools/call"]);
    cli(&directory, "price POST /mcp --body absent").await.assert_failure(&["cannot read absent"]);
    cli(&directory, "price POST /mcp --plan gold").await.assert_failure(&["--plan", "default"]);
    cli(&directory, "price GET /other").await.assert_failure(&["no route"]);
}
