//! A request's body, which is read early if its route or its price depends on it.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use paystile_engine::{Code, CustomerId, Problem};
use tokio::time::{Instant, timeout};

use super::error::CallError;
use crate::inspection::{Buffer, InspectionMemory};
use crate::routing::Timeouts;
use crate::upstream::{Failure, LimitedBody, REPEATABLE_UP_TO, Upload};

/// While other calls wait for room, a body that has had its room this long must have come at this rate.
const GRACE: Duration = Duration::from_secs(3);
const LEAST_BYTES_A_SECOND: u64 = 512 << 10;

#[derive(Default)]
pub enum RequestBody {
    Unread(Incoming),
    Read(Bytes),
    #[default]
    Taken,
}

impl RequestBody {
    /// With `keep`, a body that is not too large can be sent again.
    pub async fn into_upload(self, largest: u64, timeouts: Timeouts, keep: bool) -> Result<Upload, Failure> {
        match self {
            Self::Unread(body) => Upload::receive(body, largest, timeouts, keep).await,
            Self::Read(bytes) if bytes.len() as u64 > largest => Err(Failure::UploadTooLarge(largest)),
            Self::Read(bytes) if keep && bytes.len() as u64 <= REPEATABLE_UP_TO => Ok(Upload::Whole(bytes)),
            Self::Read(bytes) => Ok(Upload::Once(Some(bytes))),
            Self::Taken => Err(Failure::UploadUnfinished),
        }
    }
}

/// Reads a whole body of up to `largest` bytes, once there is room for it.
pub async fn read(
    body: Incoming,
    memory: &InspectionMemory,
    customer: CustomerId,
    largest: u64,
    timeouts: Timeouts,
) -> Result<Buffer, CallError> {
    let declared = body.size_hint().exact();
    if declared > Some(largest) {
        return Err(Failure::UploadTooLarge(largest).into());
    }
    let room = async |length| {
        let buffer = timeout(timeouts.call, memory.buffer(customer, length)).await;
        let detail = "The gateway has no room for your request's body just now. You were not charged. Try again shortly.";
        buffer.ok().flatten().ok_or_else(|| Problem::new(Code::InspectionBusy, detail))
    };
    let mut buffer = room(declared.unwrap_or(memory.first_guess().min(largest))).await?;
    let mut body = LimitedBody::new(body, largest, timeouts);
    let mut since = Instant::now();
    loop {
        let frame = timeout(GRACE / 4, body.frame()).await;
        if buffer.is_room_wanted() && is_too_slow(buffer.as_ref().len(), since.elapsed()) {
            let detail = "Your request's body came too slowly while the gateway was busy. You were not charged. Try again.";
            return Err(Problem::new(Code::InspectionBusy, detail).into());
        }
        let data = match frame {
            Ok(Some(frame)) => frame?.into_data().unwrap_or_default(),
            Ok(None) => break,
            Err(_) => continue,
        };
        if !buffer.has_room_for(data.len()) {
            // Room for the largest at once, since two bodies that each wait to grow could wait for each other.
            let start = std::mem::replace(&mut buffer, room(largest).await?);
            buffer.extend(start.as_ref());
            since = Instant::now();
        }
        buffer.extend(&data);
    }
    buffer.shrink();
    Ok(buffer)
}

fn is_too_slow(received: usize, time: Duration) -> bool {
    time > GRACE && (received as u64) < time.as_secs().saturating_mul(LEAST_BYTES_A_SECOND)
}
