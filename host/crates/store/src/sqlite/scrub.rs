//! Leaving nothing of deleted rows in the file or its log.
//!
//! SQLite zeroes what it frees, but not the copy that stays behind when it moves a row to another
//! page. So our tables are written afresh. `VACUUM` would do that too, and could renumber the
//! user's rows.

use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use super::{Location, message};
use crate::{Result, StoreError};

/// Those that can have a person's text. The others have hashes.
const WITH_TEXT: [&str; 8] = [
    "proviso_ledger",
    "proviso_blobs",
    "proviso_proposals",
    "proviso_holds",
    "proviso_outbox",
    "proviso_notices",
    "proviso_sessions",
    "proviso_calls",
];

impl Location {
    /// Blocks.
    pub(crate) fn scrub(&self, patience: Duration) -> Result<()> {
        let why = match self.try_scrub(patience) {
            Ok(true) => return Ok(()),
            Ok(false) => "another program is reading it".to_owned(),
            Err(error) => message(&error),
        };
        Err(StoreError::Unavailable(format!(
            "the runs are removed, but {self} may still have traces of them, as {why}: run this again"
        )))
    }

    /// False if the log could not be emptied.
    fn try_scrub(&self, patience: Duration) -> rusqlite::Result<bool> {
        let db = Connection::open_with_flags(self.path(), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        db.busy_timeout(patience)?;
        db.execute_batch("PRAGMA secure_delete = ON; PRAGMA synchronous = FULL")?;
        for table in WITH_TEXT {
            db.execute_batch(&format!(
                "BEGIN IMMEDIATE;
                 CREATE TABLE proviso_copy AS SELECT * FROM {table};
                 DELETE FROM {table};
                 INSERT INTO {table} SELECT * FROM proviso_copy;
                 DROP TABLE proviso_copy;
                 COMMIT"
            ))?;
        }
        db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))
            .map(|is_busy: bool| !is_busy)
    }
}
