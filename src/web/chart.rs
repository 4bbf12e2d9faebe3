//! Daily totals as bar charts, and as one table.

use maud::{Markup, html};
use paystile_engine::{Engine, GroupBy, Language, Paging, Problem, SummaryFilter, Totals};
use paystile_ledger::{Currency, Day};

use super::layout::Area;
use super::money::Worth;
use super::widgets::{self, number};
use super::{Ui, links};

const WIDTH: f64 = 480.0;
const HEIGHT: f64 = 200.0;
const LEFT: f64 = 52.0;
const RIGHT: f64 = 18.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 26.0;
const DATE_LABELS: usize = 5;

#[derive(Clone, Copy)]
pub enum Measure {
    Calls,
    Credits,
    ErrorRate,
    Latency,
    Revenue(Currency),
    Cost(Worth),
    Margin(Worth),
    Refunded,
}

impl Measure {
    pub fn name(self) -> &'static str {
        match self {
            Self::Calls => "calls",
            Self::Credits => "credits",
            Self::ErrorRate => "error-rate",
            Self::Latency => "latency",
            Self::Revenue(_) => "revenue",
            Self::Cost(_) => "cost",
            Self::Margin(_) => "margin",
            Self::Refunded => "refunded",
        }
    }

    /// Only for drawing; the figures that are shown come from [`Self::text`].
    fn height(self, totals: &Totals) -> f64 {
        let a_call = |total: u64| total as f64 / totals.calls.max(1) as f64;
        let whole_units =
            |amount: i128, currency: Currency| amount as f64 / f64::from(10_u32.pow(currency.digits()));
        match self {
            Self::Calls => totals.calls as f64,
            Self::Credits => totals.credits as f64,
            Self::ErrorRate => 100.0 * a_call(totals.errors),
            Self::Latency => a_call(totals.duration_ms),
            Self::Revenue(currency) => whole_units(totals.earned.unwrap_or(0).into(), currency),
            Self::Cost(worth) => whole_units(worth.of(totals.cost), worth.currency),
            Self::Margin(worth) => whole_units(margin(worth, totals), worth.currency),
            Self::Refunded => totals.refunded as f64,
        }
    }

    pub fn text(self, totals: &Totals) -> String {
        match self {
            Self::Calls => number(totals.calls),
            Self::Credits => number(totals.credits),
            Self::Revenue(currency) => currency.show(totals.earned.unwrap_or(0).into()),
            Self::Cost(worth) => worth.rounded(totals.cost),
            Self::Margin(worth) => worth.currency.show(margin(worth, totals)),
            Self::Refunded => number(totals.refunded),
            _ if totals.calls == 0 => widgets::NOTHING.to_owned(),
            Self::ErrorRate if totals.errors > 0 && self.height(totals) < 0.1 => {
                format!("<0.1% ({})", number(totals.errors))
            }
            Self::ErrorRate => format!("{:.1}% ({})", self.height(totals), number(totals.errors)),
            Self::Latency => format!("{} ms", number(self.height(totals).round())),
        }
    }
}

fn margin(worth: Worth, totals: &Totals) -> i128 {
    i128::from(totals.earned.unwrap_or(0)) - worth.of(totals.cost)
}

/// One entry for each day up to today, oldest first.
pub struct Days(Vec<Totals>);

impl Days {
    pub async fn read(engine: &Engine, customer: Option<String>, count: u16) -> Result<Self, Problem> {
        let today = engine.today();
        let first = Day(today.0 - i64::from(count) + 1);
        let filter = SummaryFilter { customer, from: Some(first), to: Some(today), route: None };
        let found =
            engine.usage().summary(GroupBy::Day, filter, Paging::new(Some(count.into()), None)?).await?.items;
        let days = (first.0..=today.0).map(|day| Day(day).to_string()).map(|group| {
            found
                .iter()
                .find(|totals| totals.group == group)
                .cloned()
                .unwrap_or(Totals { group, ..Totals::default() })
        });
        Ok(Self(days.collect()))
    }

    pub fn total(&self) -> Totals {
        let sum = |part: fn(&Totals) -> u64| self.0.iter().map(part).fold(0, u64::saturating_add);
        Totals {
            group: String::new(),
            calls: sum(|day| day.calls),
            errors: sum(|day| day.errors),
            credits: sum(|day| day.credits),
            refunded: sum(|day| day.refunded),
            forgiven: sum(|day| day.forgiven),
            cost: sum(|day| day.cost),
            earned: Some(sum(|day| day.earned.unwrap_or(0))),
            duration_ms: sum(|day| day.duration_ms),
        }
    }

    pub fn chart(&self, ui: &Ui, measure: Measure) -> Markup {
        let (title, unit) = (ui.t(measure.name()), ui.name("unit", measure.name()));
        let step = tick_step(self.0.iter().map(|day| measure.height(day)).fold(0.0, f64::max));
        let y = |value: f64| HEIGHT - BOTTOM - value / (4.0 * step) * (HEIGHT - BOTTOM - TOP);
        let slot = (WIDTH - LEFT - RIGHT) / self.0.len() as f64;
        let label_every = self.0.len().div_ceil(DATE_LABELS);
        let at = |position: f64| format!("{position:.1}");
        html! {
            section.card {
                h2 { (title) " " span.unit { (unit) } }
                svg class={ "chart " (measure.name()) } viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label={ (title) ", " (unit) } {
                    @for tick in [0.0, 1.0, 2.0, 3.0, 4.0].map(|count| count * step) {
                        line x1=(LEFT) x2=(WIDTH - RIGHT) y1=(at(y(tick))) y2=(at(y(tick))) {}
                        text x=(LEFT - 8.0) y=(at(y(tick) + 4.0)) text-anchor="end" { (short(tick, ui.language)) }
                    }
                    @if self.0.iter().all(|day| day.calls == 0 && measure.height(day) <= 0.0) {
                        text.nothing x=((LEFT + WIDTH - RIGHT) / 2.0) y=(at(y(2.5 * step) + 4.0)) text-anchor="middle" { (ui.t("no-calls-in-period")) }
                    }
                    @for (position, day) in self.0.iter().enumerate() {
                        @let (left, top) = (LEFT + slot * position as f64, y(measure.height(day)));
                        rect x=(at(left + slot * 0.15)) y=(at(top)) width=(at(slot * 0.7)) height=(at(y(0.0) - top)) rx="1.5" {
                            title { (day.group) ": " (measure.text(day)) }
                        }
                        @if (self.0.len() - 1 - position).is_multiple_of(label_every) {
                            text x=(at(left + slot / 2.0)) y=(HEIGHT - 6.0) text-anchor="middle" { (day.group.get(5..).unwrap_or_default()) }
                        }
                    }
                }
            }
        }
    }

    /// Every figure of every day. Only the operator sees money.
    pub fn table(&self, ui: &Ui, area: Area) -> Markup {
        let mut measures =
            vec![Measure::Calls, Measure::ErrorRate, Measure::Latency, Measure::Credits, Measure::Refunded];
        if matches!(area, Area::Console) {
            measures.extend(ui.currency.map(Measure::Revenue));
            measures
                .extend(ui.worth.iter().flat_map(|&worth| [Measure::Cost(worth), Measure::Margin(worth)]));
        }
        let cells =
            |totals: &Totals| html! { @for measure in &measures { td.number { (measure.text(totals)) } } };
        let rows = self.0.iter().rev().map(|day| {
            let calls = links::usage_path(area, &[("from", &day.group), ("to", &day.group)]);
            html! { td { a href=(calls) { (day.group) } } (cells(day)) }
        });
        let headings = Vec::from_iter(measures.iter().map(|measure| format!("#{}", measure.name())));
        let columns = Vec::from_iter(["day"].into_iter().chain(headings.iter().map(String::as_str)));
        let table = widgets::table_with_total(
            ui,
            &ui.t("by-day"),
            &columns,
            "no-calls",
            rows,
            Some(cells(&self.total())),
        );
        html! { section.card { details { summary { (ui.t("by-day")) } (table) } } }
    }
}

/// The smallest round axis step such that four steps reach `highest`.
fn tick_step(highest: f64) -> f64 {
    let steps = (0..20).flat_map(|power| [1.0, 2.0, 3.0, 5.0].map(|digit| digit * 10_f64.powi(power)));
    steps.into_iter().find(|step| 4.0 * step >= highest).unwrap_or(highest)
}

fn short(tick: f64, language: Language) -> String {
    let scales = match language {
        Language::English => [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")],
        Language::Korean => [(1e12, "조"), (1e8, "억"), (1e4, "만"), (1e3, "천")],
    };
    let scale = scales.into_iter().find(|(size, _)| tick >= *size);
    scale.map_or_else(|| tick.to_string(), |(size, letter)| format!("{}{letter}", tick / size))
}
