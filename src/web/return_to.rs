//! Takes a reader who is not signed in to the sign-in page, and back afterwards.

use std::time::Duration;

use axum::extract::{FromRequest, Request};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::HeaderMap;

use super::cookie::{self, Cookie};
use super::fields::Fields;
use super::layout::Area;
use super::submission::{page_of, receipt};
use super::{Done, Ui};

const COOKIE: &str = "paystile_return";
/// Long enough to wait for a link by mail.
const COOKIE_LASTS: Duration = Duration::from_mins(30);

fn cookie_of(area: Area) -> Cookie<'static> {
    Cookie { name: COOKIE, path: area.home() }
}

pub async fn sign_in_first(ui: &Ui, area: Area, sign_in_page: &str, request: Request) -> Done {
    let mut page = ui.here();
    if !ui.is_get {
        page = page_of(&Fields::from_request(request, &()).await.unwrap_or_default(), area);
    }
    // A download would leave the sign-in page in view.
    let back =
        cookie_of(area).header(ui, &URL_SAFE_NO_PAD.encode(page.replacen(".csv", "", 1)), COOKIE_LASTS);
    Done::at(sign_in_page).setting([back]).setting((!ui.is_get).then(|| receipt::signed_out_cookie(ui, area)))
}

/// `session` is the new session's cookie.
pub fn after_sign_in(ui: &Ui, area: Area, headers: &HeaderMap, session: String) -> Done {
    let kept = cookie::get(headers, COOKIE);
    let page = kept.and_then(|page| String::from_utf8(URL_SAFE_NO_PAD.decode(page).ok()?).ok());
    let page = page.filter(|page| area.has_address(page)).unwrap_or_else(|| area.home().to_owned());
    Done::at(page).setting([session]).setting(kept.map(|_| cookie_of(area).removal(ui)))
}
