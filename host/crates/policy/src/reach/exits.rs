//! Where data can go, other than to the caller and the ledger.

use indexmap::IndexSet;
use serde::Serialize;

use crate::{ModelSource, Policy, Remote, Request, Returns};

#[derive(Debug, Serialize)]
pub(super) struct Exit {
    /// `service NAME`, `the model` or `the webhook`.
    pub to: String,
    pub url: String,
    /// An action, `query NAME`, `report NAME`, `the agent` or `reviewer NAME`.
    pub by: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    pub data: Vec<String>,
    /// How its body is written, and what its answer has to have.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub terms: Vec<String>,
    /// Whether it is sent only once checks have passed.
    pub checked: bool,
}

pub(super) const AGENT: &str = "the agent";

pub(super) fn all(policy: &Policy) -> Vec<Exit> {
    let mut exits = Vec::new();
    let exit = |by: String, request: &Request, returns: &Returns, checked: bool| {
        let body = request.body_notes().into_iter().map(str::to_owned);
        let data = request.exprs().into_iter().map(|expr| expr.syntax.to_string());
        Exit {
            to: format!("service {}", request.service),
            url: policy.settings.services[&request.service].place.to_string(),
            by,
            request: Some(request.route()),
            data: data.collect::<IndexSet<_>>().into_iter().collect(),
            terms: body.chain(returns.notes()).collect(),
            checked,
        }
    };
    let read = |by: String, remote: &Remote, checked: bool| {
        let mut exit = exit(by, &remote.request, &remote.returns, checked);
        exit.terms.extend(
            (remote.request.method != "GET")
                .then(|| "only the manifest's word that it changes nothing".to_owned()),
        );
        exit
    };
    for (name, query) in &policy.queries {
        let by = || format!("query {name}");
        exits.extend(query.rules.remotes().into_iter().map(|remote| read(by(), remote, false)));
        exits.extend(
            query.remote().map(|remote| read(by(), remote, !query.rules.checks.is_empty())),
        );
    }
    for (name, report) in &policy.reports {
        exits.extend(
            report
                .rules
                .remotes()
                .into_iter()
                .map(|remote| read(format!("report {name}"), remote, false)),
        );
    }
    for (name, action) in policy.menu() {
        exits.extend(
            action.rules.remotes().into_iter().map(|remote| read(name.to_string(), remote, false)),
        );
        exits.extend(
            action
                .calls
                .iter()
                .map(|call| exit(name.to_string(), &call.request, &call.returns, true)),
        );
    }
    exits.extend(policy.settings.notify.iter().map(|notify| Exit {
        to: "the webhook".to_owned(),
        url: notify.service.place.to_string(),
        by: "a hold, or a request in doubt".to_owned(),
        request: None,
        data: vec!["its summary, or else its action's name".to_owned()],
        terms: Vec::new(),
        checked: true,
    }));
    // A script sends nothing.
    if let Some(ModelSource::Endpoint(service)) =
        policy.settings.model.as_ref().map(|model| &model.source)
    {
        exits.extend(model_users(policy).map(|by| Exit {
            to: "the model".to_owned(),
            url: service.place.to_string(),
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
