//! The overview's money: revenue, cost and margin, and what customers owe.

use maud::{Markup, html};
use paystile_engine::{Engine, GroupBy, Problem, SummaryFilter, Totals};
use paystile_ledger::Currency;

use super::AREA;
use crate::web::chart::{Days, Measure};
use crate::web::widgets::{self, card, figure, number};
use crate::web::{Ui, links, money};

const ROUTES: usize = 20;
const DEBTORS: usize = 5;

/// `period` is that of `days`. Cost and margin need a credit's value.
pub async fn section(
    engine: &Engine,
    ui: &Ui,
    days: &Days,
    period: SummaryFilter,
) -> Result<Markup, Problem> {
    let Some(currency) = ui.currency else { return Ok(html! {}) };
    let mut routes = engine.usage().leaders(GroupBy::Route, period, ROUTES).await?;
    routes.retain(is_route);
    let total = days.total();
    let rest = rest(&total, &routes);
    let has_rest = rest.calls > 0 || rest.refunded > 0 || rest.earned > Some(0);

    let table = |title: &str, first: &str, rows: Vec<Markup>| {
        let mut columns = vec![first, "#calls", "#charged", "#refunded", "#revenue"];
        columns.extend(ui.worth.iter().flat_map(|_| ["#cost", "#margin"]));
        widgets::table_with_total(ui, title, &columns, "no-calls", rows, Some(cells(ui, currency, &total)))
    };
    let by_route = routes.iter().map(|route| {
        html! { td.clip { (links::route(ui, AREA, &route.group)) } (cells(ui, currency, route)) }
    });
    let by_route = by_route
        .chain(has_rest.then(|| html! { td { (ui.t("other-revenue")) } (cells(ui, currency, &rest)) }));
    Ok(html! {
        .figures {
            (figure(&ui.t("revenue"), &Measure::Revenue(currency).text(&total)))
            @if let Some(worth) = ui.worth {
                (figure(&ui.t("cost"), &worth.rounded(total.cost)))
                (figure(&ui.t("margin"), &Measure::Margin(worth).text(&total)))
            }
            (money::figure(ui, "credits-refunded", total.refunded))
        }
        .columns {
            (days.chart(ui, Measure::Revenue(currency)))
            @if let Some(worth) = ui.worth { (days.chart(ui, Measure::Cost(worth))) }
        }
        (card(&ui.t("by-route"), html! {
            (table(&ui.t("by-route"), "field-route", by_route.collect()))
            p.hint { (ui.t("revenue-rule")) }
        }))
    })
}

pub fn is_route(totals: &Totals) -> bool {
    !matches!(totals.group.as_str(), Totals::REPAYMENTS | Totals::SUBSCRIPTIONS)
}

/// What no listed route has: the smaller routes, repayments and subscriptions.
fn rest(total: &Totals, routes: &[Totals]) -> Totals {
    let left = |part: fn(&Totals) -> u64| routes.iter().map(part).fold(part(total), u64::saturating_sub);
    Totals {
        calls: left(|totals| totals.calls),
        credits: left(|totals| totals.credits),
        refunded: left(|totals| totals.refunded),
        cost: left(|totals| totals.cost),
        earned: Some(left(|totals| totals.earned.unwrap_or(0))),
        ..Totals::default()
    }
}

fn cells(ui: &Ui, currency: Currency, totals: &Totals) -> Markup {
    html! {
        @for count in [totals.calls, totals.credits, totals.refunded] { td.number { (number(count)) } }
        td.number { (Measure::Revenue(currency).text(totals)) }
        @if let Some(worth) = ui.worth {
            td.number { (worth.rounded(totals.cost)) }
            td.number { (Measure::Margin(worth).text(totals)) }
        }
    }
}

pub async fn debts(engine: &Engine, ui: &Ui) -> Result<Markup, Problem> {
    let debts = engine.repayments().debts(DEBTORS).await?;
    if debts.total == 0 && ui.currency.is_none() {
        return Ok(html! {});
    }
    let names = engine.customers().names(debts.largest.iter().map(|&(id, _)| id).collect()).await?;
    let rows = debts.largest.iter().map(|&(id, owed)| {
        html! { td.clip { (links::customer(&names, id)) } td.number { (money::credits(ui, owed.get())) } }
    });
    let (title, total) =
        (ui.t("owed-now"), html! { td.number { (money::credits(ui, debts.total.unsigned_abs())) } });
    Ok(card(
        &title,
        widgets::table_with_total(ui, &title, &["largest-debts", "#owed"], "nothing-owed", rows, Some(total)),
    ))
}
