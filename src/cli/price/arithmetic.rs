//! Shows how a cost comes from its units.

use paystile_ledger::{Cost, Price, Unit, UnitCount};

use crate::output;

pub fn print(price: &Price, cost: &Cost, has_response: bool) -> anyhow::Result<()> {
    let charge = format!("Charge: {}", output::count(cost.credits, "credit"));
    let Some(tariff) = &price.tariff else { return output::print(charge) };
    let count = |unit: &Unit| cost.units.as_ref()?.get(&unit.name).copied();
    let units = tariff.units().iter().filter(|unit| unit.can_count());
    let rows = units.clone().map(|unit| {
        let known = |show: &dyn Fn(u64) -> String| count(unit).map_or_else(|| "-".to_owned(), show);
        vec![
            unit.name.clone(),
            known(&|count| count.to_string()),
            unit.credits.to_string(),
            unit.per.to_string(),
            known(&|count| share(unit, count)),
        ]
    });
    output::table(&["unit", "count", "credits", "per", "cost"], rows)?;
    let terms = String::from_iter(units.filter_map(|unit| Some(format!(" + {}", share(unit, count(unit)?)))));
    let counts = Vec::from_iter(tariff.units().iter().map(|unit| count(unit).map(UnitCount::new)));
    let sum = tariff.sum(price.fixed, &counts);
    let shown = sum.map_or_else(|| "more than any max".to_owned(), |sum| sum.to_string());
    output::print(format!("\nprice {}{terms} = {shown}, rounded up", price.fixed))?;
    match cost.reason {
        Some(_) if has_response => output::print("The response has no counts, so the fallback applies.")?,
        Some(_) => {
            output::print("This is the cost if the response has no counts. Give one with --response.")?
        }
        None if sum != Some(cost.credits) => {
            output::print(format!("No call costs more than max, {}.", tariff.max()))?
        }
        None => {}
    }
    output::print(charge)
}

/// count × credits / per, to six decimal places.
fn share(unit: &Unit, count: u64) -> String {
    let (parts, per) = (u128::from(count) * u128::from(unit.credits.get()), u128::from(unit.per.get()));
    let millionths = parts % per * 1_000_000;
    let exact = format!("{}.{:06}", parts / per, millionths / per);
    if millionths.is_multiple_of(per) {
        exact.trim_end_matches('0').trim_end_matches('.').to_owned()
    } else {
        exact + "…"
    }
}
