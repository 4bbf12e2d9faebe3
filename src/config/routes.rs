//! `[[routes]]`

use std::collections::HashSet;
use std::sync::Arc;

use http::Method;
use paystile_engine::{LabelName, MOST_LABELS};
use paystile_ledger::{ChargeOn, Credits, Price, Selector, Side, SocketRate};

use super::table::Table;
use super::value::{MAX_NAME_LENGTH, Value, check_name};
use super::{ConfigError, Server, Upstream, idempotency, metered, selectors, timeouts};
use crate::inspection::ResponseInspector;
use crate::routing::{GOOGLE_KEY_HEADER, Route, RouteError, Routes};

const KEYS: &[&str] = &[
    "name",
    "method",
    "path",
    "when",
    "upstream",
    "price",
    "cost",
    "metered",
    "public",
    "sandbox",
    "charge_on",
    "free_if",
    "on_hangup",
    "errors",
    "labels",
    "plans",
    "log_query",
    "timeout",
    "idempotency",
    "status_check",
    "undo",
    "websocket",
    "heartbeat",
];

/// Config keys that a public route cannot have, since its calls have no customer and no usage row.
const AUTHENTICATED_ONLY: &[&str] = &[
    "when",
    "cost",
    "metered",
    "charge_on",
    "free_if",
    "on_hangup",
    "labels",
    "plans",
    "log_query",
    "idempotency",
    "status_check",
    "undo",
];

/// A closed list, since a route with a misspelt method would never match, and a cheaper route might get its calls.
const METHODS: &str = "GET HEAD POST PUT PATCH DELETE OPTIONS TRACE QUERY \
    COPY LINK LOCK MKCALENDAR MKCOL MOVE PROPFIND PROPPATCH PURGE REPORT SEARCH UNLINK UNLOCK";

pub fn read(
    root: &Table<'_>,
    server: &Server,
    upstreams: &[Upstream],
    plans: &[&str],
) -> Result<Routes, ConfigError> {
    let tables = root.optional("routes", tables)?.unwrap_or_default();
    let names = tables.iter().map(|table| table.optional("name", |value| value.parsed(check_name)));
    let names = names.collect::<Result<Vec<_>, _>>()?;
    let mut taken: HashSet<String> = names.iter().flatten().cloned().collect();
    let mut routes = Routes::default();
    for (table, name) in tables.iter().zip(names) {
        let mut route = read_one(table, server, upstreams, plans)?;
        route.name = name.unwrap_or_else(|| derive_name(&route, &mut taken)).into();
        routes.add(route).map_err(|error| match error {
            RouteError::DuplicateName(_) => table.error("name", error),
            _ => table.error("path", error),
        })?;
    }
    Ok(routes)
}

fn tables<'a>(value: &Value<'a>) -> Result<Vec<Table<'a>>, ConfigError> {
    if value.node.is_table() {
        return Err(value.error("start each route with `[[routes]]`, in double brackets"));
    }
    value.list(|item| item.table(KEYS))
}

/// Reads all but the name.
fn read_one(
    table: &Table<'_>,
    server: &Server,
    upstreams: &[Upstream],
    plans: &[&str],
) -> Result<Route, ConfigError> {
    let path = table.required("path", r#"give a pattern such as "/devices/{id}""#)?.string()?;
    let public = table.optional("public", Value::boolean)?.unwrap_or(false);
    let default = Route::new("", &path, fixed_price(table, public)?);
    if let Some(key) = AUTHENTICATED_ONLY.iter().find(|key| public && table.get(key).is_some()) {
        return Err(
            table.error(key, "a public route has no customer, charge or log; remove this or `public`")
        );
    }
    let upstream = upstream(table, upstreams)?;
    let price = price(table, default.price.fixed)?;
    let is_model = price.tariff.as_ref().is_some_and(|tariff| tariff.format().is_some());
    let Upstream { timeout, timeout_for_models, .. } = upstreams[upstream];
    let route = Route {
        when: table
            .optional("when", |value| selectors::conditions(value, Side::Request))?
            .unwrap_or_default(),
        method: table.optional("method", |value| value.parsed(parse_method))?,
        upstream,
        response_inspector: ResponseInspector::new(&price),
        price,
        public,
        sandbox: table.optional("sandbox", Value::boolean)?.unwrap_or(default.sandbox),
        speaks_jsonrpc: table
            .optional("errors", |value| value.one_of("kind of errors", &["problem", "jsonrpc"]))?
            == Some(1),
        labels: table.optional("labels", |value| labels(value, server))?.unwrap_or_default(),
        plans: table.optional("plans", |value| allowed_plans(value, plans))?,
        log_query: table.optional("log_query", |value| value.list(Value::string))?.unwrap_or_default(),
        timeout: timeouts::read(table, if is_model { timeout_for_models } else { timeout })?,
        idempotency: idempotency::read(table, &path)?,
        websocket: table.optional("websocket", socket_rate)?,
        heartbeat: table.optional("heartbeat", Value::positive_duration)?,
        ..default
    };
    match socket_conflict(&route, &upstreams[upstream]) {
        Some(why) => Err(table.error("websocket", why)),
        None => Ok(route),
    }
}

fn socket_rate(value: &Value<'_>) -> Result<SocketRate, ConfigError> {
    let table = value.table(&["credits", "per"])?;
    if table.get("credits").is_none() && table.get("per").is_none() {
        return Ok(SocketRate::default());
    }
    let per = table.required("per", r#"give the length of a period, such as "1m""#)?;
    let rate = SocketRate {
        credits: table.required("credits", "give the price of a period")?.credits()?,
        per: per.duration()?,
    };
    if rate.per.as_secs() == 0 { Err(per.error(r#"must be at least "1s""#)) } else { Ok(rate) }
}

fn socket_conflict(route: &Route, upstream: &Upstream) -> Option<&'static str> {
    let rate = route.websocket?;
    let opening = route.price.fixed.saturating_add(rate.credits);
    if upstream.http2 {
        Some("a WebSocket needs HTTP/1.1; give it an upstream without `http2`")
    } else if route.method.as_ref().is_some_and(|method| method != Method::GET) {
        Some("a WebSocket starts as a GET; change `method`")
    } else if route.public && !rate.credits.is_zero() {
        Some("a public route has nobody to charge; write `websocket = {}`")
    } else if route.idempotency.key_required || route.idempotency.has_follow_up() {
        Some("a WebSocket cannot be repeated or undone; remove `idempotency`, `status_check` and `undo`")
    } else if route.price.tariff.as_ref().is_some_and(|tariff| tariff.max() < opening) {
        Some("`price` and the first period come to more than `metered.max`")
    } else {
        None
    }
}

fn price(table: &Table<'_>, fixed: Credits) -> Result<Price, ConfigError> {
    // With a format, `cost` may be the table of its tokens' costs.
    let token_costs = table.get("cost").filter(|cost| cost.node.is_table());
    let tariff = table.optional("metered", |value| metered::read(value, fixed, token_costs))?;
    let is_model = tariff.as_ref().is_some_and(|tariff| tariff.format().is_some());
    let own_cost = table.get("cost").filter(|_| !is_model || token_costs.is_none()).map(Value::credits);
    let default_charge_on = if is_model { ChargeOn::successes() } else { ChargeOn::default() };
    Ok(Price {
        own_cost: own_cost.transpose()?.unwrap_or_default(),
        tariff: tariff.map(Arc::new),
        charge_on: table.optional("charge_on", charge_on)?.unwrap_or(default_charge_on),
        free_if: table
            .optional("free_if", |value| selectors::conditions(value, Side::Response))?
            .map(Arc::from),
        on_hangup: table.optional("on_hangup", |value| value.parsed(str::parse))?.unwrap_or_default(),
        ..Price::flat(fixed)
    })
}

fn labels(value: &Value<'_>, server: &Server) -> Result<Vec<(String, Selector)>, ConfigError> {
    let entries = value.entries()?;
    if entries.len() > MOST_LABELS {
        return Err(value.error(format!("a route has at most {MOST_LABELS} labels")));
    }
    let label = |(name, value): (&str, Value<'_>)| {
        name.parse::<LabelName>().map_err(|error| value.error(error))?;
        let selector = selectors::required(&value.table(&selectors::KEYS)?, Side::Request)?;
        let has_key =
            |name: &str| name == GOOGLE_KEY_HEADER || server.key_headers.iter().any(|header| header == name);
        match selector {
            Selector::Header(name) if has_key(&name) => {
                Err(value.error("this header has the API key, which is never logged"))
            }
            _ => Ok((name.to_owned(), selector)),
        }
    };
    entries.into_iter().map(label).collect()
}

fn fixed_price(table: &Table<'_>, public: bool) -> Result<Credits, ConfigError> {
    if !public {
        return table.required("price", "give a price (0 is free, with a key) or `public = true`")?.credits();
    }
    match table.optional("price", Value::credits)? {
        Some(price) if price > Credits::ZERO => {
            Err(table.error("price", "a public route has nobody to charge; remove this or `public`"))
        }
        _ => Ok(Credits::ZERO),
    }
}

fn upstream(table: &Table<'_>, upstreams: &[Upstream]) -> Result<usize, ConfigError> {
    let names: Vec<_> = upstreams.iter().map(|upstream| upstream.name.as_str()).collect();
    match (table.get("upstream"), names.len()) {
        (Some(value), _) => value.one_of("upstream", &names),
        (None, 0) => {
            Err(table.error("upstream", "there is no upstream; add `[upstreams.NAME]` with a `url`"))
        }
        (None, 1) => Ok(0),
        (None, _) => Err(table.error("upstream", format!("missing; name one of: {}", names.join(", ")))),
    }
}

pub fn parse_method(text: &str) -> Result<Method, &'static str> {
    let known = METHODS.split(' ').find(|method| method.eq_ignore_ascii_case(text));
    known
        .and_then(|method| method.parse().ok())
        .ok_or(r#"expected one HTTP method, such as "GET"; leave the key out for any method"#)
}

fn charge_on(value: &Value<'_>) -> Result<ChargeOn, ConfigError> {
    let statuses = value.list(Value::status_pattern)?;
    ChargeOn::parse(&statuses).map_err(|error| value.error(error))
}

fn allowed_plans(value: &Value<'_>, known: &[&str]) -> Result<Vec<String>, ConfigError> {
    let plans = value.list(|item| Ok(known[item.one_of("plan", known)?].to_owned()))?;
    if plans.is_empty() {
        return Err(value.error("nobody could call this route; name a plan, or leave the key out for all"));
    }
    Ok(plans)
}

/// `GET /devices/{id}` becomes `get-devices-id`, with a number after it if that is taken.
pub fn derive_name(route: &Route, taken: &mut HashSet<String>) -> String {
    let method = route.method.as_ref().map_or("any", Method::as_str);
    let words = route.path.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut stem = Vec::from_iter([method].into_iter().chain(words)).join("-").to_ascii_lowercase();
    stem.truncate(MAX_NAME_LENGTH - "-1000000".len());
    let mut name = stem.clone();
    let mut number = 1;
    while !taken.insert(name.clone()) {
        number += 1;
        name = format!("{stem}-{number}");
    }
    name
}
