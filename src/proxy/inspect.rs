//! Reads a request before its call is admitted, to choose its route and count its units.

use std::sync::Arc;

use http::header::CONTENT_LENGTH;
use hyper::body::Body;
use paystile_engine::{Accepted, Code, Problem};
use paystile_ledger::{Format, Selector};

use super::body::{self, RequestBody};
use super::buyer::KeyHolder;
use super::error::CallError;
use super::exchange::{Exchange, kept_parameters};
use super::jsonrpc;
use crate::inspection::{Buffer, Inspected, RequestInspector, openai};
use crate::routing::{Buyer, price_request, unclear};

/// A longer body is parsed on another thread, so that the worker's other calls do not wait for it.
const LONGEST_PARSED_IN_PLACE: usize = 128 << 10;

impl Exchange<'_> {
    /// Gives the call its route, its price and its labels.
    pub async fn inspect(
        &mut self,
        inspector: &Arc<RequestInspector>,
        call: &mut Accepted<'_>,
    ) -> Result<(), CallError> {
        let (request, mut buffer) = self.read(inspector, call).await?;
        let bytes = buffer.as_ref().map_or(&[][..], Buffer::as_ref);
        self.jsonrpc_id = jsonrpc::id(&request, bytes);

        let caller = call.caller().clone();
        let (buyer, routes) = (KeyHolder(&caller), &self.context.snapshot.config.routes);
        let route = routes.choose(self.context.route, &request.facts, &buyer)?;
        (self.context.route, self.has_route) = (route, true);
        let price = price_request(route, &request.facts, &buyer);
        let query = self.head.uri.query().and_then(|query| kept_parameters(query, &route.log_query));
        call.reroute(&route.name, query, price.clone().unwrap_or_else(|_| buyer.price(route)));
        let label = |(name, selector): &(String, Selector)| {
            Some((name.clone(), request.facts.field(selector)?.value()?.as_text()?.to_owned()))
        };
        call.label(route.labels.iter().filter_map(label).collect());
        price?;

        if route.format() == Some(Format::OpenAi)
            && let Some(buffer) = &mut buffer
            && let Some((range, text)) =
                openai::ask_for_usage(self.head.uri.path(), buffer.as_ref(), &request).map_err(unclear)?
        {
            buffer.replace(range, text.as_bytes());
            self.head.headers.remove(CONTENT_LENGTH);
            self.hides_usage = true;
        }
        if let Some(buffer) = buffer {
            self.body = RequestBody::Read(buffer.into_bytes());
        }
        Ok(())
    }

    /// Returns the body too, if it had to be read.
    async fn read(
        &mut self,
        inspector: &Arc<RequestInspector>,
        call: &Accepted<'_>,
    ) -> Result<(Inspected, Option<Buffer>), CallError> {
        let (head, snapshot) = (&self.head, self.context.snapshot);
        let body = match std::mem::take(&mut self.body) {
            RequestBody::Unread(body) if inspector.needs_body(&head.headers, body.size_hint().exact()) => {
                body
            }
            other => {
                let length =
                    if let RequestBody::Unread(body) = &other { body.size_hint().lower() } else { 0 };
                self.body = other;
                return Ok((inspector.inspect(&head.uri, &head.headers, &[], length), None));
            }
        };
        let (server, memory) = (&snapshot.config.server, &snapshot.inspection_memory);
        let largest = server.max_inspected_body.min(server.max_request_body);
        let customer = call.caller().customer_id();
        let buffer = body::read(body, memory, customer, largest, self.context.route.timeout).await?;
        let length = buffer.as_ref().len();
        if length <= LONGEST_PARSED_IN_PLACE {
            return Ok((
                inspector.inspect(&head.uri, &head.headers, buffer.as_ref(), length as u64),
                Some(buffer),
            ));
        }
        let _parser = memory.parsers.acquire().await;
        let (inspector, uri, headers) = (Arc::clone(inspector), head.uri.clone(), head.headers.clone());
        let parse = move || (inspector.inspect(&uri, &headers, buffer.as_ref(), length as u64), Some(buffer));
        let stopped = |_| {
            Problem::new(Code::InspectionBusy, "The gateway could not read your request. Try again.").into()
        };
        tokio::task::spawn_blocking(parse).await.map_err(stopped)
    }
}
