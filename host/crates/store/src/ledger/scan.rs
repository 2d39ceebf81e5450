//! Reading the decisions of many runs, in the order of their ids.

use jiff::Timestamp;

use super::rows::Commit;
use super::{Line, blobs, ids};
use crate::{Result, Snapshot};

/// How far the reading of one agent's runs has got.
pub struct Scan {
    agent: String,
    run: String,
    seq: i64,
}

impl Scan {
    /// In format 1, it gives the runs of other agents too.
    pub fn new(agent: &str, since: Option<Timestamp>) -> Self {
        Self { agent: agent.to_owned(), run: since.map(ids::first_at).unwrap_or_default(), seq: 0 }
    }

    /// The next `start`, `review` and `proposal` entries, each with its run, or None at the end. The
    /// data of a `start` is left as the name of its policy, for [`policy_text`].
    pub fn next(&mut self, db: &mut Snapshot<'_>) -> Result<Option<Vec<(String, Line)>>> {
        let commits = Commit::after(db, &self.agent, &self.run, self.seq)?;
        let Some((run, last)) = commits.last() else { return Ok(None) };
        (self.run, self.seq) = (run.clone(), last.seq);
        let mut found = Vec::new();
        for (run, commit) in &commits {
            for mut line in commit.lines(db)? {
                match &*line.kind {
                    "start" => {}
                    "review" | "proposal" => {
                        line.data.iter_mut().try_for_each(|data| blobs::restore(db, data))?
                    }
                    _ => continue,
                }
                blobs::restore(db, &mut line.body)?;
                found.push((run.clone(), line));
            }
        }
        Ok(Some(found))
    }
}

pub fn policy_text(db: &mut Snapshot<'_>, mut name: String) -> Result<String> {
    blobs::restore(db, &mut name).map(|()| name)
}
