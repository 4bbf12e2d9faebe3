//! What an upstream takes a request to ask for. Wherever servers differ, it takes the dearest reading.

use crate::catalog::{OTHER, Pricing, Route, routes};
use crate::http::Head;

#[derive(Clone, Debug)]
pub struct Work {
    pub route: &'static Route,
    pub customer: String,
    pub plan: String,
    /// The customer's own price, which the operator also writes into its external id.
    pub contract: Option<i64>,
    /// The price of the route `reloaded` in the config that sent the request.
    pub edition: Option<i64>,
    pub is_large: bool,
    pub images: i64,
    /// What the work takes. Some jobs have no figure, and some pass the most that a call may cost.
    pub units: Option<i64>,
    /// The request has got the upstream to keep that figure from the gateway.
    pub hides_units: bool,
}

impl Work {
    pub fn of(head: &Head, body: &str, job: u64, streamed: bool) -> Self {
        let (path, query) = head.word(1).split_once('?').unwrap_or((head.word(1), ""));
        let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy().to_lowercase();
        let name = path.split(['/', ';']).find(|segment| !segment.is_empty()).unwrap();
        let method = head.header("x-http-method-override").or(query.strip_prefix("_method="));
        let method = method.unwrap_or(head.word(0));
        let route = routes().find(|route| route.name == name && route.method() == method).unwrap_or(&OTHER);

        let text = format!("{body},{query}").replace(r"\u0061", "a").replace(['"', ' ', '[', ']'], "");
        let text = text.to_lowercase().replace('=', ":");
        let members = || text.split(['{', ',', '}']);
        let has_no_usage = route.pricing == Pricing::Chat && streamed && !text.contains("include_usage:true");
        let is_compressed = head.header("accept-encoding") == Some("gzip");
        let contract =
            head.header("x-paystile-external-id").and_then(|id| id.split('-').next()?.parse().ok());
        let units = (job * 37 % 131) as i64;
        Self {
            route,
            customer: head.header("x-paystile-customer").unwrap().to_owned(),
            plan: head.header("x-paystile-plan").unwrap().to_owned(),
            contract,
            edition: head.number("x-edition"),
            is_large: members().any(|member| member == "model:large"),
            images: members().filter_map(|member| member.strip_prefix("n:")?.parse().ok()).max().unwrap_or(1),
            units: Some(units).filter(|units| units % 8 != 0 || route.pricing != Pricing::Metered),
            hides_units: has_no_usage || is_compressed || head.header("range").is_some(),
        }
    }
}
