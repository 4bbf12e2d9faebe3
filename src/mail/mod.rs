//! Mail to customers: its text, and its way to the mail server.

mod text;
mod transport;

pub use text::{CONFIRM_PATH, SIGN_IN_PATH, compose};
pub use transport::{Mailer, SendError};
