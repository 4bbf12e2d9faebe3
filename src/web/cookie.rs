//! The pages' cookies. Every name starts with `paystile_`, the prefix that the proxy hides from upstreams.

use std::time::Duration;

use super::Ui;
pub use crate::cookies::get;

pub struct Cookie<'a> {
    pub name: &'a str,
    pub path: &'a str,
}

impl Cookie<'_> {
    /// The value of `Set-Cookie`.
    pub fn header(&self, ui: &Ui, value: &str, lasts: Duration) -> String {
        let (Self { name, path }, seconds) = (self, lasts.as_secs());
        let secure = if ui.is_https { "; Secure" } else { "" };
        format!("{name}={value}; Path={path}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}")
    }

    pub fn removal(&self, ui: &Ui) -> String {
        self.header(ui, "", Duration::ZERO)
    }
}
