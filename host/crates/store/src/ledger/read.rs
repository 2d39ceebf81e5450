//! Reading a run's entries, a row at a time.

use super::rows::Commit;
use super::{Event, Line, Started, blobs, index, run_of};
use crate::{Result, Snapshot};

/// The run that a person means by `last`, or by its id or that of one of its proposals.
pub fn find_run(db: &mut Snapshot<'_>, name: &str) -> Result<String> {
    match name {
        "last" => Ok(index::last_run(db)?.unwrap_or_else(|| name.to_owned())),
        id => Ok(run_of(id).to_owned()),
    }
}

/// Visits a run's entries in order. Their `data` is left out unless it is asked for.
pub fn lines(
    db: &mut Snapshot<'_>,
    run: &str,
    with_data: bool,
    mut visit: impl FnMut(Line) -> Result<()>,
) -> Result<()> {
    Commit::each(db, run, i64::MIN, |db, commit| {
        for line in commit.lines(db)? {
            visit(restored(db, line, with_data)?)?;
        }
        Ok(true)
    })
}

/// The entries about one proposal, with their data. A policy's text is left out.
pub fn about(db: &mut Snapshot<'_>, id: &str) -> Result<Vec<Line>> {
    let mut found = Vec::new();
    Commit::each(db, run_of(id), i64::MIN, |db, commit| {
        for line in commit.lines(db)?.into_iter().filter(|line| line.subject.as_deref() == Some(id))
        {
            let with_data = line.kind != "decision";
            found.push(restored(db, line, with_data)?);
        }
        Ok(true)
    })?;
    Ok(found)
}

/// An entry, and its place in its run's chain.
pub struct Link {
    pub seq: i64,
    pub hash: String,
    pub line: Line,
}

/// Visits the entries of a run after number `after`, with their data, until `visit` gives false.
pub fn links(
    db: &mut Snapshot<'_>,
    run: &str,
    after: i64,
    mut visit: impl FnMut(Link) -> bool,
) -> Result<()> {
    let mut head = Commit::around(db, run, after)?.map(|(before, _)| before).unwrap_or_default();
    Commit::each(db, run, head.entries, |db, commit| {
        head.entries = commit.seq - 1;
        for line in commit.lines(db)? {
            head = if head.entries + 1 == commit.head.entries {
                commit.head.clone()
            } else {
                head.then(run, &line)
            };
            let (seq, hash) = (head.entries, head.hash.clone());
            if seq > after && !visit(Link { seq, hash, line: restored(db, line, true)? }) {
                return Ok(false);
            }
        }
        Ok(true)
    })
}

/// The run's first entry, unless there is no such run or it has been removed.
pub fn started(db: &mut Snapshot<'_>, run: &str) -> Result<Option<Started>> {
    let first = line_at(db, run, 1)?.map(|line| line.parse()).transpose()?;
    Ok(if let Some(Event::Start(started)) = first.map(|entry| entry.event) {
        Some(started)
    } else {
        None
    })
}

/// Whether a run has `text` in its id or in an entry, in upper or lower case. The text of its
/// policy does not count, nor that of a prompt, which has the catalog and repeats the rest.
pub fn mentions(db: &mut Snapshot<'_>, run: &str, text: &str) -> Result<bool> {
    let text = text.to_lowercase();
    let mut is_found = run.contains(&text);
    if !is_found {
        Commit::each(db, run, i64::MIN, |db, commit| {
            for line in commit.lines(db)? {
                let with_data = matches!(&*line.kind, "read" | "proposal" | "effect");
                let Line { body, data, .. } = restored(db, line, with_data)?;
                is_found |=
                    data.iter().chain([&body]).any(|part| part.to_lowercase().contains(&text));
            }
            Ok(!is_found)
        })?;
    }
    Ok(is_found)
}

/// Without its data.
pub(crate) fn line_at(db: &mut Snapshot<'_>, run: &str, seq: i64) -> Result<Option<Line>> {
    let Some((_, commit)) = Commit::around(db, run, seq)? else { return Ok(None) };
    let line = (commit.seq..).zip(commit.lines(db)?).find(|(at, _)| *at == seq);
    line.map(|(_, line)| restored(db, line, false)).transpose()
}

/// The `state` of an entry, if the hash of its row holds.
pub(crate) fn state_at(db: &mut Snapshot<'_>, run: &str, seq: i64) -> Result<Option<String>> {
    let Some((mut head, commit)) = Commit::around(db, run, seq)? else { return Ok(None) };
    let mut state = None;
    for line in commit.lines(db)? {
        head = head.then(run, &line);
        state = if head.entries == seq { line.state } else { state };
    }
    Ok(state.filter(|_| head == commit.head))
}

fn restored(db: &mut Snapshot<'_>, mut line: Line, with_data: bool) -> Result<Line> {
    line.data.take_if(|_| !with_data);
    blobs::restore(db, &mut line.body)?;
    line.data.iter_mut().try_for_each(|data| blobs::restore(db, data))?;
    Ok(line)
}
