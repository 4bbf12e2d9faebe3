//! Packs the finished rows of the usage table into blocks, a little after each flush. An upgrade leaves many.

use std::time::{Duration, Instant};

use crate::model::StoreError;
use crate::store::{Sqlite, packing};

const PACK_FOR: Duration = Duration::from_secs(1);
const REPORT_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Packer {
    /// Set while more rows wait than one turn can pack.
    next_report: Option<Instant>,
}

impl Packer {
    /// Gives the writer back after each block, so that a change waits for one at most.
    pub async fn pack(&mut self, sqlite: &Sqlite, yields_until: Option<Instant>) -> Result<(), StoreError> {
        let (until, mut blocks) = (Instant::now() + PACK_FOR, 0);
        while let Some(reached) = packing::pack_stored(&mut sqlite.writer(yields_until).await).await? {
            let now = Instant::now();
            blocks += 1;
            if now < until {
                continue;
            }
            // One slow block is no backlog.
            if blocks > 1 && self.next_report.is_none_or(|due| now >= due) {
                tracing::info!(%reached, "packing old usage rows, oldest first; searches are slow until that ends");
                self.next_report = Some(now + REPORT_EVERY);
            }
            return Ok(());
        }
        if self.next_report.take().is_some() {
            tracing::info!("packed the old usage rows");
        }
        Ok(())
    }
}
