//! Before the handler: key, route and balance.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{ConnectInfo, MatchedPath, OriginalUri};
use http::request::Parts;
use http::{Request, Uri};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use paystile_engine::{
    Admitted, Attempts, Code, DEFAULT_KEY_HEADERS, LoggedRequest, Problem, Refused, Unserved,
};
use paystile_ledger::{Credits, Ending, Price};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use crate::Meter;

const WAIT_FOR_HOLDS: Duration = Duration::from_secs(30);

/// Who is calling. A priced handler can take it as `Extension<Caller>`.
#[derive(Clone, Debug)]
pub struct Caller {
    customer_id: String,
    plan: String,
}

impl Caller {
    /// The id of the key's customer.
    pub fn customer_id(&self) -> &str {
        &self.customer_id
    }

    /// The name of the customer's plan.
    pub fn plan(&self) -> &str {
        &self.plan
    }
}

/// What the layers share about one request.
pub(crate) struct RequestState {
    pub meter: Meter,
    pub caller_gone: CancellationToken,
    /// From its admission or refusal until it is settled.
    pub call: Mutex<Option<Result<Admitted, Unserved>>>,
    /// Set where the call is free whatever its status becomes.
    pub ending: OnceLock<Ending>,
    /// Decided once, so that middleware which retries makes no second call.
    admission: OnceCell<Result<Caller, Problem>>,
    uri: Uri,
    started: Instant,
}

impl RequestState {
    pub fn new(meter: Meter, request: &Request<Body>) -> Self {
        Self {
            meter,
            caller_gone: CancellationToken::new(),
            call: Mutex::new(None),
            ending: OnceLock::new(),
            admission: OnceCell::new(),
            uri: request.extensions().get::<OriginalUri>().map_or(request.uri(), |whole| &whole.0).clone(),
            started: Instant::now(),
        }
    }

    pub fn end_as(&self, ending: Ending) {
        self.ending.get_or_init(|| ending);
    }

    pub async fn admit(
        self: &Arc<Self>,
        price: Credits,
        name: Option<&str>,
        request: Request<Body>,
    ) -> Result<Request<Body>, Problem> {
        let (mut head, body) = request.into_parts();
        let route = name.or(head.extensions.get().map(MatchedPath::as_str)).unwrap_or("unnamed");
        let caller = self.admission.get_or_init(|| self.begin(price, route, &head)).await.clone()?;
        head.extensions.insert(caller);
        let state = Arc::clone(self);
        let body = body.map_err(move |error| {
            state.end_as(Ending::UploadUnfinished);
            error.into_inner()
        });
        Ok(Request::from_parts(head, Body::new(body)))
    }

    async fn begin(&self, price: Credits, route: &str, head: &Parts) -> Result<Caller, Problem> {
        let engine = self.meter.engine()?;
        let caller = engine
            .calls()
            .authenticate_headers(&DEFAULT_KEY_HEADERS, &head.headers, self.started, |caller| {
                caller.may_call(route)
            })
            .await?;
        let shown = Caller { customer_id: caller.customer_id().to_string(), plan: caller.plan().to_owned() };
        let peer = head.extensions.get::<ConnectInfo<SocketAddr>>();
        let request = LoggedRequest {
            route: route.into(),
            method: head.method.as_str().into(),
            path: self.uri.path().into(),
            query: None,
            client_ip: peer.map(|peer| peer.ip().to_canonical().to_string().into()).unwrap_or_default(),
        };
        let call = engine.calls().begin(caller, request, Price::flat(price), self.started);
        let admitted = async {
            let allowed = || Problem::route_not_allowed(route);
            let call = call.accept(|caller| caller.may_call(route).then_some(()).ok_or_else(allowed)).await?;
            let call = call.admit(WAIT_FOR_HOLDS).await?;
            if call.waited() && self.caller_gone.is_cancelled() {
                let problem =
                    Problem::new(Code::CreditsInFlight, "The caller left while it waited for credits.");
                let call = call.fail(Attempts::default(), Ending::Refused(problem.code().as_str()));
                return Err(Refused { call, problem });
            }
            Ok(call)
        };
        let (call, result) = match admitted.await {
            Ok(call) => (Ok(call), Ok(shown)),
            Err(Refused { call, problem }) => (Err(call), Err(problem)),
        };
        *self.call.lock() = Some(call);
        result
    }
}
