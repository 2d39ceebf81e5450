//! The console's sessions, by the hashes of their cookies.

use jiff::Timestamp;
use proviso_policy::value::to_json_text;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::connection::Arg;
use crate::{Result, Snapshot, Transaction, damaged};

/// Clears away those that have run out, too.
pub fn add(
    tx: &mut Transaction<'_>,
    hash: &str,
    expires: Timestamp,
    who: &impl Serialize,
) -> Result<()> {
    tx.own(
        "DELETE FROM proviso_sign_ins WHERE expires <= ?1",
        &[Arg::Int(tx.now().as_microsecond())],
    )?;
    tx.insert(
        "INSERT INTO proviso_sign_ins (hash, expires, body) VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING",
        &[Arg::Text(hash), Arg::Int(expires.as_microsecond()), Arg::Text(&to_json_text(who))],
    )
}

pub fn find<T: DeserializeOwned>(
    db: &mut Snapshot<'_>,
    hash: &str,
    now: Timestamp,
) -> Result<Option<T>> {
    let select = "SELECT body FROM proviso_sign_ins WHERE hash = ?1 AND expires > ?2";
    let row = db.own(select, &[Arg::Text(hash), Arg::Int(now.as_microsecond())])?.pop();
    row.map(|row| serde_json::from_str(row.text(0)).map_err(damaged)).transpose()
}

pub fn remove(tx: &mut Transaction<'_>, hash: &str) -> Result<()> {
    tx.own("DELETE FROM proviso_sign_ins WHERE hash = ?1", &[Arg::Text(hash)]).map(drop)
}
