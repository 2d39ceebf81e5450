//! What an outsider's text can make an agent do with no person asked.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{ANY_TABLE, tables_read};
use crate::history::{action_exposes, query_exposes, report_exposes};
use crate::value::Value;
use crate::{Action, Form, Kind, Policy, Query, Source, Syntax};

#[derive(Debug, Serialize)]
pub(super) struct Steering {
    /// False only if that is shown: a person is always asked, the action is refused or asked about
    /// once the agent is exposed, or nothing that the agent can read has untrusted text.
    pub steerable: bool,
    /// The args that have to be grounded, unless a person is asked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub grounded: Vec<String>,
}

/// An action that may write what a query calls trusted.
#[derive(Debug, Serialize)]
pub(super) struct TrustedWrite {
    pub writer: String,
    pub query: String,
    pub fields: Vec<String>,
    /// `table NAME` or `service NAME`.
    pub through: String,
}

impl Steering {
    pub fn new(action: &Action, policy: &Policy) -> Self {
        let is_stopped =
            |ungrounded| Suppose { action, consts: &policy.consts, ungrounded }.is_stopped();
        let can_be_exposed = policy.queries.values().any(query_exposes)
            || policy.reports.values().any(|report| report_exposes(report))
            || policy.menu().any(|(_, action)| action_exposes(action));
        let Kind::Object(args) = &action.args.kind else {
            return Self { steerable: true, grounded: Vec::new() };
        };
        let is_open = !is_stopped(None);
        let grounded = args.keys().filter(|arg| is_open && is_stopped(Some(arg)));
        Self {
            steerable: is_open && can_be_exposed,
            grounded: grounded.map(ToString::to_string).collect(),
        }
    }
}

/// That the agent is exposed, and perhaps that one arg is given and not grounded.
struct Suppose<'a> {
    action: &'a Action,
    consts: &'a Value,
    ungrounded: Option<&'a str>,
}

impl Suppose<'_> {
    fn is_stopped(&self) -> bool {
        let asks = [&self.action.hold_if, &self.action.confirm_if].into_iter().flatten();
        let mut checks = self.action.rules.checks.iter().filter(|check| {
            let applies = check
                .repeat
                .when
                .as_ref()
                .is_none_or(|when| self.truth(&when.syntax) == Some(true));
            applies && check.repeat.each.is_none()
        });
        asks.into_iter().any(|test| self.truth(&test.syntax) == Some(true))
            || checks.any(|check| self.truth(&check.require.syntax) == Some(false))
    }

    /// None unless it follows from what is supposed.
    fn truth(&self, syntax: &Syntax) -> Option<bool> {
        let facts = &self.action.rules.facts;
        let is_arg = |syntax: &Syntax| {
            self.ungrounded.is_some_and(|arg| syntax.to_string() == format!("args.{arg}"))
        };
        let is_null = |syntax: &Syntax| matches!(syntax.form, Form::Literal(Value::Null));
        if let Some(Value::Bool(constant)) = syntax.constant(self.consts) {
            return Some(*constant);
        }
        match (&syntax.form, &syntax.children()[..]) {
            (Form::Field(..), _) if syntax.to_string() == "history.exposed" => {
                facts.iter().all(|fact| &*fact.name != "history").then_some(true)
            }
            (Form::Name(name), _) => facts.iter().find_map(|fact| match &fact.source {
                Source::Value(value) if fact.name == *name && fact.repeat.when.is_none() => {
                    self.truth(&value.syntax)
                }
                _ => None,
            }),
            (Form::Call { name, .. }, [arg]) if is_arg(arg) => match &**name {
                "grounded" => Some(false),
                "has" => Some(true),
                _ => None,
            },
            (Form::Operator(symbol @ ("==" | "!="), _), [a, b]) if is_arg(a) && is_null(b) => {
                Some(*symbol == "!=")
            }
            (Form::Operator("!", _), [of]) => self.truth(of).map(|truth| !truth),
            (Form::Operator(symbol @ ("&&" | "||"), _), [a, b]) => {
                let (decisive, sides) = (*symbol == "||", [self.truth(a), self.truth(b)]);
                match sides.contains(&Some(decisive)) {
                    true => Some(decisive),
                    false => sides[0].and(sides[1]),
                }
            }
            _ => None,
        }
    }
}

pub(super) fn trusted_writes(policy: &Policy) -> Vec<TrustedWrite> {
    let mut found = Vec::new();
    for (name, query) in policy.queries.iter().filter(|(_, query)| !query.trusted.paths.is_empty())
    {
        for (writer, action) in policy.menu() {
            found.extend(meetings(action, query).into_iter().map(|through| TrustedWrite {
                writer: writer.to_string(),
                query: name.to_string(),
                fields: query.trusted.names(),
                through,
            }));
        }
    }
    found
}

/// Which column a field comes from is not known, so any write to a table that it reads counts.
fn meetings(action: &Action, query: &Query) -> BTreeSet<String> {
    let read = BTreeSet::from_iter(query.statements().flat_map(tables_read));
    let written = action.statements().flat_map(|(_, effect)| effect.sql.footprint.writes.keys());
    let tables = written.filter(|table| {
        read.contains(*table) || read.contains(ANY_TABLE) || *table == ANY_TABLE && !read.is_empty()
    });
    let service = query.remote().map(|remote| &remote.request.service);
    let service =
        service.filter(|service| action.calls.iter().any(|call| call.request.service == **service));
    tables
        .map(|table| format!("table {table}"))
        .chain(service.map(|service| format!("service {service}")))
        .collect()
}
