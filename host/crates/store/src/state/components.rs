//! The components of agents that take uploads, by their hashes.

use proviso_policy::value::sha256;

use crate::connection::Arg;
use crate::turn::Format;
use crate::{Result, Snapshot, Transaction, damaged, tables};

/// So that no one statement is large.
const PART: usize = 1 << 20;

pub fn keep(tx: &mut Transaction<'_>, hash: &str, bytes: &[u8]) -> Result<()> {
    tx.connection.lift_time_limit()?;
    let insert = "INSERT INTO proviso_components (agent, hash, part, body) VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING";
    for (part, body) in (0..).zip(bytes.chunks(PART)) {
        tx.own(
            insert,
            &[Arg::Text(&tx.tenant.agent), Arg::Text(hash), Arg::Int(part), Arg::Bytes(body)],
        )?;
    }
    Ok(())
}

pub fn find(db: &mut Snapshot<'_>, agent: &str, hash: &str) -> Result<Option<Vec<u8>>> {
    if tables::format(db)? != Format::Current {
        return Ok(None);
    }
    let select = "SELECT body FROM proviso_components WHERE agent = ?1 AND hash = ?2 AND part = ?3";
    let mut bytes = Vec::new();
    for part in 0.. {
        let Some(row) = db.own(select, &[Arg::Text(agent), Arg::Text(hash), Arg::Int(part)])?.pop()
        else {
            break;
        };
        bytes.extend(row.bytes(0));
    }
    match bytes.is_empty() {
        true => Ok(None),
        false if sha256(&bytes) == hash => Ok(Some(bytes)),
        false => Err(damaged(format_args!("the component {hash:.12} has been changed"))),
    }
}

pub fn remove(tx: &mut Transaction<'_>, hash: &str) -> Result<()> {
    let delete = "DELETE FROM proviso_components WHERE agent = ?1 AND hash = ?2";
    tx.own(delete, &[&*tx.tenant.agent, hash].map(Arg::Text)).map(drop)
}
