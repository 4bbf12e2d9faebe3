//! `paystile price`

mod arithmetic;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use encoding_rs::Encoding;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};
use paystile_engine::{Problem, ResponseReader};
use paystile_ledger::{Ending, Format, LastEvent, Measurement, Outcome, Price, Seen, Work};

use super::ConfigFile;
use crate::config::{Config, parse_method};
use crate::inspection::openai;
use crate::routing::{Buyer, Miss, Route, price_request, unclear};
use crate::{input, output};

const LARGEST_FILE: usize = 1 << 30;

#[derive(Args)]
pub struct Options {
    #[arg(value_parser = parse_method)]
    method: Method,
    /// With its query, if any
    path: Uri,
    /// The request's body
    #[arg(long, value_name = "FILE")]
    body: Option<PathBuf>,
    /// A header of the request; repeat the flag for more
    #[arg(long, short = 'H', value_name = "NAME: VALUE", value_parser = parse_header)]
    header: Vec<(HeaderName, HeaderValue)>,
    /// The response's body: JSON, or a stream of server-sent events
    #[arg(long, value_name = "FILE")]
    response: Option<PathBuf>,
    /// A header of the response; repeat the flag for more
    #[arg(long, value_name = "NAME: VALUE", value_parser = parse_header)]
    response_header: Vec<(HeaderName, HeaderValue)>,
    /// The response's status
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u16).range(200..600))]
    status: u16,
    /// How long the call took, for a unit that counts seconds
    #[arg(long, value_name = "N")]
    seconds: Option<u32>,
    #[arg(long, value_name = "NAME", default_value = "default")]
    plan: String,
}

/// Any customer on a plan.
struct OnPlan<'a>(&'a str);

impl Buyer for OnPlan<'_> {
    fn may_call(&self, route: &Route) -> bool {
        route.allows(self.0)
    }

    fn price(&self, route: &Route) -> Price {
        route.price_for(self.0, None)
    }
}

pub fn run(options: &Options, file: &ConfigFile) -> anyhow::Result<()> {
    let config = file.load()?;
    let plans = Vec::from_iter(config.plans.keys().map(String::as_str));
    ensure!(plans.contains(&options.plan.as_str()), "--plan: the config's plans are {}", plans.join(", "));
    let (route, price) = price_of_request(options, &config)?;
    output::print(format!("Route: {}\nPlan: {}\n", route.name, options.plan))?;
    if route.public {
        return output::print("Charge: 0 credits, because the route is public");
    }
    let (ending, measured) = read_response(options, route, &price)?;
    let verdict = ending.verdict(&price.charge_on);
    if verdict.outcome != Outcome::Served {
        let reason = verdict.reason.unwrap_or_default();
        return output::print(format!("Charge: 0 credits ({}, {reason})", verdict.outcome.as_str()));
    }
    let duration = Duration::from_secs(options.seconds.unwrap_or_default().into());
    let cost =
        price.cost(measured.as_ref().map_or(Work::Unmeasured, |measured| Work::Measured(measured, duration)));
    arithmetic::print(&price, &cost, measured.is_some())
}

fn price_of_request<'a>(options: &Options, config: &'a Config) -> anyhow::Result<(&'a Route, Price)> {
    let (uri, buyer) = (&options.path, OnPlan(&options.plan));
    let found = config.routes.find(&options.method, uri.path()).map_err(|miss| match miss {
        Miss::NotFound => anyhow!("no route has this path"),
        Miss::MethodNotAllowed { allow } => anyhow!("this path takes only {allow}"),
        Miss::InvalidPath(why) => anyhow!(why),
    })?;
    let (headers, body) =
        (HeaderMap::from_iter(options.header.iter().cloned()), read(options.body.as_ref())?);
    let inspector = config.routes.group_of(found.route).inspector.as_ref();
    let (length, largest) = (body.len() as u64, config.server.max_inspected_body);
    if length > largest && inspector.is_some_and(|inspector| inspector.needs_body(&headers, Some(length))) {
        bail!("the call would be refused with 413, as its body is over {largest} bytes");
    }
    let request = inspector.map(|inspector| inspector.inspect(uri, &headers, &body, length));
    let facts = request.as_ref().map(|request| request.facts.clone()).unwrap_or_default();
    let route = config.routes.choose(found.route, &facts, &buyer).map_err(refused)?;
    let price = price_request(route, &facts, &buyer).map_err(refused)?;
    if let Some(request) = request.filter(|_| route.format() == Some(Format::OpenAi)) {
        openai::ask_for_usage(uri.path(), &body, &request).map_err(unclear).map_err(refused)?;
    }
    Ok((route, price))
}

/// The measurement is `None` if nothing of the response was given.
fn read_response(
    options: &Options,
    route: &Route,
    price: &Price,
) -> anyhow::Result<(Ending, Option<Measurement>)> {
    let body = read(options.response.as_ref())?;
    let mut headers = HeaderMap::from_iter(options.response_header.iter().cloned());
    let is_given = options.response.is_some() || options.seconds.is_some() || !headers.is_empty();
    if ["data:", "event:", "id:", "retry:", ":"]
        .iter()
        .any(|field| body.trim_ascii_start().starts_with(field.as_bytes()))
    {
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("text/event-stream"));
    }
    let mut last_event = LastEvent::of_response(
        price,
        headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes),
        headers.get_all(CONTENT_ENCODING).iter().map(HeaderValue::as_bytes),
    );
    last_event.iter_mut().for_each(|last| last.see(&body));
    let mut reader =
        route.response_inspector.as_ref().map(|inspector| Box::new(inspector.read(&mut headers, false)));
    reader.iter_mut().for_each(|reader| reader.see(&body));
    let seen = Seen {
        ends_in_error: last_event.is_some_and(|last| last.is_error()),
        meets_free_if: reader.as_ref().is_some_and(|reader| reader.fails_in_head() || reader.fails_in_body()),
        ..Seen::default()
    };
    let measured = reader.filter(|_| is_given).map(|reader| reader.finish(true));
    Ok((Ending::of_answer(options.status, seen, &price.charge_on), measured))
}

/// A file that an editor or a shell saved with a byte-order mark is text, and is read as UTF-8 without the mark.
fn read(file: Option<&PathBuf>) -> anyhow::Result<Vec<u8>> {
    let Some(file) = file else { return Ok(Vec::new()) };
    let bytes = input::read(file, LARGEST_FILE).and_then(|bytes| match Encoding::for_bom(&bytes) {
        Some((encoding, _)) => input::decode(&bytes, encoding).map(String::into_bytes),
        None => Ok(bytes),
    });
    bytes.with_context(|| format!("cannot read {}", file.display()))
}

fn refused(problem: Problem) -> anyhow::Error {
    let code = problem.code();
    anyhow!("the call would be refused with {} {}: {problem}", code.status().as_u16(), code.as_str())
}

fn parse_header(text: &str) -> Result<(HeaderName, HeaderValue), &'static str> {
    let header =
        text.split_once(':').and_then(|(name, value)| Some((name.parse().ok()?, value.trim().parse().ok()?)));
    header.ok_or("expected a header such as \"X-Tier: fast\"")
}
