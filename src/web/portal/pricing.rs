//! What a stranger would get and pay.

use maud::html;

use super::{AREA, HOME, join, prices, signup};
use crate::web::widgets::{card, number};
use crate::web::{PageResult, Ui};

const SECONDS_A_DAY: u64 = 24 * 60 * 60;

pub async fn show(ui: Ui) -> PageResult {
    let (terms, config) = (signup::terms(&ui)?, &ui.snapshot.config);
    let packs = Vec::from_iter(
        config.stripe.iter().flat_map(|stripe| &stripe.packs).filter(|pack| pack.url.is_some()),
    );
    let body = html! {
        section.card {
            @if !terms.credits.is_zero() { p {
                (ui.fill("trial-credits", &[("credits", number(terms.credits))]))
                @if let Some(lasts) = terms.credits_expire_after {
                    " " (ui.fill("trial-lasts", &[("days", number(lasts.as_secs().div_ceil(SECONDS_A_DAY)))]))
                }
            } }
            .tools {
                a.button.primary href=(signup::PATH) { (ui.t("sign-up")) }
                a.button href=(HOME) { (ui.t("sign-in")) }
            }
        }
        (join::plan(&ui, config, &terms.plan))
        @if !packs.is_empty() {
            (card(&ui.t("packs"), html! { ul.plain { @for pack in packs { li {
                (prices::pack(&ui, pack.credits, pack.plan.as_deref(), pack.has_own_label.then_some(&pack.label)))
            } } } }))
        }
    };
    Ok(AREA.open_page(&ui, &ui.t("pricing"), body))
}
