//! The limits on a request's head, which are the same for both versions of HTTP.

use std::time::Duration;

use http::header::COOKIE;
use http::{Request, Version};
use paystile_engine::{Code, Problem};

pub const LARGEST: usize = 64 << 10;
/// The time allowed for a head, from its first byte.
pub const WITHIN: Duration = Duration::from_secs(10);

/// hyper's own limit for HTTP/1.1. Setting another would cost every request an allocation.
const MOST_HEADERS: usize = 100;
const LONGEST_TARGET: usize = 16 << 10;

pub fn refusal<B>(request: &Request<B>) -> Option<Problem> {
    let target = request.uri().path_and_query().map_or(0, |target| target.as_str().len());
    if target > LONGEST_TARGET {
        let detail = format!("Send a path and query of at most {LONGEST_TARGET} bytes.");
        return Some(Problem::new(Code::PathTooLong, detail));
    }
    if request.version() != Version::HTTP_2 {
        return None;
    }
    let headers = request.headers();
    // HTTP/2 may send each cookie as a header of its own.
    let count = headers.len() - headers.get_all(COOKIE).iter().skip(1).count();
    let lines = headers.iter().map(|(name, value)| name.as_str().len() + value.len() + ": \r\n".len());
    (count > MOST_HEADERS || target + lines.sum::<usize>() > LARGEST).then(too_large)
}

pub fn too_large() -> Problem {
    let detail = format!("Send at most {MOST_HEADERS} headers, of {LARGEST} bytes together with the path.");
    Problem::new(Code::HeadersTooLarge, detail)
}

pub fn too_slow() -> Problem {
    Problem::new(Code::RequestTimeout, "The request's headers took too long to arrive. Send it again.")
}

pub fn malformed() -> Problem {
    Problem::new(Code::InvalidRequest, "This is not valid HTTP. Check the request line and the headers.")
}
