//! The time limits of a call, which a route inherits from its upstream.

use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Timeouts {
    pub connect: Duration,
    /// The longest wait between two reads.
    pub read: Duration,
    /// One attempt, until the response starts going to the caller.
    pub call: Duration,
    /// The rest of the response.
    pub stream: Duration,
    /// The total time spent waiting for the caller to send the request body.
    pub upload: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            connect: Duration::from_secs(1),
            read: Duration::from_secs(30),
            call: Duration::from_secs(30),
            stream: Duration::from_hours(1),
            upload: Duration::from_mins(10),
        }
    }
}

impl Timeouts {
    /// The defaults for a model, which may think for minutes before it answers.
    pub fn for_models() -> Self {
        Self { read: Duration::from_mins(10), call: Duration::from_mins(10), ..Self::default() }
    }
}
