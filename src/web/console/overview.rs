use axum::extract::State;
use maud::{Markup, html};
use paystile_engine::{Action, GroupBy, SummaryFilter, Totals};
use paystile_ledger::Day;

use super::{AREA, HOME, earnings};
use crate::api::admin::upstreams::{self, SwitchPosition, UpstreamStatus};
use crate::api::extract::Id;
use crate::api::staff::Staff;
use crate::web::chart::{Days, Measure};
use crate::web::widgets::{self, NOTHING, card, number};
use crate::web::{FormResult, PageResult, Shared, Ui, done, links};

const PERIODS: [u16; 3] = [7, 30, 90];
const MEASURES: [Measure; 4] = [Measure::Calls, Measure::Credits, Measure::ErrorRate, Measure::Latency];
const LEADERS: usize = 5;

pub async fn show(State(app): Shared, ui: Ui) -> PageResult {
    let engine = &app.engine;
    let count =
        PERIODS.into_iter().find(|days| ui.query.text("days") == Some(days.to_string())).unwrap_or(30);
    let days = Days::read(engine, None, count).await?;
    let period = SummaryFilter {
        from: Some(Day(engine.today().0 - i64::from(count) + 1)),
        ..SummaryFilter::default()
    };
    let mut routes = engine.usage().leaders(GroupBy::Route, period.clone(), LEADERS).await?;
    routes.retain(earnings::is_route);
    let earned = earnings::section(engine, &ui, &days, period.clone()).await?;
    let debts = earnings::debts(engine, &ui).await?;
    let customers = engine.usage().leaders(GroupBy::Customer, period, LEADERS).await?;
    let names = engine
        .customers()
        .names(customers.iter().filter_map(|totals| totals.group.parse().ok()).collect())
        .await?;

    let periods = html! {
        @for days in PERIODS {
            a.button href={ "?days=" (days) } aria-current=[(days == count).then_some("true")] {
                (ui.fill("last-days", &[("days", days.to_string())]))
            }
        }
    };
    let customer = |id: &str| html! { @if let Ok(id) = id.parse() { (links::customer(&names, id)) } };
    let route = |name: &str| links::route(&ui, AREA, name);
    let body = html! {
        (earned)
        (debts)
        .figures { @for measure in MEASURES { (widgets::figure(&ui.t(measure.name()), &measure.text(&days.total()))) } }
        .columns {
            @for measure in MEASURES { (days.chart(&ui, measure)) }
            (leaders(&ui, "top-customers", "customer", &customers, customer))
            (leaders(&ui, "top-routes", "field-route", &routes, route))
        }
        (days.table(&ui, AREA))
        (upstream_card(&ui, &upstreams::statuses(&app)))
    };
    Ok(AREA.page(&ui, &ui.t("overview"), periods, body))
}

fn leaders(ui: &Ui, title: &str, column: &str, totals: &[Totals], link: impl Fn(&str) -> Markup) -> Markup {
    let rows = totals.iter().map(|totals| {
        html! { td.clip { (link(&totals.group)) } td.number { (number(totals.calls)) } td.number { (number(totals.credits)) } }
    });
    card(&ui.t(title), widgets::table(ui, &ui.t(title), &[column, "#calls", "#credits"], "no-calls", rows))
}

fn upstream_card(ui: &Ui, upstreams: &[UpstreamStatus]) -> Markup {
    let rows = upstreams.iter().map(|upstream| {
        let path = |action: &str| AREA.path(&format!("upstreams/{}/{action}", upstream.name));
        html! {
            td {
                (upstream.name)
                @for server in &upstream.servers { p.hint {
                    code { (server.url) } " " (widgets::badge(ui, "server", if server.healthy { "active" } else { "failed" }))
                } }
            }
            td { (widgets::badge(ui, "breaker", upstream.breaker.state)) }
            td.number { @if let Some(rate) = upstream.breaker.failure_rate { (format!("{rate:.0}%")) } @else { (NOTHING) } }
            td.number { (number(upstream.in_flight)) " / " (number(upstream.max_concurrent_calls)) }
            td.number { (number(upstream.waiting)) }
            td.actions {
                @if ui.may(Action::SwitchBreaker) && upstream.breaker.state != "forced_open" { (widgets::confirmed_action(ui, &path("open"), "force-open", &upstream.name)) }
                @if ui.may(Action::SwitchBreaker) && upstream.breaker.state != "closed" { (widgets::action(ui, &path("close"), "close-breaker")) }
            }
        }
    });
    let columns = ["field-name", "breaker", "#failure-rate", "#bulkhead", "#waiting", "actions"];
    card(&ui.t("upstreams"), widgets::table(ui, &ui.t("upstreams"), &columns, "no-upstreams", rows))
}

pub async fn force_open(State(app): Shared, Staff(engine): Staff, Id(name): Id<String>) -> FormResult {
    upstreams::switch(&app, &engine, &name, SwitchPosition::ForcedOpen).await?;
    done(HOME, "forced-open", &[("name", &name)])
}

pub async fn close(State(app): Shared, Staff(engine): Staff, Id(name): Id<String>) -> FormResult {
    upstreams::switch(&app, &engine, &name, SwitchPosition::Closed).await?;
    done(HOME, "closed", &[("name", &name)])
}
