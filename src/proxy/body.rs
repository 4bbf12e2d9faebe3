//! A request's body, which is read early if its route or its price depends on it.

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use paystile_engine::{Code, CustomerId, Problem};
use tokio::time::{Instant, timeout_at};

use super::error::CallError;
use crate::inspection::{Buffer, InspectionMemory};
use crate::routing::Timeouts;
use crate::upstream::{Failure, LimitedBody, REPEATABLE_UP_TO, Upload};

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
        let buffer = timeout_at(Instant::now() + timeouts.call, memory.buffer(customer, length)).await;
        let detail = "The gateway has no room for your request's body just now. You were not charged. Try again shortly.";
        buffer.ok().flatten().ok_or_else(|| Problem::new(Code::InspectionBusy, detail))
    };
    let mut buffer = room(declared.unwrap_or(memory.first_guess().min(largest))).await?;
    let mut body = LimitedBody::new(body, largest, timeouts);
    while let Some(frame) = body.frame().await {
        let data = frame?.into_data().unwrap_or_default();
        if !buffer.has_room_for(data.len()) {
            // Room for the largest at once, since two bodies that each wait to grow could wait for each other.
            let start = std::mem::replace(&mut buffer, room(largest).await?);
            buffer.bytes.extend_from_slice(&start.bytes);
        }
        buffer.bytes.extend_from_slice(&data);
    }
    buffer.shrink();
    Ok(buffer)
}
