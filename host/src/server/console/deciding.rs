//! Taking a decision from a form. It ends on its proposal's own page, where there is no other
//! proposal's button for a second click to land on.

use std::time::Duration;

use axum::response::{IntoResponse, Redirect, Response};
use proviso_store::ledger::Ruling;
use serde::Deserialize;

use super::dossier::Dossier;
use super::page::base_of;
use super::text;
use crate::Error;
use crate::server::access::{Decision, Grant};
use crate::server::problem::{Kind, Problem};

/// How long a page waits for a slow service. The decision goes on without it.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Place {
    /// The query of the list that the person came from.
    pub back: String,
    /// Whether their decision was still on its way.
    pub deciding: bool,
}

/// A decision that was not taken, with what had been typed.
pub(super) struct Mishap {
    pub problem: Problem,
    pub note: String,
}

impl Mishap {
    pub fn why(&self) -> String {
        match self.problem.kind {
            Kind::Conflict if self.problem.detail.contains("is not held") => {
                "It had been decided already.".to_owned()
            }
            _ => text::sentence(&self.problem.detail),
        }
    }
}

pub(super) async fn decide(
    grant: &Grant,
    tab: &str,
    id: &str,
    decision: Decision,
    note: String,
    back: &str,
) -> Result<Response, Mishap> {
    let ruling = match decision {
        Decision::Approve => Ruling::Approved,
        Decision::Deny => Ruling::Denied,
        Decision::Resolve(ref resolution) if resolution.happened => Ruling::ResolvedAsApplied,
        Decision::Resolve(_) => Ruling::ResolvedAsFailed,
    };
    let decided = tokio::time::timeout(
        PATIENCE,
        grant.decide_aside(id.to_owned(), decision, Some(note.clone())),
    )
    .await;
    let is_late = decided.is_err();
    if let Ok(Err(problem)) =
        decided.map(|task| task.unwrap_or_else(|_| Err(Error::crashed().into())))
    {
        // The second half of a double click is no mishap.
        let is_repeat = matches!(problem.kind, Kind::Conflict | Kind::Forbidden | Kind::NotFound)
            && Dossier::load(grant, id)
                .await
                .is_ok_and(|dossier| dossier.has_decision_by(&grant.token.name, ruling));
        if !is_repeat {
            return Err(Mishap { problem, note });
        }
    }
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.append_pair("back", back).extend_pairs(is_late.then_some(("deciding", "true")));
    let id = String::from_iter(form_urlencoded::byte_serialize(id.as_bytes()));
    Ok(Redirect::to(&format!("{}/{tab}/{id}?{}", base_of(grant), query.finish())).into_response())
}
