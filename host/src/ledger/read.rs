//! Reading the ledger, a page at a time.

use proviso_store::{Arg, Connection, Result, Row, damaged};

use super::{BLOB, Data, Entry};

/// Up to `limit` run ids, newest first, that are older than `before`.
pub(crate) fn runs_before(
    connection: &mut dyn Connection,
    before: Option<&str>,
    limit: i64,
) -> Result<Vec<String>> {
    if !connection.has_tables()? {
        return Ok(Vec::new());
    }
    // No id sorts after a row of z.
    let args = [Arg::Text(before.unwrap_or("zzzzzzzzzz")), Arg::Int(limit)];
    let rows = connection
        .own("SELECT id FROM proviso_runs WHERE id < ?1 ORDER BY id DESC LIMIT ?2", &args)?;
    Ok(rows.iter().map(|row| row.text(0)).collect())
}

/// The run that a person means by `last`, or by its id or that of one of its proposals.
pub(crate) fn find_run(connection: &mut dyn Connection, name: &str) -> Result<String> {
    match name {
        "last" => Ok(runs_before(connection, None, 1)?.pop().unwrap_or_else(|| name.to_owned())),
        id => Ok(super::run_of(id).to_owned()),
    }
}

/// Visits a run's entries in order. Their `data` is left out unless it is asked for.
pub(crate) fn entries(
    connection: &mut dyn Connection,
    run: &str,
    with_data: bool,
    mut visit: impl FnMut(Entry) -> Result<()>,
) -> Result<()> {
    if !connection.has_tables()? {
        return Ok(());
    }
    each_row(connection, run, |connection, row| visit(entry(connection, row, with_data)?))
}

/// The newest entry of one kind in a run, among those about `subject`, without its data.
pub(crate) fn latest(
    connection: &mut dyn Connection,
    run: &str,
    kind: &str,
    subject: Option<&str>,
) -> Result<Option<Entry>> {
    if !connection.has_tables()? {
        return Ok(None);
    }
    let rows = connection.own(
        "SELECT at, kind, subject, body FROM proviso_ledger
         WHERE run = ?1 AND kind = ?2 AND coalesce(subject, '') = ?3 ORDER BY seq DESC LIMIT 1",
        &[Arg::Text(run), Arg::Text(kind), Arg::Text(subject.unwrap_or_default())],
    )?;
    rows.first().map(|row| entry(connection, row, false)).transpose()
}

/// The columns are `at`, `kind`, `subject`, `body`, `data`, `seq` and `hash`.
pub(super) fn each_row(
    connection: &mut dyn Connection,
    run: &str,
    mut visit: impl FnMut(&mut dyn Connection, &Row) -> Result<()>,
) -> Result<()> {
    let mut after = i64::MIN;
    loop {
        let page = connection.own(
            "SELECT at, kind, subject, body, data, seq, hash FROM proviso_ledger
             WHERE run = ?1 AND seq > ?2 ORDER BY seq LIMIT 64",
            &[Arg::Text(run), Arg::Int(after)],
        )?;
        page.iter().try_for_each(|row| visit(connection, row))?;
        match page.get(63) {
            Some(last) => after = last.int(5)?,
            None => return Ok(()),
        }
    }
}

pub(super) fn entry(connection: &mut dyn Connection, row: &Row, with_data: bool) -> Result<Entry> {
    let data = row.optional(4).filter(|_| with_data).map(|column| {
        let Some(hash) = column.strip_prefix(BLOB) else {
            return Ok(Data { text: column.into(), blob: None });
        };
        let blob =
            connection.own("SELECT body FROM proviso_blobs WHERE hash = ?1", &[Arg::Text(hash)])?;
        let blob = blob.first().ok_or_else(|| damaged(format_args!("blob {hash} is missing")))?;
        Ok(Data { text: blob.text(0).into(), blob: None })
    });
    Ok(Entry {
        at: row.text(0),
        kind: row.text(1),
        subject: row.optional(2),
        body: row.text(3),
        data: data.transpose()?,
    })
}
