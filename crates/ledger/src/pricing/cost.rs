//! What a call costs, from what is known of its work.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Measure, Price, Side, Tariff, TextSeen, Unit, UnitCount, format};
use crate::Credits;

/// What is known of the work that the upstream did for a call.
#[derive(Clone, Copy)]
pub enum Work<'a> {
    None,
    /// It may have done any amount.
    Unmeasured,
    /// With the call's duration.
    Measured(&'a Measurement, Duration),
}

/// What was read from a response. The default is that of a call that was cancelled before any of it came.
#[derive(Clone, Debug, Default)]
pub struct Measurement {
    /// One for each of the tariff's `response_selectors`. `None` where the response had no figure.
    pub figures: Vec<Option<UnitCount>>,
    pub body_length: u64,
    /// False if figures may be missing because the response was not read to its end.
    pub is_complete: bool,
    pub produced: TextSeen,
}

/// What a call costs if it is charged.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub credits: Credits,
    /// What it costs the operator.
    pub own_cost: Credits,
    /// The counts that the cost comes from, by unit name.
    pub units: Option<BTreeMap<String, u64>>,
    /// Why it is not simply what the response reported, for the usage row.
    pub reason: Option<&'static str>,
}

impl Cost {
    pub const FALLBACK: &str = "fallback_price";
    pub const ESTIMATED: &str = "estimated";
}

type Counts = Vec<Option<UnitCount>>;

impl Price {
    pub fn cost(&self, work: Work<'_>) -> Cost {
        let Some(tariff) = &self.tariff else {
            return self.uncounted(self.fixed, None);
        };
        let (measured, duration) = match work {
            Work::None => return self.uncounted(self.known(), None),
            Work::Unmeasured if tariff.depends_on_response() => {
                return self.fallback(tariff, self.request_counts(tariff));
            }
            Work::Unmeasured => return self.counted(tariff, &self.request_counts(tariff), None),
            Work::Measured(measured, duration) => (measured, duration),
        };
        let mut counts = self.counts(tariff, measured, duration);
        if !measured.is_complete && self.is_estimated_if_cancelled() {
            let prompt_length = self.request.as_ref().map_or(0, |request| request.prompt_length);
            format::estimate(&mut counts, prompt_length, measured.produced);
            return self.counted(tariff, &counts, Some(Cost::ESTIMATED));
        }
        let has_figure =
            tariff.units.iter().zip(&counts).any(|(unit, count)| unit.needs_figure() && count.is_some());
        let cost = self.counted(tariff, &counts, None);
        // Bytes and seconds are exact even in part of a response, so they need no fallback that nobody asked for.
        let has_fallback = tariff.response_selectors().next().is_some()
            || tariff.depends_on_response() && tariff.limits.fallback.is_some();
        if tariff.needs_figures() && !has_figure
            || has_fallback && !measured.is_complete && cost.credits < tariff.fallback()
        {
            return self.fallback(tariff, counts);
        }
        cost
    }

    /// The part of the cost that is known before the call.
    pub fn known(&self) -> Credits {
        self.request.as_ref().map_or(self.fixed, |request| request.cost)
    }

    pub(super) fn uncounted(&self, credits: Credits, reason: Option<&'static str>) -> Cost {
        Cost { credits, own_cost: self.own_cost, units: None, reason }
    }

    pub(super) fn request_counts(&self, tariff: &Tariff) -> Counts {
        self.request.as_ref().map_or_else(|| vec![None; tariff.units.len()], |request| request.counts.clone())
    }

    fn counts(&self, tariff: &Tariff, measured: &Measurement, duration: Duration) -> Counts {
        let mut counts = self.request_counts(tariff);
        let mut figures = measured.figures.as_slice();
        for (unit, count) in
            tariff.units.iter().zip(&mut counts).filter(|(unit, _)| unit.from == Side::Response)
        {
            *count = match unit.measure {
                Measure::Bytes => Some(UnitCount::new(measured.body_length)),
                Measure::Seconds => UnitCount::of_seconds(duration),
                Measure::Value | Measure::Length => {
                    unit.combine(figures.split_off(..unit.selectors().count()).unwrap_or_default())
                }
            };
        }
        counts
    }

    pub(super) fn counted(&self, tariff: &Tariff, counts: &Counts, reason: Option<&'static str>) -> Cost {
        // A format's units are on the row even if the response leaves some out.
        let always_listed = if tariff.format().is_some() && reason != Some(Cost::FALLBACK) { 4 } else { 0 };
        let named = |(index, (unit, count)): (usize, (&Unit, &Option<UnitCount>))| {
            let count = count.or((index < always_listed).then(UnitCount::default))?;
            Some((unit.name.clone(), count.get()))
        };
        let units = tariff.units.iter().zip(counts).enumerate().filter_map(named).collect();
        let credits = tariff.sum(self.fixed, counts).unwrap_or(Credits::MAX).min(tariff.max());
        Cost { credits, own_cost: tariff.own_cost(self.own_cost, counts), units: Some(units), reason }
    }

    /// The fallback, or what the units that need no figure cost if that is more.
    fn fallback(&self, tariff: &Tariff, mut counts: Counts) -> Cost {
        for (unit, count) in tariff.units.iter().zip(&mut counts) {
            count.take_if(|_| unit.needs_figure());
        }
        let reason = Some(Cost::FALLBACK);
        if counts.iter().all(Option::is_none) {
            return self.uncounted(tariff.fallback(), reason);
        }
        let others = self.counted(tariff, &counts, reason);
        Cost { credits: others.credits.max(tariff.fallback()), ..others }
    }
}
