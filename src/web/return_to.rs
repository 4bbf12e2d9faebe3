//! Takes a reader who is not signed in to the sign-in page, and back afterwards.

use std::time::Duration;

use axum::extract::Request;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::HeaderMap;

use super::cookie::{self, Cookie};
use super::layout::Area;
use super::{Done, Ui, submission};
use crate::app::App;

const COOKIE: &str = "paystile_return";
/// Long enough to wait for a link by mail.
const COOKIE_LASTS: Duration = Duration::from_mins(30);

fn cookie_of(area: Area) -> Cookie<'static> {
    Cookie { name: COOKIE, path: area.home() }
}

pub async fn sign_in_first(app: &App, ui: &Ui, area: Area, sign_in_page: &str, request: Request) -> Done {
    // A download would leave the sign-in page in view, so it leads back to its form.
    let (mut page, mut notice) = (ui.query.link(ui.path.trim_end_matches(".csv"), &[]), None);
    if !ui.is_get {
        let (form_page, cookie) = submission::without_session(app, ui, area, request).await;
        (page, notice) = (form_page, Some(cookie));
    }
    let back = cookie_of(area).header(ui, &URL_SAFE_NO_PAD.encode(page), COOKIE_LASTS);
    Done::at(sign_in_page).setting([back]).setting(notice)
}

/// `session` is the new session's cookie.
pub fn after_sign_in(ui: &Ui, area: Area, headers: &HeaderMap, session: String) -> Done {
    let kept = cookie::get(headers, COOKIE);
    let page = kept.and_then(|page| String::from_utf8(URL_SAFE_NO_PAD.decode(page).ok()?).ok());
    let page = page.filter(|page| area.has_address(page)).unwrap_or_else(|| area.home().to_owned());
    Done::at(page).setting([session]).setting(kept.map(|_| cookie_of(area).removal(ui)))
}
