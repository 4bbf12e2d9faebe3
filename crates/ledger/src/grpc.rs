//! Which gRPC calls are charged.

use crate::Ending;

/// The value of `grpc-status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GrpcStatus(pub u16);

impl GrpcStatus {
    const CANCELLED: Self = Self(1);
    const DEADLINE_EXCEEDED: Self = Self(4);
    pub const UNIMPLEMENTED: Self = Self(12);

    /// Clients read a status that they do not know as UNKNOWN.
    pub fn parse(text: &[u8]) -> Self {
        Self(str::from_utf8(text).ok().and_then(|text| text.parse().ok()).unwrap_or(2))
    }

    /// The HTTP status that stands for it on a usage row, in `charge_on` and for the breaker.
    pub fn as_http(self) -> u16 {
        match self.0 {
            0 => 200,
            // The caller sets the deadline, so passing it is no error of the server's.
            1 | 4 => 499,
            3 | 9 | 11 => 400,
            5 | 12 => 404,
            6 | 10 => 409,
            7 => 403,
            8 => 429,
            14 => 503,
            16 => 401,
            _ => 500,
        }
    }

    /// `None` if the call ends as one with its HTTP status does. `is_provoked` says that the caller has had some of
    /// the answer, and could then choose how the call ends.
    pub fn ending(self, is_provoked: bool) -> Option<Ending> {
        match self {
            Self(0) => None,
            _ if is_provoked => Some(Ending::Cancelled),
            Self::CANCELLED | Self::DEADLINE_EXCEEDED => Some(Ending::Cancelled),
            Self::UNIMPLEMENTED => Some(Ending::Unimplemented),
            _ => None,
        }
    }
}
