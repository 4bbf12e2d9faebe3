//! Each target takes any bytes, and panics if the product reads them wrongly.

#![warn(dead_code, unused_imports)]

mod blocks;
mod events;
mod forms;
mod frames;
mod headers;
mod http1;
mod journal;
mod json;
mod paths;
mod sheet;
mod values;

type Target = fn(&[u8]);

pub const TARGETS: [(&str, Target); 12] = [
    ("blocks", blocks::check),
    ("events", events::check),
    ("form", forms::check_url_encoded),
    ("frames", frames::check),
    ("headers", headers::check),
    ("http1", http1::check),
    ("journal", journal::check),
    ("json", json::check),
    ("multipart", forms::check_multipart),
    ("paths", paths::check),
    ("sheet", sheet::check),
    ("values", values::check),
];

/// The same bytes as several reads. Their size follows from the length, which the fuzzer varies.
fn pieces(data: &[u8]) -> impl Iterator<Item = &[u8]> {
    data.chunks(1 + data.len() % 7)
}
