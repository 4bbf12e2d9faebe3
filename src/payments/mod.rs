//! Top-ups and subscriptions through Stripe Payment Links.

mod amount;
mod event;
mod fields;
mod invoice;
mod links;

pub use amount::{in_whole_units, with_currency};
pub use event::read_event;
pub use links::{BuyLink, buy_links, portal_url, top_up_url};
