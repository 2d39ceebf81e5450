//! Bearer tokens. The database has only their hashes, and every node reads them from there.

use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;
use proviso_policy::value::sha256;
use proviso_store::{Clock, Result, Snapshot, SystemClock, Transaction, tokens};
use serde::{Deserialize, Serialize};

use crate::run::random;

/// Lets a secret scanner know one.
const PREFIX: &str = "proviso_";

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    /// Start runs, apply proposals and fetch their results
    Run,
    /// Decide holds and resolve the outbox
    Approve,
    /// Read the ledger, the reach and the metrics
    Audit,
    /// Pause, resume and roll back
    Operate,
    /// Upload the agent's component, and roll back
    Deploy,
    /// Read the metrics, and nothing else
    Metrics,
}

impl Role {
    pub const OF_THE_CONSOLE: [Self; 3] = [Self::Approve, Self::Audit, Self::Operate];
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// All that is known of a token. None of it is secret.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Token {
    pub id: String,
    /// Its holder. Tokens share a name while one replaces another.
    pub name: String,
    pub roles: BTreeSet<Role>,
    pub agents: BTreeSet<String>,
    pub created: Timestamp,
    /// Those of its holder, for an action's `approver_group`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub groups: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
}

impl Token {
    /// A token and its secret.
    pub fn new(
        name: String,
        roles: Vec<Role>,
        agents: Vec<String>,
    ) -> std::result::Result<(Self, String), String> {
        let is_word = |text: &str, marks: &[u8]| {
            (1..=64).contains(&text.len())
                && text.bytes().all(|b| b.is_ascii_alphanumeric() || marks.contains(&b))
        };
        if !is_word(&name, b"-_.@+") {
            return Err("a token's name is 1 to 64 ASCII letters, digits and `-_.@+`".to_owned());
        }
        if let Some(agent) = agents.iter().find(|agent| !is_word(agent, b"-_")) {
            return Err(format!("`{agent}` cannot be an `[agent] name`"));
        }
        let bytes: [u8; 32] = random().map_err(|error| error.to_string())?;
        let secret = format!("{PREFIX}{}", hex::encode(bytes));
        let (id, created) = (format!("{:.12}", sha256(&secret)), SystemClock.now());
        let (roles, agents) = (BTreeSet::from_iter(roles), BTreeSet::from_iter(agents));
        Ok((
            Self { id, name, roles, agents, created, groups: BTreeSet::new(), expires: None },
            secret,
        ))
    }

    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }
}

/// Spares the database a look-up for what is plainly no token.
pub(super) fn is_well_formed(secret: &str) -> bool {
    let digits = secret.strip_prefix(PREFIX).unwrap_or_default();
    digits.len() == 64 && digits.bytes().all(|b| b.is_ascii_hexdigit())
}

/// A secret is 256 random bits, so a slow hash would add nothing.
pub(crate) fn add(tx: &mut Transaction<'_>, token: &Token, secret: &str) -> Result<()> {
    tokens::add(tx, &sha256(secret), token)
}

/// None if it is not known, or has expired.
pub(super) fn find(db: &mut Snapshot<'_>, hash: &str) -> Result<Option<Token>> {
    let token: Option<Token> = tokens::find(db, hash)?;
    Ok(token.filter(|token| token.expires.is_none_or(|expires| SystemClock.now() < expires)))
}

/// Oldest first.
pub(crate) fn list(db: &mut Snapshot<'_>) -> Result<Vec<Token>> {
    let mut all: Vec<Token> = tokens::all(db)?.into_iter().map(|(_, token)| token).collect();
    all.sort_by_key(|token| token.created);
    Ok(all)
}

/// Deletes the tokens with this id or name, and gives them.
pub(crate) fn revoke(tx: &mut Transaction<'_>, which: &str) -> Result<Vec<Token>> {
    let all = tokens::all::<Token>(&mut tx.read())?.into_iter();
    let named =
        all.filter(|(_, token)| token.id == which || token.name.eq_ignore_ascii_case(which));
    named.map(|(hash, token)| tokens::remove(tx, &hash).map(|()| token)).collect()
}
