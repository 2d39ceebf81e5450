//! The records of the server's bearer tokens, by the hashes of their secrets.

use proviso_policy::value::to_json_text;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::connection::{Arg, Row};
use crate::{Result, Snapshot, Transaction, damaged};

pub fn add(tx: &mut Transaction<'_>, hash: &str, token: &impl Serialize) -> Result<()> {
    tx.insert(
        "INSERT INTO proviso_tokens (hash, body) VALUES (?1, ?2)",
        &[hash, &to_json_text(token)].map(Arg::Text),
    )
}

pub fn find<T: DeserializeOwned>(db: &mut Snapshot<'_>, hash: &str) -> Result<Option<T>> {
    db.own("SELECT body FROM proviso_tokens WHERE hash = ?1", &[Arg::Text(hash)])?
        .first()
        .map(read)
        .transpose()
}

/// Each with its hash.
pub fn all<T: DeserializeOwned>(db: &mut Snapshot<'_>) -> Result<Vec<(String, T)>> {
    let rows = db.own("SELECT body, hash FROM proviso_tokens", &[])?;
    rows.iter().map(|row| Ok((row.text(1).to_owned(), read(row)?))).collect()
}

pub fn remove(tx: &mut Transaction<'_>, hash: &str) -> Result<()> {
    tx.own("DELETE FROM proviso_tokens WHERE hash = ?1", &[Arg::Text(hash)]).map(drop)
}

fn read<T: DeserializeOwned>(row: &Row) -> Result<T> {
    serde_json::from_str(row.text(0)).map_err(damaged)
}
