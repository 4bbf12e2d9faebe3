use axum::extract::State;
use maud::{Markup, html};
use paystile_ledger::{Allowance, Credits, Measure};

use super::AREA;
use super::session::SignedIn;
use crate::api::prices::{Price, UnitPrice, price_list};
use crate::web::widgets::{self, number};
use crate::web::{PageResult, Shared, Ui};

const MILLION: u64 = 1_000_000;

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
                (amount(ui, price.price))
                @if ui.worth.is_some() && !price.price.is_zero() { " " span.unit { "(" (ui.fill(if price.price == Credits::ONE { "one-credit" } else { "in-credits" }, &[("credits", number(price.price))])) ")" } }
                @if let Some((socket, per_ms)) = price.websocket.as_ref().and_then(|socket| Some((socket, socket.per_ms?))) {
                    @let seconds = std::time::Duration::from_millis(per_ms).as_secs_f64();
                    p.hint { (ui.fill("per-period", &[("credits", amount(ui, socket.credits)), ("seconds", number(seconds))])) }
                }
                @if let Some(metered) = &price.metered {
                    @for unit in &metered.units {
                        p.hint { (rate(ui, unit, metered.counts_tokens)) }
                    }
                    p.hint { (ui.fill("at-most", &[("credits", amount(ui, metered.max))])) }
                    @if metered.has_fallback {
                        p.hint { (ui.fill("without-counts", &[("credits", amount(ui, metered.fallback))])) }
                    }
                    @if let Some(least) = metered.min_balance {
                        p.hint { (ui.fill("needs-balance", &[("credits", amount(ui, least))])) }
                    }
                }
            }
        }
    });
    html! {
        (widgets::table(ui, &ui.t("prices"), &["field-route", "request", if ui.worth.is_some() { "#price-a-call" } else { "#credits-a-call" }], "no-routes", rows))
        p.hint {
            @if let Some(worth) = ui.worth { (ui.fill("credit-is-worth", &[("money", worth.exact(Credits::ONE))])) " " }
            (ui.t("errors-are-free"))
        }
    }
}

/// In money if credits have a value.
fn amount(ui: &Ui, credits: Credits) -> String {
    ui.worth.map_or_else(|| number(credits), |worth| worth.exact(credits))
}

/// In money, tokens are quoted by the million where that is exact.
fn rate(ui: &Ui, unit: &UnitPrice, counts_tokens: bool) -> String {
    let a_million =
        unit.credits.get().checked_mul(MILLION).filter(|credits| credits.is_multiple_of(unit.per));
    let a_million = a_million.and_then(|credits| Credits::new(credits.checked_div(unit.per)?).ok());
    let name = ui.find(&format!("{}-{}", if counts_tokens { "tokens" } else { "measure" }, unit.name));
    let tokens = name.clone().filter(|_| counts_tokens && ui.worth.is_some());
    match a_million.zip(tokens) {
        Some((credits, tokens)) => {
            ui.fill("per-million", &[("money", amount(ui, credits)), ("tokens", tokens)])
        }
        None => ui.fill(
            rate_text(unit),
            &[
                ("credits", amount(ui, unit.credits)),
                ("per", number(unit.per)),
                ("unit", name.unwrap_or_else(|| in_words(&unit.name))),
            ],
        ),
    }
}

/// A unit that has no name of its own goes by its JSON pointer, such as `/usage/total_tokens`.
fn in_words(name: &str) -> String {
    match name.strip_prefix('/') {
        Some(pointer) => pointer.rsplit('/').next().unwrap_or(pointer).replace('_', " "),
        None => name.to_owned(),
    }
}

/// A unit's name may be for `per` of what it counts, such as "megabytes".
fn rate_text(unit: &UnitPrice) -> &'static str {
    match unit.measure {
        Some(Measure::Bytes) if unit.name != "bytes" => "per-bytes",
        Some(Measure::Seconds) if unit.name != "seconds" => "per-seconds",
        _ if unit.per == 1 => "per-one",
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

pub fn pack(ui: &Ui, credits: Option<Credits>, plan: Option<&str>, own_label: Option<&String>) -> String {
    let label = own_label.cloned().or_else(|| plan.map(|plan| ui.plan(plan)));
    let credits = credits.map(|credits| ui.fill("in-credits", &[("credits", number(credits))]));
    Vec::from_iter(credits.into_iter().chain(label)).join(" · ")
}
