use axum::extract::State;
use maud::{Markup, html};
use paystile_ledger::{Allowance, Measure};

use super::AREA;
use super::sign_in::SignedIn;
use crate::api::prices::{Price, UnitPrice, price_list};
use crate::web::widgets::{self, number};
use crate::web::{PageResult, Shared, Ui};

pub async fn show(State(app): Shared, ui: Ui, SignedIn(visitor, _): SignedIn) -> PageResult {
    let snapshot = app.snapshot.load();
    app.require_plan(&snapshot, &visitor.customer.plan)?;
    let customer = &visitor.customer;
    let prices = price_list(&snapshot.config, &customer.plan, |route| customer.prices.as_ref()?.get(route));
    let body = html! { section.card { (table(&ui, prices)) } };
    Ok(AREA.page(&ui, &ui.t("prices"), html! {}, body))
}

pub fn table(ui: &Ui, prices: Vec<Price>) -> Markup {
    let rows = prices.into_iter().map(|price| {
        html! {
            td { (price.route) }
            td {
                code { @if let Some(method) = &price.method { (method) " " } (price.path) }
                @for condition in &price.when { p.hint { code { (condition) } } }
            }
            td.number {
                (number(price.price))
                @if let Some(metered) = &price.metered {
                    @for unit in &metered.units {
                        p.hint { (ui.fill(rate_text(unit), &[("credits", number(unit.credits)), ("per", number(unit.per)), ("unit", unit.name.clone())])) }
                    }
                    p.hint { (ui.fill("at-most", &[("credits", number(metered.max))])) }
                    @if metered.has_fallback {
                        p.hint { (ui.fill("without-counts", &[("credits", number(metered.fallback))])) }
                    }
                    @if let Some(least) = metered.min_balance {
                        p.hint { (ui.fill("needs-balance", &[("credits", number(least))])) }
                    }
                }
            }
        }
    });
    html! {
        (widgets::table(ui, &ui.t("prices"), &["field-route", "request", "#credits-a-call"], "no-routes", rows))
        p.hint { (ui.t("errors-are-free")) }
    }
}

/// A unit's name may be for `per` of what it counts, such as "megabytes".
fn rate_text(unit: &UnitPrice) -> &'static str {
    match unit.measure {
        Some(Measure::Bytes) if unit.name != "bytes" => "per-bytes",
        Some(Measure::Seconds) if unit.name != "seconds" => "per-seconds",
        _ => "per-unit",
    }
}

pub fn allowance(ui: &Ui, allowance: &Allowance) -> String {
    let zone = allowance.time_zone.iana_name().unwrap_or("UTC").to_owned();
    ui.fill(
        &format!("allowance-{}", allowance.every.as_str()),
        &[("credits", number(allowance.credits)), ("zone", zone)],
    )
}
