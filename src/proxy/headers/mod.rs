//! How the gateway changes headers on their way to the upstream and back.

pub mod cors;
mod hop_by_hop;
pub mod locations;
pub mod request;
pub mod response;
