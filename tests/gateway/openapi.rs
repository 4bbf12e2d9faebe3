//! `/openapi.json` against its copy in the docs, so that no change to the admin API goes unseen.

use std::{env, fs};

use crate::support::*;

const COPY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/openapi.json");

#[tokio::test]
async fn the_description_is_the_committed_one() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, "").await;
    let served = format!("{:#}\n", gateway.admin_get("/openapi.json").await.json(200));
    if env::var_os("UPDATE_OPENAPI").is_some() {
        fs::write(COPY, &served).unwrap();
    }
    let committed = fs::read_to_string(COPY).unwrap();
    let same =
        served.lines().zip(committed.lines()).take_while(|(served, committed)| served == committed).count();
    let [was, is] = [&committed, &served].map(|text| text.lines().nth(same));
    assert!(
        was == is,
        "/openapi.json differs from docs/openapi.json, first on line {}:\n- {}\n+ {}\n\
         Released routes and fields stay: add to them, but never remove, rename or narrow one.\n\
         If the change is meant, run `UPDATE_OPENAPI=1 cargo test --test gateway openapi` and read the diff.",
        same + 1,
        was.unwrap_or_default(),
        is.unwrap_or_default(),
    );
}
