//! The one place where a price is decided: facts about a call go in, and an exact number of credits comes out.

mod contract;
mod cost;
mod count;
mod format;
mod price;
mod socket;
mod tariff;
mod unit;

pub use contract::{Contract, InvalidContract};
pub use cost::{Cost, Measurement, Work};
pub use count::UnitCount;
pub use format::{BYTES_PER_TOKEN, Format, TextSeen, TokenRates};
pub use price::{OnHangup, Price};
pub use socket::{SocketRate, SocketUse};
pub use tariff::{InvalidTariff, Limits, Tariff};
pub use unit::{Measure, Side, Unit, Unpriceable};
