//! The records that are in the journal's files and not in the database.

use std::path::Path;
use std::time::Duration;

use super::contents::{Contents, refusal};
use super::record::Records;
use crate::model::StoreError;
use crate::store::Connection;
use crate::store::meta::{self, JournalMark};

const TRIES: usize = 5;
const BETWEEN_TRIES: Duration = Duration::from_millis(30);

#[derive(Default)]
pub(crate) struct Unflushed {
    pub records: Vec<u8>,
    pub last_position: u64,
}

impl Unflushed {
    /// The records must follow on from the database's, with no gap.
    pub fn of(files: &[Contents; 2], mark: &JournalMark) -> Result<Self, StoreError> {
        let (mut records, mut last_position) = (Vec::new(), mark.position);
        for file in files {
            for record in
                Records::new(&file.records).flatten().filter(|record| record.position > mark.position)
            {
                if record.position != last_position + 1 {
                    let why = format!(
                        "goes on at record {}, but the books end at {last_position}: the database, its -wal file or \
                         the other journal file is not the one that was in use",
                        record.position
                    );
                    return Err(refusal(&file.path, why));
                }
                last_position = record.position;
                records.extend_from_slice(record.bytes);
            }
        }
        Ok(Self { records, last_position })
    }

    /// Reads the files while a gateway may be writing them. A record leaves them only once the database has it,
    /// so these and any later snapshot have every charge that was made before now.
    pub async fn read(database: &Path, connection: &mut Connection) -> Result<Self, StoreError> {
        // A file that is emptied or left for the other during the read looks damaged, but only that once.
        for _ in 1..TRIES {
            match Self::read_once(database, connection).await {
                Err(StoreError::Journal { .. }) => tokio::time::sleep(BETWEEN_TRIES).await,
                read => return read,
            }
        }
        Self::read_once(database, connection).await
    }

    async fn read_once(database: &Path, connection: &mut Connection) -> Result<Self, StoreError> {
        let files = Contents::of_both(database, &meta::journal_mark(connection).await?)?;
        Self::of(&files, &meta::journal_mark(connection).await?)
    }

    /// Those that a database which has reached `position` still lacks.
    pub fn after(&self, position: u64) -> &[u8] {
        let flushed = Records::new(&self.records).flatten().take_while(|record| record.position <= position);
        &self.records[flushed.map(|record| record.bytes.len()).sum::<usize>()..]
    }
}
