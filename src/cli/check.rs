//! `paystile check`

use std::time::Duration;

use http::Method;
use jiff::SignedDuration;

use super::ConfigFile;
use crate::config::{Config, Webhook};
use crate::output;
use crate::routing::Route;

pub fn run(file: &ConfigFile) -> anyhow::Result<()> {
    let config = file.load()?;
    let routes = config.routes.all();
    if routes.is_empty() {
        output::note("warning: there is no route, so every call gets 404");
    } else {
        let header = ["route", "method", "path", "upstream", "price", "plans"];
        output::table(&header, routes.iter().map(|route| route_row(route, &config)))?;
        output::print("")?;
        let header =
            ["upstream", "url", "connect", "read", "call", "stream", "attempts", "worst_case", "budget"];
        output::table(&header, (0..config.upstreams.len()).map(|index| upstream_row(index, &config)))?;
        output::print("")?;
        warn_of_short_budgets(&config);
    }
    for warning in config.webhooks.iter().filter_map(Webhook::warning) {
        output::note(format!("warning: {warning}"));
    }
    output::print(format!(
        "{} is valid: {}, {}, {}.",
        file.path().display(),
        output::count(routes.len(), "route"),
        output::count(config.upstreams.len(), "upstream"),
        output::count(config.plans.len(), "plan"),
    ))
}

fn route_row(route: &Route, config: &Config) -> Vec<String> {
    let plan_prices = route.plan_prices.iter().map(|(plan, price)| format!(", {plan}: {}", price.fixed));
    let metered = route.price.tariff.iter().map(|tariff| {
        let fallback = tariff.needs_figures().then(|| format!(", fallback {}", tariff.fallback()));
        format!(" + metered (max {}{})", tariff.max(), fallback.unwrap_or_default())
    });
    let when = route.when.iter().map(|condition| format!(" [{condition}]"));
    vec![
        route.name.to_string(),
        route.method.as_ref().map_or("any", Method::as_str).to_owned(),
        route.path.clone() + &String::from_iter(when),
        config.upstreams[route.upstream].name.clone(),
        if route.public {
            "public".to_owned()
        } else {
            route.price.fixed.to_string() + &String::from_iter(plan_prices.chain(metered))
        },
        route.plans.as_ref().map_or_else(|| "all".to_owned(), |plans| plans.join(", ")),
    ]
}

fn upstream_row(index: usize, config: &Config) -> Vec<String> {
    let upstream = &config.upstreams[index];
    let timeout = upstream.timeout;
    // The base path is left out, as some APIs keep their secret in it.
    let path = if upstream.base_path.is_empty() { "" } else { "/…" };
    let urls = Vec::from_iter(upstream.servers.iter().map(|server| server.origin() + path));
    let mut row = vec![upstream.name.clone(), urls.join(", ")];
    row.extend([timeout.connect, timeout.read, timeout.call, timeout.stream].map(show));
    row.push(upstream.protection.retry.max_attempts().to_string());
    row.push(show(worst_case(index, config)));
    row.push(upstream.protection.budget.map_or_else(|| "none".to_owned(), |budget| show(budget.available())));
    row
}

/// The worst-case duration of a call to the upstream's slowest route.
fn worst_case(index: usize, config: &Config) -> Duration {
    let upstream = &config.upstreams[index];
    let routes = config.routes.all().iter().filter(|route| route.upstream == index);
    upstream
        .protection
        .worst_case(routes.map(|route| route.timeout.call).max().unwrap_or(upstream.timeout.call))
}

fn warn_of_short_budgets(config: &Config) {
    for (index, upstream) in config.upstreams.iter().enumerate() {
        let worst_case = worst_case(index, config);
        if let Some(budget) =
            upstream.protection.budget.map(|budget| budget.available()).filter(|&budget| budget < worst_case)
        {
            output::note(format!(
                "warning: upstream {} can take {}, but its budget is {}, so slow attempts will be cut",
                upstream.name,
                show(worst_case),
                show(budget),
            ));
        }
    }
}

fn show(duration: Duration) -> String {
    format!("{:#}", SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX))
}
