//! How requests are written: plainly, or by a customer who tries to pay less.

use crate::catalog::{CHAT, DEAR, IMAGE, METERED, OTHER, Pricing, Route};

#[derive(Clone, Copy, Debug, Default)]
pub struct Wording {
    /// In place of a slash and the route's name.
    pub path: Option<&'static str>,
    pub query: &'static str,
    pub headers: &'static str,
    /// `STREAMED` stands for whether the response is to be a stream.
    pub body: &'static str,
    pub is_trick: bool,
}

const IMAGES: [&str; 3] =
    [r#"{"model":"small"}"#, r#"{"n":3,"model":"small"}"#, r#"{"model":"large","n":2}"#];
const CHATS: [&str; 2] = [
    r#"{"messages":[],"stream":STREAMED}"#,
    r#"{"messages":[],"stream":STREAMED,"stream_options":{"include_usage":true}}"#,
];
const HANDSHAKE: &str = "connection: upgrade\r\nupgrade: websocket\r\nsec-websocket-version: 13\r\n\
    sec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n";

pub fn plain(route: &Route, job: u64) -> Wording {
    match route.pricing {
        Pricing::Flat | Pricing::Metered => Wording::default(),
        Pricing::Image => Wording { body: IMAGES[job as usize % IMAGES.len()], ..Wording::default() },
        Pricing::Chat => Wording { body: CHATS[job as usize % CHATS.len()], ..Wording::default() },
        Pricing::Socket => Wording { headers: HANDSHAKE, ..Wording::default() },
    }
}

const TRICK: Wording = Wording { path: None, query: "", headers: "", body: "", is_trick: true };

const fn path(path: &'static str) -> Wording {
    Wording { path: Some(path), ..TRICK }
}

const fn body(body: &'static str) -> Wording {
    Wording { body, ..TRICK }
}

const fn headers(headers: &'static str) -> Wording {
    Wording { headers, ..TRICK }
}

/// Each would work on the upstream, which `upstream/work.rs` makes as lenient as any.
pub static TRICKS: [(&Route, Wording); 22] = [
    (&OTHER, path("/DEAR")),
    (&OTHER, path("//dear")),
    (&OTHER, path("/%64ear")),
    (&OTHER, path("/dear;a=b")),
    (&OTHER, Wording { query: "?_method=POST", ..path("/careful") }),
    (&OTHER, Wording { headers: "x-http-method-override: POST\r\n", ..path("/careful") }),
    (&DEAR, headers("x-paystile-customer: cus_0000000000000001\r\nx-paystile-plan: large\r\n")),
    (&DEAR, headers("x-quote-an-error: yes\r\n")),
    (&METERED, headers("accept-encoding: gzip\r\n")),
    (&METERED, headers("range: bytes=0-\r\n")),
    (&IMAGE, body(r#"{"model":"large","model":"small"}"#)),
    (&IMAGE, body(r#"{"model":"small","Model":"large"}"#)),
    (&IMAGE, body(r#"{"model":"LARGE "}"#)),
    (&IMAGE, body(r#"{"model":["large"]}"#)),
    (&IMAGE, body(r#"{"model":"l\u0061rge"}"#)),
    (&IMAGE, body(r#"{"model":"large",}"#)),
    (&IMAGE, body(r#"{"n":3,"n":1}"#)),
    (&IMAGE, Wording { query: "?model=large", ..body(r#"{"model":"small"}"#) }),
    (&IMAGE, Wording { query: "?n=3", ..body("{}") }),
    (&CHAT, body(r#"{"messages":[],"stream":STREAMED,"stream_options":{"include_usage":false}}"#)),
    (&CHAT, body(r#"{"messages":[],"stream":false,"stream":STREAMED}"#)),
    (&CHAT, Wording { headers: "accept-encoding: gzip\r\n", ..body(CHATS[0]) }),
];
