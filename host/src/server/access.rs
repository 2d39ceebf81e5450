//! Who may do what. A handler can reach an agent only through a [`Grant`].

use std::sync::Arc;

use axum::http::request::Parts;
use proviso_policy::value::clip;
use proviso_store::ledger;
use proviso_store::ledger::Started;

use super::Server;
use super::agent::Agent;
use super::problem::{Kind, Problem};
use super::requests::Holder;
use super::tokens::{self, Role, Token};
use crate::{Approver, Proposal};

const MAX_NOTE: usize = 4096;

/// A token that has been seen to be good for an agent.
pub(super) struct Grant {
    server: Arc<Server>,
    pub agent: Arc<Agent>,
    pub token: Token,
}

/// What a person can say of a proposal that waits.
pub(super) enum Decision {
    Approve,
    Deny,
    /// Whether it happened, and the service's answer.
    Resolve(bool, Option<String>),
}

/// Every agent that a secret is good for. An agent trusts the tokens in its own database.
pub(super) async fn grants(
    server: &Arc<Server>,
    secret: &str,
    request: &Parts,
) -> Result<Vec<Grant>, Problem> {
    let (mut grants, mut is_known, mut fault) = (Vec::new(), false, None);
    for agent in server.agents.values() {
        match look_up(server, agent, secret, request).await {
            Ok(found) => {
                is_known |= found.is_some();
                grants.extend(found.filter(Grant::is_in_scope));
            }
            Err(problem) => fault = Some(problem),
        }
    }
    match is_known {
        true => Ok(grants),
        false => Err(fault.unwrap_or_else(|| {
            Problem::new(Kind::Unauthenticated, "the token is not known: it may have been revoked")
        })),
    }
}

/// To a good token, an agent that is out of its scope looks the same as one that is not there.
pub(super) async fn grant(
    server: &Arc<Server>,
    secret: &str,
    name: &str,
    request: &Parts,
) -> Result<Grant, Problem> {
    if let Some(agent) = server.agents.get(name)
        && let Some(grant) =
            look_up(server, agent, secret, request).await?.filter(Grant::is_in_scope)
    {
        return Ok(grant);
    }
    grants(server, secret, request).await?;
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
    secret: &str,
    request: &Parts,
) -> Result<Option<Grant>, Problem> {
    if !tokens::is_well_formed(secret) {
        return Ok(None);
    }
    let secret = secret.to_owned();
    let found = agent.read(move |db| tokens::find(db, &secret)).await;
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
    fn is_in_scope(&self) -> bool {
        self.token.agents.contains(&self.agent.name)
    }

    /// Any one of the roles will do.
    pub fn require(&self, roles: &[Role]) -> Result<(), Problem> {
        match roles.iter().any(|role| self.token.has(*role)) {
            true => Ok(()),
            false => Err(needs(roles)),
        }
    }

    pub async fn decide(
        &self,
        id: &str,
        decision: Decision,
        note: Option<String>,
    ) -> Result<Proposal, Problem> {
        let note = note.filter(|note| !note.trim().is_empty());
        if note.as_ref().is_some_and(|note| note.len() > MAX_NOTE) {
            return Err(Problem::new(
                Kind::Input,
                format!("a note may be at most {MAX_NOTE} bytes"),
            ));
        }
        let (host, approver) = (self.agent.host(), Approver::with(&self.token.name, note, None));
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
            Decision::Resolve(done, response) => host.resolve(id, approver, done, response).await?,
        };
        self.server.metrics.proposal(&self.agent, &decided);
        let (token, outcome) = (&self.token.name, decided.outcome);
        tracing::info!(agent = name, proposal = id, token, %outcome, "decided");
        Ok(decided)
    }
}

pub(super) fn needs(roles: &[Role]) -> Problem {
    let roles: Vec<_> = roles.iter().map(|role| format!("`{role}`")).collect();
    Problem::new(
        Kind::Forbidden,
        format!("this needs a token with the role {}", roles.join(" or ")),
    )
}
