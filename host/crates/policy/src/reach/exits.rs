//! Where data can go, other than to the caller and the ledger.

use indexmap::IndexSet;
use serde::Serialize;

use crate::{ModelSource, Policy, Source};

#[derive(Debug, Serialize)]
pub(super) struct Exit {
    /// `service NAME`, or `the model`.
    pub to: String,
    pub url: String,
    /// An action, `the agent` or `reviewer NAME`.
    pub by: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    pub data: Vec<String>,
    /// How its body is written, and what its answer has to have.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub terms: Vec<String>,
    /// Whether it is sent only for a proposal that has passed its checks.
    pub checked: bool,
}

pub(super) const AGENT: &str = "the agent";

pub(super) fn all(policy: &Policy) -> Vec<Exit> {
    let mut exits = Vec::new();
    for (name, action) in policy.menu() {
        let gets = action.rules.facts.iter().filter_map(|fact| match &fact.source {
            Source::Get(request, returns) => Some((request, returns)),
            _ => None,
        });
        let calls = action.calls.iter().map(|call| (&call.request, &call.returns));
        exits.extend(gets.chain(calls).map(|(request, returns)| {
            let body = request.body_notes().into_iter().map(str::to_owned);
            let data = request.exprs().into_iter().map(|expr| expr.syntax.to_string());
            Exit {
                to: format!("service {}", request.service),
                url: policy.settings.services[&request.service].url.to_string(),
                by: name.to_string(),
                request: Some(request.route()),
                data: data.collect::<IndexSet<_>>().into_iter().collect(),
                terms: body.chain(returns.notes()).collect(),
                checked: request.method != "GET",
            }
        }));
    }
    // A script sends nothing.
    if let Some(ModelSource::Endpoint(service)) =
        policy.settings.model.as_ref().map(|model| &model.source)
    {
        exits.extend(model_users(policy).map(|by| Exit {
            to: "the model".to_owned(),
            url: service.url.to_string(),
            request: None,
            data: vec!["all that it is told or can read".to_owned()],
            terms: Vec::new(),
            checked: by != AGENT,
            by,
        }));
    }
    exits
}

pub(super) fn model_users(policy: &Policy) -> impl Iterator<Item = String> {
    let reviewers = reviewers(policy).into_iter();
    let reviewers = reviewers.filter(|name| policy.settings.reviewers[*name].model);
    let agent = policy.settings.agent.model.then(|| AGENT.to_owned());
    agent.into_iter().chain(reviewers.map(|name| format!("reviewer {name}")))
}

/// Those that an action on the menu asks.
pub(super) fn reviewers(policy: &Policy) -> IndexSet<&str> {
    policy.menu().flat_map(|(_, action)| &action.review).map(|name| &**name).collect()
}
