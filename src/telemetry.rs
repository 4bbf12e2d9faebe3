//! A span for each call and each attempt, exported over OTLP from a thread and a bounded queue of their own.

use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;
use http::{HeaderMap, Method, Version};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanKind, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_http::{HeaderExtractor, HeaderInjector};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{Sampler, SdkTracer, SdkTracerProvider};
use paystile_engine::Receipt;
use paystile_ledger::GrpcStatus;

use crate::config::{self, UpstreamServer};

const EXPORT_TIMEOUT: Duration = Duration::from_secs(5);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
/// The queue bounds the number of spans, and this their size.
const LONGEST_PATH: usize = 2048;
const TRACEPARENT: &str = "traceparent";
const TRACESTATE: &str = "tracestate";

pub struct Telemetry {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
}

/// A span, or nothing without `[telemetry]`. It ends when its last clone is dropped.
#[derive(Clone, Default)]
pub struct Span(Option<Arc<(SdkTracer, Context)>>);

impl Telemetry {
    pub fn start(config: &config::Telemetry) -> anyhow::Result<Self> {
        let exporter = SpanExporter::builder()
            .with_http()
            .with_protocol(Protocol::HttpBinary)
            .with_endpoint(&config.traces_url)
            .with_timeout(EXPORT_TIMEOUT)
            .build()?;
        let name = std::env::var("OTEL_SERVICE_NAME").unwrap_or_else(|_| "paystile".to_owned());
        let provider = SdkTracerProvider::builder()
            .with_resource(Resource::builder().with_service_name(name).build())
            .with_sampler(Sampler::ParentBased(Box::new(Sampler::TraceIdRatioBased(config.sample_ratio))))
            .with_batch_exporter(exporter)
            .build();
        Ok(Self { tracer: provider.tracer("paystile"), provider })
    }

    /// Sends the spans that wait, if the collector takes them soon.
    pub async fn stop(&self) {
        let provider = self.provider.clone();
        drop(tokio::task::spawn_blocking(move || provider.shutdown_with_timeout(FLUSH_TIMEOUT)).await);
    }

    /// The query is left out, since it may hold secrets.
    pub fn call(&self, head: &Parts, route: &str, scheme: &str, client: &str) -> Span {
        let (method, path) = (method_name(&head.method), head.uri.path());
        let version = match head.version {
            Version::HTTP_10 => "1.0",
            Version::HTTP_2 => "2",
            _ => "1.1",
        };
        let span = self.tracer.span_builder(format!("{} {route}", method.unwrap_or("HTTP")));
        let span = span.with_kind(SpanKind::Server).with_attributes([
            KeyValue::new("http.request.method", method.unwrap_or("_OTHER")),
            KeyValue::new("http.route", route.to_owned()),
            KeyValue::new("url.path", shortened(path).to_owned()),
            KeyValue::new("url.scheme", scheme.to_owned()),
            KeyValue::new("client.address", client.to_owned()),
            KeyValue::new("network.protocol.version", version),
        ]);
        let parent = callers_context(&head.headers);
        Span(Some(Arc::new((
            self.tracer.clone(),
            parent.with_span(span.start_with_context(&self.tracer, &parent)),
        ))))
    }
}

impl Span {
    /// For the usage row: the caller's trace, or else this one if it is exported.
    pub fn trace_id(&self, headers: &HeaderMap) -> Option<String> {
        let id = |context: &Context| context.span().span_context().trace_id().to_string();
        let callers = headers.contains_key(TRACEPARENT).then(|| callers_context(headers));
        let callers = callers.filter(|context| context.span().span_context().is_valid());
        callers.as_ref().or(self.context().filter(|own| own.span().span_context().is_sampled())).map(id)
    }

    /// The span of one request to `server`. `path` has no base path, which may hold a secret.
    pub fn attempt(&self, method: &Method, server: &UpstreamServer, path: &str, resends: u32) -> Self {
        let Some((tracer, parent)) = self.0.as_deref() else { return Self(None) };
        let method = method_name(method);
        let mut attributes = vec![
            KeyValue::new("http.request.method", method.unwrap_or("_OTHER")),
            KeyValue::new("server.address", server.host.clone()),
            KeyValue::new("server.port", i64::from(server.port)),
            KeyValue::new("url.full", server.origin() + shortened(path)),
        ];
        attributes
            .extend((resends > 0).then(|| KeyValue::new("http.request.resend_count", i64::from(resends))));
        let span = tracer
            .span_builder(method.unwrap_or("HTTP"))
            .with_kind(SpanKind::Client)
            .with_attributes(attributes);
        Self(Some(Arc::new((tracer.clone(), parent.with_span(span.start_with_context(tracer, parent))))))
    }

    /// Makes this span the parent of the upstream's. Without telemetry the caller's headers pass unchanged.
    pub fn propagate(&self, headers: &mut HeaderMap) {
        let Some(context) = self.context() else { return };
        TraceContextPropagator::new().inject_context(context, &mut HeaderInjector(headers));
        if context.span().span_context().trace_state().header().is_empty() {
            headers.remove(TRACESTATE);
        }
    }

    /// Statuses from `first_error` on mark the span as failed.
    pub fn note_status(&self, status: u16, first_error: u16) {
        let Some(context) = self.context() else { return };
        context.span().set_attribute(KeyValue::new("http.response.status_code", i64::from(status)));
        if status >= first_error {
            self.note_error(|| status.to_string());
        }
    }

    /// `None` is an answer that ended without one.
    pub fn note_grpc_status(&self, status: Option<GrpcStatus>) {
        if status != Some(GrpcStatus(0)) {
            self.note_error(|| {
                status.map_or("broken".to_owned(), |status| format!("grpc-status {}", status.0))
            });
        }
    }

    pub fn note_error(&self, kind: impl FnOnce() -> String) {
        let Some(context) = self.context() else { return };
        context.span().set_attribute(KeyValue::new("error.type", kind()));
        context.span().set_status(Status::error(""));
    }

    pub fn note_transaction(&self, headers: &HeaderMap) {
        let id = || headers.get(paystile_engine::TRANSACTION_ID)?.to_str().ok();
        if let Some(context) = self.context()
            && let Some(id) = id()
        {
            context.span().set_attribute(KeyValue::new("paystile.transaction_id", id.to_owned()));
        }
    }

    pub fn note_receipt(&self, receipt: &Receipt) {
        use paystile_ledger::Outcome::{Timeout, UpstreamError};
        let Some(context) = self.context() else { return };
        context.span().set_attributes([
            KeyValue::new("paystile.outcome", receipt.outcome.as_str()),
            KeyValue::new("paystile.credits_charged", receipt.charged.signed()),
        ]);
        // A stream can fail after its status.
        if matches!(receipt.outcome, Timeout | UpstreamError) {
            context.span().set_status(Status::error(""));
        }
    }

    fn context(&self) -> Option<&Context> {
        self.0.as_deref().map(|(_, context)| context)
    }
}

fn callers_context(headers: &HeaderMap) -> Context {
    TraceContextPropagator::new().extract_with_context(&Context::new(), &HeaderExtractor(headers))
}

fn shortened(path: &str) -> &str {
    &path[..path.floor_char_boundary(LONGEST_PATH)]
}

/// `None` for one that the conventions do not list, since a caller could make up any number of them.
fn method_name(method: &Method) -> Option<&'static str> {
    ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "CONNECT", "QUERY"]
        .into_iter()
        .find(|name| method == *name)
}
