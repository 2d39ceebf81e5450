//! Who may do what. A handler can reach an agent only through a [`Grant`].

use std::sync::Arc;

use axum::http::request::Parts;
use jiff::Timestamp;
use proviso_policy::value::{clip, sha256};
use proviso_store::agents::State;
use proviso_store::ledger::{self, Started};
use proviso_store::{Snapshot, sign_ins};
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

use super::Server;
use super::agent::Agent;
use super::oidc::{Person, Provider};
use super::problem::{Kind, Problem};
use super::requests::Holder;
use super::tokens::{self, Role, Token};
use crate::operate::{Controls, Operator};
use crate::{Approver, Proposal};

const MAX_NOTE: usize = 4096;

/// A token that has been seen to be good for an agent.
#[derive(Clone)]
pub(super) struct Grant {
    server: Arc<Server>,
    pub agent: Arc<Agent>,
    pub token: Token,
}

/// What a person can say of a proposal that waits.
pub(super) enum Decision {
    Approve,
    Deny,
    Resolve(proviso_gate::Resolution),
}

/// What a request has shown, by the hash of its secret.
#[derive(Clone)]
pub(super) enum Credential {
    Token(String),
    SignIn(String),
    /// It is plainly neither, so no database is asked.
    Malformed,
}

/// Who has signed in to the console.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum SignedIn {
    /// With the hash of their token. The session ends when that does.
    Token(String),
    Person(Person),
}

impl Credential {
    pub fn of_token(secret: &str) -> Self {
        if tokens::is_well_formed(secret) { Self::Token(sha256(secret)) } else { Self::Malformed }
    }

    fn look_up(
        &self,
        db: &mut Snapshot<'_>,
        oidc: Option<&Provider>,
        agent: &str,
    ) -> proviso_store::Result<Option<Token>> {
        match self {
            Self::Token(hash) => tokens::find(db, hash),
            Self::SignIn(hash) => match sign_ins::find(db, hash, Timestamp::now())? {
                Some(SignedIn::Token(hash)) => tokens::find(db, &hash),
                Some(SignedIn::Person(person)) => {
                    Ok(oidc.and_then(|oidc| oidc.token(&person, agent)))
                }
                None => Ok(None),
            },
            Self::Malformed => Ok(None),
        }
    }
}

/// The credential as each agent's database knows it, whether or not it is good for that agent.
pub(super) async fn known(
    server: &Arc<Server>,
    credential: &Credential,
    request: &Parts,
) -> Result<Vec<Grant>, Problem> {
    let (mut known, mut fault) = (Vec::new(), None);
    for agent in server.fleet.agents() {
        match look_up(server, &agent, credential, request).await {
            Ok(found) => known.extend(found),
            Err(problem) => fault = Some(problem),
        }
    }
    let unknown = || {
        Problem::new(
            Kind::Unauthenticated,
            "the token is not known: it may have expired, or been revoked",
        )
    };
    if known.is_empty() { Err(fault.unwrap_or_else(unknown)) } else { Ok(known) }
}

/// Every agent that a credential is good for. An agent trusts only what is in its own database.
pub(super) async fn grants(
    server: &Arc<Server>,
    credential: &Credential,
    request: &Parts,
) -> Result<Vec<Grant>, Problem> {
    Ok(known(server, credential, request).await?.into_iter().filter(Grant::is_in_scope).collect())
}

/// To a good token, an agent that is out of its scope looks the same as one that is not there.
pub(super) async fn grant(
    server: &Arc<Server>,
    credential: &Credential,
    name: &str,
    request: &Parts,
) -> Result<Grant, Problem> {
    if let Some(agent) = server.fleet.agent(name)
        && let Some(grant) =
            look_up(server, &agent, credential, request).await?.filter(Grant::is_in_scope)
    {
        return Ok(grant);
    }
    known(server, credential, request).await?;
    Err(out_of_scope(name))
}

pub(super) fn out_of_scope(name: &str) -> Problem {
    Problem::new(
        Kind::NotFound,
        format!("there is no agent `{}` that this token is good for", clip(name, 64)),
    )
}

async fn look_up(
    server: &Arc<Server>,
    agent: &Arc<Agent>,
    credential: &Credential,
    request: &Parts,
) -> Result<Option<Grant>, Problem> {
    if matches!(credential, Credential::Malformed) {
        return Ok(None);
    }
    let (credential, oidc, name) = (credential.clone(), server.oidc.clone(), agent.name.clone());
    let found = agent.read(move |db| credential.look_up(db, oidc.as_deref(), &name)).await;
    let found = found.map_err(|problem| {
        // The cause can name hosts and files, and nobody has been authenticated.
        tracing::error!(agent = agent.name, error = problem.detail, "cannot read tokens");
        Problem::new(Kind::Database, "the database cannot be read: the server's log says why")
    })?;
    Ok(found.map(|token| {
        if let Some(Holder(name)) = request.extensions.get() {
            name.get_or_init(|| token.name.clone());
        }
        Grant { server: server.clone(), agent: agent.clone(), token }
    }))
}

impl Grant {
    pub fn is_in_scope(&self) -> bool {
        self.token.agents.contains(&self.agent.name)
    }

    /// Any one of the roles will do.
    pub fn require(&self, roles: &[Role]) -> Result<(), Problem> {
        match roles.iter().any(|role| self.token.has(*role)) {
            true => Ok(()),
            false => Err(needs(roles)),
        }
    }

    pub fn approver(&self, note: Option<String>) -> Approver {
        self.token.groups.iter().fold(Approver::with(&self.token.name, note, None), Approver::group)
    }

    pub fn operator(&self, note: Option<String>) -> Result<Operator, Problem> {
        Ok(Operator { name: self.token.name.clone(), note: checked(note)? })
    }

    pub async fn set_paused(
        &self,
        is_paused: bool,
        note: Option<String>,
    ) -> Result<State, Problem> {
        let state =
            Controls::of(&self.agent.host()).set_paused(is_paused, self.operator(note)?).await?;
        tracing::info!(
            agent = self.agent.name,
            token = self.token.name,
            "{}",
            if is_paused { "paused" } else { "resumed" }
        );
        Ok(state)
    }

    /// Decides in a task of its own, which the node waits for before it stops.
    pub fn decide_aside(
        &self,
        id: String,
        decision: Decision,
        note: Option<String>,
    ) -> JoinHandle<Result<Proposal, Problem>> {
        let (grant, in_hand) = (self.clone(), self.server.stopping.subscribe());
        tokio::spawn(async move {
            let _in_hand = in_hand;
            grant.decide(&id, decision, note).await
        })
    }

    pub async fn decide(
        &self,
        id: &str,
        decision: Decision,
        note: Option<String>,
    ) -> Result<Proposal, Problem> {
        let (host, approver) = (self.agent.host(), self.approver(checked(note)?));
        // The gate would tell how another agent's proposal ended.
        let (run, name) = (ledger::run_of(id).to_owned(), &self.agent.name);
        let started = self.agent.read(move |db| ledger::started(db, &run)).await?;
        let Some(Started { started_by, .. }) = started.filter(|started| started.name == *name)
        else {
            let why = format!("`{name}` has no proposal `{}`", clip(id, 64));
            return Err(Problem::new(Kind::NotFound, why));
        };
        let decided = match decision {
            Decision::Approve => host.approve(id, approver).await?,
            Decision::Deny => host.deny(id, approver).await?,
            // Calling it failed would free its budget, so this is no less a decision.
            Decision::Resolve(..)
                if started_by.is_some_and(|by| by.eq_ignore_ascii_case(&self.token.name)) =>
            {
                let why = format!(
                    "`{}` started this run, so someone else has to resolve it",
                    self.token.name
                );
                return Err(Problem::new(Kind::Forbidden, why));
            }
            Decision::Resolve(resolution) => host.resolve(id, approver, resolution).await?,
        };
        self.server.metrics.proposal(&self.agent, &decided);
        let (token, outcome) = (&self.token.name, decided.outcome);
        tracing::info!(agent = name, proposal = id, token, %outcome, "decided");
        Ok(decided)
    }
}

fn checked(note: Option<String>) -> Result<Option<String>, Problem> {
    match note.filter(|note| !note.trim().is_empty()) {
        Some(note) if note.len() > MAX_NOTE => {
            Err(Problem::new(Kind::Input, format!("a note may be at most {MAX_NOTE} bytes")))
        }
        note => Ok(note),
    }
}

pub(super) fn needs(roles: &[Role]) -> Problem {
    let roles: Vec<_> = roles.iter().map(|role| format!("`{role}`")).collect();
    Problem::new(
        Kind::Forbidden,
        format!("this needs a token with the role {}", roles.join(" or ")),
    )
}
