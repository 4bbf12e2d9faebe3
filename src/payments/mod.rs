//! Top-ups through Stripe Payment Links.

mod amount;
mod event;
mod links;

pub use amount::in_whole_units;
pub use event::finished_session;
pub use links::{BuyLink, buy_links, top_up_url};
