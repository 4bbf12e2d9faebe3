//! Fuzz targets for the parsers and decoders that Paystile has written itself. See README.md.
//!
//! Those are private to their crates, so their files are included here, under the module paths that they expect.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a target fails by panicking")]
#![allow(dead_code, unused_imports, reason = "the product uses the rest of the included files")]

extern crate self as paystile_engine;

mod stand_ins;
mod targets;

pub use targets::TARGETS;

#[path = "../../../src/cli/import/cells.rs"]
mod cells;
#[path = "../../../src/cookies.rs"]
mod cookies;
#[path = "../../../src/proxy/socket/direction.rs"]
mod direction;
#[path = "../../../src/proxy/socket/frames.rs"]
mod frames;
#[path = "../../../src/upstream/grpc_request.rs"]
mod grpc_request;
#[path = "../../../src/header_list.rs"]
mod header_list;
#[path = "../../../src/proxy/headers/hop_by_hop.rs"]
mod hop_by_hop;
#[path = "../../../src/proxy/keys.rs"]
mod keys;
#[path = "../../../src/proxy/headers/locations.rs"]
mod locations;
#[path = "../../../crates/engine/src/model/mod.rs"]
mod model;
#[path = "../../../src/cli/import/sheet.rs"]
mod sheet;
#[path = "../../../src/signature.rs"]
mod signature;

use stand_ins::{ImportRow, config, output, upstream};

#[path = "../../../src/inspection"]
mod inspection {
    #[path = "response/events.rs"]
    pub mod events;
    pub mod json;
    mod names;
    pub mod openai;
    pub mod request;
    pub mod tree;
}

#[path = "../../../src/upstream/http1"]
mod http1 {
    pub mod body;
    mod fault;
    pub mod head;

    pub use fault::Fault;
}

#[path = "../../../src/routing"]
mod routing {
    pub mod loose;
    pub mod pattern;
    pub mod template;
    pub mod trie;
}

#[path = "../../../crates/engine/src/books/local/journal"]
mod journal {
    pub mod contents;
    pub mod layout;
    pub mod record;
}

#[path = "../../../crates/engine/src/store"]
mod store {
    pub use crate::stand_ins::{meta, usage_filter};

    #[path = "sqlite/files.rs"]
    pub mod files;

    pub mod blocks {
        use crate::model::StoreError;

        pub mod block;
        pub mod column;
        pub mod index;
        pub mod seal;
    }
}
