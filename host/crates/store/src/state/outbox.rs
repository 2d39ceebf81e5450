//! The outbox: one row for each proposal whose HTTP effects are not yet settled.

use jiff::Timestamp;
use proviso_policy::value::{Outgoing, document, to_json_text};
use proviso_policy::{Due, Kept, Proposal, Reservation};
use serde::{Deserialize, Serialize};

use super::proposals;
use crate::connection::{Arg, Row};
use crate::{Result, Snapshot, Transaction, damaged, ledger, tables};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum State {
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
pub struct Item {
    pub state: State,
    pub due: Timestamp,
    pub delivery: Delivery,
}

/// A pending proposal's requests, and how far they have got.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delivery {
    pub proposal: Proposal,
    /// Sent in order. Those before `next` are done.
    pub requests: Vec<Due>,
    pub next: usize,
    /// The hash of the policy that made them. Format 1 has none.
    pub policy: Option<String>,
    pub kept: Kept,
    #[serde(alias = "stake")]
    pub reservation: Reservation,
    pub fixed_now: Option<Timestamp>,
    /// The number of times that anything has been sent, which names the present try.
    pub attempts: u32,
    pub current: Tries,
}

/// What has been tried with the next request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tries {
    pub count: u32,
    /// These two are fixed at the first try. A header that is added later protects nothing.
    pub until: Option<Timestamp>,
    pub header: Option<String>,
    /// Whether one of them may have been acted on.
    pub doubt: bool,
    /// Whether the service has asked for the present wait.
    pub told_to_wait: bool,
    /// The body of a success that could not be recorded.
    pub confirmed: Option<String>,
}

impl Delivery {
    /// The next request.
    pub fn request(&self) -> &Outgoing {
        &self.requests[self.next].request
    }

    /// The idempotency header of the next request, and its one key.
    pub fn key(&self) -> Option<(&str, String)> {
        Some((self.current.header.as_deref()?, format!("{}.{}", self.proposal.id, self.next + 1)))
    }

    /// Whether `attempt` is still the try that counts. A later try may have taken over, or a person
    /// may have settled its request, and its answer says nothing of the next one.
    pub fn awaits(&self, attempt: u32) -> bool {
        self.attempts == attempt && self.current.count > 0
    }
}

/// What [`read`] takes. The hash is of the first four: when a row is due decides nothing.
const COLUMNS: &str = "id, agent, state, body, due";

fn read(row: &Row) -> Result<Item> {
    let delivery: Delivery = document::record(row.text(3)).map_err(damaged)?;
    if delivery.next >= delivery.requests.len() {
        return Err(damaged(format_args!("{} is in the outbox with no request", row.text(0))));
    }
    Ok(Item {
        state: serde_json::from_value(row.text(2).into()).map_err(damaged)?,
        due: Timestamp::from_microsecond(row.int(4)?).map_err(damaged)?,
        delivery,
    })
}

fn digest_of(row: &Row) -> String {
    ledger::digest([0, 1, 2, 3].map(|column| Some(row.text(column))))
}

/// Gives the hash of the row, for the ledger.
pub fn put(tx: &mut Transaction<'_>, item: &Item) -> Result<String> {
    let (state, body) = (item.state.to_string(), to_json_text(&item.delivery));
    let fields = [&*item.delivery.proposal.id, &tx.tenant.agent, &state, &body];
    let [id, agent, state, body] = fields.map(Arg::Text);
    tx.insert(
        "INSERT INTO proviso_outbox (id, agent, state, body, due) VALUES (?1, ?2, ?3, ?4, ?5)
         ON CONFLICT (id) DO UPDATE SET state = excluded.state, due = excluded.due, body = excluded.body",
        &[id, agent, state, body, Arg::Int(item.due.as_microsecond())],
    )?;
    Ok(ledger::digest(fields.map(Some)))
}

pub fn remove(tx: &mut Transaction<'_>, id: &str) -> Result<()> {
    tx.own("DELETE FROM proviso_outbox WHERE id = ?1", &[Arg::Text(id)]).map(drop)
}

/// Reads one of this agent's rows in order to act on it. The write takes the row's lock.
pub fn lock(tx: &mut Transaction<'_>, id: &str) -> Result<Option<Item>> {
    let lock = format!(
        "UPDATE proviso_outbox SET due = due WHERE id = ?1 AND agent = ?2 RETURNING {COLUMNS}"
    );
    let Some(row) = tx.own(&lock, &[Arg::Text(id), Arg::Text(&tx.tenant.agent)])?.pop() else {
        return Ok(None);
    };
    proposals::vouch(&mut tx.read(), id, &digest_of(&row))?;
    read(&row).map(Some)
}

/// Up to `limit` rows, oldest first, whose ids come after `after`.
pub fn page(db: &mut Snapshot<'_>, agent: &str, after: &str, limit: i64) -> Result<Vec<Item>> {
    if !tables::exist(db)? {
        return Ok(Vec::new());
    }
    let page = format!(
        "SELECT {COLUMNS} FROM proviso_outbox WHERE agent = ?1 AND id > ?2 ORDER BY id LIMIT ?3"
    );
    db.own(&page, &[Arg::Text(agent), Arg::Text(after), Arg::Int(limit)])?
        .iter()
        .map(read)
        .collect()
}

pub fn of_run(db: &mut Snapshot<'_>, agent: &str, run: &str) -> Result<Vec<Item>> {
    let select = format!(
        "SELECT {COLUMNS} FROM proviso_outbox WHERE agent = ?1 AND id > ?2 AND id < ?3 ORDER BY id"
    );
    db.own(&select, &[agent, run, &ledger::past(run)].map(Arg::Text))?.iter().map(read).collect()
}

/// How many rows an agent has, and how many of them are in doubt.
pub fn count(db: &mut Snapshot<'_>, agent: &str) -> Result<(i64, i64)> {
    let count = "SELECT count(*), count(CASE WHEN state = 'in-doubt' THEN 1 END) FROM proviso_outbox WHERE agent = ?1";
    db.own(count, &[Arg::Text(agent)])?
        .first()
        .map_or(Ok((0, 0)), |row| Ok((row.int(0)?, row.int(1)?)))
}

/// For a migration: the next few rows after `after`.
pub(crate) fn open_rows(db: &mut Snapshot<'_>, after: &str) -> Result<Vec<proposals::Open>> {
    let select =
        format!("SELECT {COLUMNS} FROM proviso_outbox WHERE id > ?1 ORDER BY id LIMIT 100");
    let open = |row: &Row| {
        let proposal = read(row).ok().map(|item| item.delivery.proposal);
        proposals::Open { id: row.text(0).to_owned(), proposal, digest: digest_of(row) }
    };
    Ok(db.own(&select, &[Arg::Text(after)])?.iter().map(open).collect())
}
