//! The time in the books. When the clock steps back, it stands still until the clock has caught up. So nothing is
//! booked into a closed day, nothing that has expired comes back, and ids stay in order.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use paystile_ledger::Moment;

use crate::books::Books;
use crate::model::StoreError;
use crate::store::{Connection, meta};

pub type Clock = Arc<dyn Fn() -> Moment + Send + Sync>;

pub fn system_clock() -> Clock {
    Arc::new(|| Moment(jiff::Timestamp::now().as_millisecond()))
}

const WATCH_EVERY: Duration = Duration::from_secs(1);
/// A smaller lag is a correction, or the difference between two nodes.
const REPORT_LAG_FROM: Duration = Duration::from_secs(5);

pub(crate) struct BookClock {
    wall: Clock,
    reached: AtomicI64,
    started: Moment,
}

impl BookClock {
    /// Goes on from where the stored books end.
    pub async fn resume(wall: Clock, connection: &mut Connection) -> Result<Self, StoreError> {
        // A millisecond on, so that every new id is greater than the stored ones.
        let started = meta::time_reached(connection).await?.plus(Duration::from_millis(1)).max(wall());
        meta::note_time(connection, started).await?;
        Ok(Self { wall, reached: AtomicI64::new(started.0), started })
    }

    pub fn wall_time(&self) -> Moment {
        (self.wall)()
    }

    pub fn now(&self) -> Moment {
        let (wall, reached) = (self.wall_time().0, self.reached.load(Ordering::Relaxed));
        // Most calls only read, so that cores do not fight over the value.
        if wall <= reached {
            return Moment(reached);
        }
        Moment(self.reached.fetch_max(wall, Ordering::Relaxed).max(wall))
    }
}

impl Books {
    /// Reports a clock that is behind, and stores each new day, so that an idle one stays closed after a crash.
    pub(crate) async fn watch_clock(self: Arc<Self>) {
        let watching = async {
            let (mut noted, mut was_behind) = (self.calendar().day(self.clock.started), false);
            loop {
                let now = self.now();
                let is_behind = now.since(self.clock.wall_time()) >= REPORT_LAG_FROM;
                if is_behind && !was_behind {
                    tracing::error!(
                        books = %now,
                        clock = %self.clock.wall_time(),
                        "the clock is behind the books, whose time stands still until it catches up; set the clock"
                    );
                }
                was_behind = is_behind;
                let today = self.calendar().day(now);
                if today > noted
                    && let Ok(mut connection) = self.writer().await
                    && meta::note_time(&mut connection, now).await.is_ok()
                {
                    noted = today;
                }
                tokio::time::sleep(WATCH_EVERY).await;
            }
        };
        self.tasks.closing.run_until_cancelled(watching).await;
    }
}
