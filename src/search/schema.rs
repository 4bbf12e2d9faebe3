//! The index's mapping, its documents and the query over them.
//!
//! Text is folded and cut into trigrams here and not by an analyzer, so that the index agrees with the database
//! whatever its own Unicode tables say.

use paystile_engine::{IndexDocument, IndexQuery};
use serde_json::{Value, json};

/// Rises when the same customer gives another document, so that an older index is filled again.
pub const FORMAT: u64 = 2;

const GRAM: usize = 3;

/// Each field has the type that the server would guess, so this also fits an index that a write created.
pub fn mapping() -> Value {
    let text = json!({"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 1024}}});
    json!({"properties": {
        "name": text, "email": text, "external_id": text, "plan": text, "invite_code": text, "status": text,
        "position": {"type": "long"},
        "trigrams": {"type": "text"},
    }})
}

pub fn document(IndexDocument { customer, search_text, .. }: &IndexDocument) -> Value {
    json!({
        "name": customer.name,
        "email": customer.email,
        "external_id": customer.external_id,
        "plan": customer.plan,
        "invite_code": customer.invite_code,
        "status": customer.status,
        "position": customer.id.position(),
        "trigrams": trigrams(search_text).join(" "),
    })
}

/// Doubled, since deleting a document leaves a tombstone one version higher, which the next change must exceed.
pub fn version(document: &IndexDocument) -> i64 {
    document.version.saturating_mul(2)
}

pub fn query(query: &IndexQuery) -> Value {
    let words = json!({"bool": {"filter": Vec::from_iter(query.words.iter().map(|word| containing(word)))}});
    let code = json!({"term": {"invite_code.keyword": query.invite_code}});
    let mut conditions = vec![json!({"bool": {"should": [words, code]}})];
    conditions.extend(query.filter.plan.as_ref().map(|plan| json!({"term": {"plan.keyword": plan}})));
    conditions.extend(query.before.map(|id| json!({"range": {"position": {"lt": id.position()}}})));
    json!({
        "query": {"bool": {"filter": conditions, "must_not": {"ids": {"values": query.unsent}}}},
        "sort": {"position": "desc"},
        "size": query.size,
        "_source": false,
        "track_total_hits": false,
    })
}

fn containing(word: &str) -> Value {
    let grams = trigrams(word);
    match grams.get(..grams.len().saturating_sub(GRAM - 1)) {
        Some(whole @ [_, ..]) => json!({"match_phrase": {"trigrams": whole.join(" ")}}),
        _ => json!({"prefix": {"trigrams": hex::encode(word)}}),
    }
}

/// One trigram starts at each character, so the last two are shorter. Hex makes each a single token for the
/// standard analyzer.
fn trigrams(text: &str) -> Vec<String> {
    let gram = |start: usize| text[start..].chars().take(GRAM).collect::<String>();
    text.char_indices().map(|(start, _)| hex::encode(gram(start))).collect()
}
