//! Auditing: what an agent can reach, and what the ledger says that it did. Nothing here can write.

pub(crate) mod backtest;
mod reach;
pub(crate) mod replay;
mod runs;

use proviso_policy::value::Access;
use proviso_store::Reader;

pub use self::reach::Reach;
pub(crate) use self::runs::{Summary, list_runs};
use crate::project::{Project, Source};
use crate::{Error, ErrorKind};

/// For reading the ledger, which needs only the manifest's database: its rules need not check.
pub(crate) async fn open_ledger(source: Source) -> Result<Reader, Error> {
    Project::with(source, |project| match project.location(Access::Read)? {
        location if location.exists() => project.reader(location),
        location => {
            let why = format!("there is no database at {location}, so nothing has run yet");
            Err(Error::new(ErrorKind::Database, why))
        }
    })
    .await
}
