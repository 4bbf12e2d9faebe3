//! Requests that would fail in obscure ways if they were forwarded.

use http::header::HOST;
use http::{Request, Version};
use paystile_engine::{Code, Problem};

use crate::upstream::attempt::has_other_transfer_coding;

pub fn refusal<B>(request: &Request<B>) -> Option<Problem> {
    let mut hosts = request.headers().get_all(HOST).iter();
    match (hosts.next(), hosts.next()) {
        (_, Some(_)) => Some(Problem::new(Code::InvalidRequest, "Send one Host header, not several.")),
        (None, _) if request.version() == Version::HTTP_11 => {
            Some(Problem::new(Code::InvalidRequest, "Send a Host header."))
        }
        _ if has_other_transfer_coding(request.headers()) => {
            let detail =
                "The only Transfer-Encoding here is chunked. To compress a body, use Content-Encoding.";
            Some(Problem::new(Code::UnsupportedTransferCoding, detail))
        }
        _ => None,
    }
}
