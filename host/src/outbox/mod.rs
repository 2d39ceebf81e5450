//! The outbox: one row for each proposal whose HTTP effects are not yet settled. It does not know
//! what a row carries.

use jiff::Timestamp;
use proviso_policy::value::to_json_text;
use proviso_store::{Arg, Connection, Result, Row, damaged};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum State {
    /// To be sent when it is due.
    Queued,
    /// A request may be on its way. When it is due, its sender is taken for dead.
    Sending,
    /// Only a person can say what happened.
    InDoubt,
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Item<T> {
    /// The proposal's.
    pub id: String,
    pub state: State,
    pub due: Timestamp,
    pub parcel: T,
}

pub(crate) fn put<T: Serialize>(
    connection: &mut dyn Connection,
    agent: &str,
    item: &Item<T>,
) -> Result<()> {
    let (state, body) = (item.state.to_string(), to_json_text(&item.parcel));
    let due = Arg::Int(item.due.as_microsecond());
    connection
        .own(
            "INSERT INTO proviso_outbox (id, agent, state, due, body) VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT (id) DO UPDATE SET state = excluded.state, due = excluded.due, body = excluded.body",
            &[Arg::Text(&item.id), Arg::Text(agent), Arg::Text(&state), due, Arg::Text(&body)],
        )
        .map(drop)
}

pub(crate) fn remove(connection: &mut dyn Connection, id: &str) -> Result<()> {
    connection.own("DELETE FROM proviso_outbox WHERE id = ?1", &[Arg::Text(id)]).map(drop)
}

/// Reads a row in order to change it. The write takes the row's lock.
pub(crate) fn lock<T: DeserializeOwned>(
    connection: &mut dyn Connection,
    agent: &str,
    id: &str,
) -> Result<Option<Item<T>>> {
    let lock = "UPDATE proviso_outbox SET due = due WHERE id = ?1 AND agent = ?2 RETURNING id, state, due, body";
    connection.own(lock, &[Arg::Text(id), Arg::Text(agent)])?.first().map(item).transpose()
}

/// Up to `limit` rows, oldest first, whose ids come after `after`.
pub(crate) fn page<T: DeserializeOwned>(
    connection: &mut dyn Connection,
    agent: &str,
    after: &str,
    limit: i64,
) -> Result<Vec<Item<T>>> {
    if !connection.has_tables()? {
        return Ok(Vec::new());
    }
    let page = "SELECT id, state, due, body FROM proviso_outbox WHERE agent = ?1 AND id > ?2 ORDER BY id LIMIT ?3";
    connection
        .own(page, &[Arg::Text(agent), Arg::Text(after), Arg::Int(limit)])?
        .iter()
        .map(item)
        .collect()
}

fn item<T: DeserializeOwned>(row: &Row) -> Result<Item<T>> {
    Ok(Item {
        id: row.text(0),
        state: serde_json::from_value(row.text(1).into()).map_err(damaged)?,
        due: Timestamp::from_microsecond(row.int(2)?).map_err(damaged)?,
        parcel: serde_json::from_str(&row.text(3)).map_err(damaged)?,
    })
}
