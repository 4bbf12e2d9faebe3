//! Every config example in the README and docs/ loads.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::support::*;

/// Valid as a password, a token and a webhook secret.
const SECRET: &str = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWYwMTIz";

/// Each `toml` block with the line that it starts on.
fn examples(page: &str) -> Vec<(usize, String)> {
    let mut lines = page.lines().map(str::trim).zip(1..);
    let mut examples = Vec::new();
    while let Some((_, start)) = lines.find(|(line, _)| *line == "```toml") {
        let block = lines.by_ref().map(|(line, _)| line).take_while(|line| *line != "```");
        examples.push((start, Vec::from_iter(block).join("\n")));
    }
    examples
}

/// Points each `.pem` path at a real certificate, or at its key if the name says so.
fn with_files(example: &str, certificate: &Certificate) -> String {
    let paths = example.split(['"', '=', '&']).filter(|word| word.ends_with(".pem"));
    paths.fold(example.to_owned(), |example, path| {
        example.replace(path, &certificate.file(if path.contains("key") { "key" } else { "cert" }))
    })
}

/// An example may leave out its upstream, and every variable and PEM file that it names exists.
async fn check(example: &str) -> Output {
    let certificate = Certificate::issued();
    let example = with_files(example, &certificate);
    let upstream =
        if example.contains("[upstreams") { "" } else { "[upstreams.api]\nurl = 'http://127.0.0.1:3000'" };
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("paystile.toml"), format!("{example}\n{upstream}")).unwrap();
    let variables = example.split("${").skip(1).filter_map(|rest| Some((rest.split_once('}')?.0, SECRET)));
    run(paystile(directory.path()).arg("check").envs(variables)).await
}

#[tokio::test]
async fn every_config_example_loads() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let (mut checked, mut failures) = (0, Vec::new());
    for page in pages.chain([root.join("README.md")]) {
        let examples = examples(&fs::read_to_string(&page).unwrap());
        for (line, example) in examples.iter().filter(|(_, example)| !example.starts_with("[dependencies]")) {
            let output = check(example).await;
            checked += 1;
            if output.code != Some(0) {
                failures.push(format!("{}:{line}: {}", page.display(), output.stderr));
            }
        }
    }
    assert!(checked > 0, "no example was found");
    assert!(failures.is_empty(), "{}", failures.concat());
}
