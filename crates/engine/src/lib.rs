mod settings;

pub use settings::{Database, Durability};
