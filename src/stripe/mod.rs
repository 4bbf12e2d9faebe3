//! Top-ups through Stripe Payment Links.

mod amount;
mod links;
mod webhook;

pub use amount::in_whole_units;
pub use links::{BuyLink, buy_links, top_up_url};
pub use webhook::receive;
