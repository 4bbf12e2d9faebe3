//! The JSON scanner, and the edit that asks an OpenAI stream for its usage, against serde_json.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use http::{HeaderMap, Uri};
use paystile_ledger::{Pointer, Text, Value};
use serde_json::Value as Json;

use super::pieces;
use crate::inspection::json::{Document, Mode, Scanner};
use crate::inspection::openai::{SELECTORS, ask_for_usage};
use crate::inspection::request::{Needs, RequestInspector};
use crate::inspection::tree::{NodeId, Tree};

const POINTERS: [&str; 8] = ["", "/a", "/1", "/\"", "/~1é", "/a/1", "/1/a", "/0/a/a"];

/// With the node of each pointer.
pub static TREE: LazyLock<(Arc<Tree>, [NodeId; 8])> = LazyLock::new(|| {
    let mut tree = Tree::default();
    let nodes = POINTERS.map(|pointer| tree.add(&Pointer::parse(pointer).unwrap()));
    (Arc::new(tree), nodes)
});

static MEASURING_TREE: LazyLock<Arc<Tree>> = LazyLock::new(|| {
    let mut tree = Tree::default();
    tree.add_text(&Pointer::to_member("a"));
    Arc::new(tree)
});

static OPENAI: LazyLock<Arc<RequestInspector>> =
    LazyLock::new(|| RequestInspector::new(Needs { noted: SELECTORS.to_vec(), ..Needs::default() }).unwrap());

pub fn check(data: &[u8]) {
    for (tree, mode) in [(&TREE.0, Mode::Response), (&*MEASURING_TREE, Mode::ArrayAsStream)] {
        assert_eq!(found(scan(tree, mode, pieces(data))), found(scan(tree, mode, [data])));
    }
    let documents = scan(&TREE.0, Mode::Request, pieces(data));
    let Ok(parsed) = serde_json::from_slice::<Json>(data) else { return };
    let [document] = &documents[..] else { panic!("one document was read as {}", documents.len()) };
    compare(document, &parsed);
    for found in &document.found {
        assert_same(&found.value, &serde_json::from_slice(&data[found.span.clone()]).unwrap());
    }
    check_usage_is_asked_for(data, parsed);
}

fn scan<'a>(tree: &Arc<Tree>, mode: Mode, pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<Document> {
    let (mut scanner, mut documents) = (Scanner::new(Arc::clone(tree), mode), Vec::new());
    for piece in pieces.into_iter().chain([&b"\n"[..]]) {
        scanner.feed(piece, &mut |document| documents.push(std::mem::take(document)));
        scanner.open_text_length();
    }
    documents
}

fn found(documents: Vec<Document>) -> Vec<(NodeId, Value, Range<usize>)> {
    let found = documents.into_iter().flat_map(|document| document.found);
    found.map(|found| (found.node, found.value, found.span)).collect()
}

/// `document` is from a scanner of requests on [`TREE`].
pub fn compare(document: &Document, parsed: &Json) {
    let (tree, nodes) = &*TREE;
    for (pointer, &node) in POINTERS.iter().zip(nodes) {
        match (document.at(node), parsed.pointer(pointer)) {
            _ if document.doubt(tree, node).is_some() => {}
            (Some(found), Some(expected)) => assert_same(&found.value, expected),
            (found, expected) => assert!(found.is_none() && expected.is_none(), "{pointer}"),
        }
    }
}

fn assert_same(ours: &Value, theirs: &Json) {
    match theirs {
        Json::Null => assert_eq!(*ours, Value::Null),
        Json::Bool(flag) => assert_eq!(*ours, Value::Bool(*flag)),
        Json::String(text) => assert_eq!(*ours, Value::Text(Text::whole(text.as_bytes()))),
        Json::Array(items) => assert_eq!(*ours, Value::List { items: items.len() as u64 }),
        Json::Object(_) => assert_eq!(*ours, Value::Object),
        Json::Number(_) => {
            let Value::Number(text) = ours else { panic!("{ours:?} is not {theirs}") };
            assert!(
                text.is_cut || text.start.parse::<Json>().unwrap() == *theirs,
                "{ours:?} is not {theirs}"
            );
        }
    }
}

/// A request for a stream is refused, or asks for its usage and is otherwise unchanged.
fn check_usage_is_asked_for(body: &[u8], mut expected: Json) {
    let request = OPENAI.inspect(&Uri::from_static("/"), &HeaderMap::new(), body, body.len() as u64);
    let Ok(edit) = ask_for_usage("/completions", body, &request) else { return };
    let mut sent = body.to_vec();
    if let Some((range, text)) = edit {
        sent.splice(range, text.bytes());
    }
    if expected.get("stream") == Some(&Json::Bool(true)) {
        expected["stream_options"]["include_usage"] = true.into();
    }
    assert_eq!(serde_json::from_slice::<Json>(&sent).unwrap(), expected);
}
