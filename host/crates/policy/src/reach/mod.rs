//! What an agent can reach, read off its imports and its policy. Nothing here runs a guest or
//! does I/O.

mod compare;
mod component;
mod exits;
mod influence;
mod lock;
mod mermaid;
mod row_locks;
mod steering;
mod text;
mod worst_case;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

pub use self::compare::pins;
pub use self::component::{Component, Import, ImportClass};
use self::exits::Exit;
use self::influence::Influence;
pub use self::row_locks::RowLocks;
use self::steering::{Steering, TrustedWrite};
use self::worst_case::WorstCase;
use crate::value::{Footprint, Type};
use crate::{Action, Asks, Expr, Fact, Policy, Query, Rules, Sql, Window};

const ANY_TABLE: &str = Footprint::ANY_TABLE;

/// What an agent can read, propose and at worst spend.
#[derive(Debug, Serialize)]
pub struct Reach {
    #[serde(flatten)]
    component: Option<Component>,
    #[serde(flatten)]
    grants: Option<Grants>,
    #[serde(skip)]
    locked: toml::Table,
}

/// What the manifest grants, whether or not this component's imports make use of it.
#[derive(Debug, Serialize)]
struct Grants {
    policy: String,
    queries: Vec<QueryReach>,
    reports: Vec<ReportReach>,
    actions: Vec<ActionReach>,
    influence: Vec<Influence>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    trusted_writes: Vec<TrustedWrite>,
    /// Where data can go, other than to the caller and the ledger.
    exits: Vec<Exit>,
}

#[derive(Debug, Serialize)]
struct QueryReach {
    name: String,
    tables: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    service: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    checks: Vec<String>,
    columns: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    trusted: Vec<String>,
    scope: Scope,
    #[serde(skip_serializing_if = "Option::is_none")]
    filter: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Scope {
    Caller,
    /// It uses the caller, but not in a filter that every row is seen to pass.
    Unproven,
    Unscoped,
}

#[derive(Debug, Serialize)]
struct ReportReach {
    name: String,
    tables: BTreeSet<String>,
    checks: Vec<String>,
    scope: Scope,
}

#[derive(Debug, Serialize)]
struct ActionReach {
    name: String,
    checks: Vec<String>,
    /// Each table, and what leads to it if no effect names it.
    writes: BTreeMap<String, Option<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    locks: Vec<RowLocks>,
    /// Those that its effects call.
    services: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    once_per: Option<String>,
    /// What other agents on the database count towards too: `once_per`, and budgets by id.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    shared: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hold_if: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    confirm_if: Option<String>,
    /// If more than one.
    #[serde(skip_serializing_if = "Option::is_none")]
    approvers: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approver_group: Option<String>,
    #[serde(flatten)]
    steering: Steering,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reviewers: Vec<String>,
    worst_case: WorstCase,
}

impl Reach {
    pub fn new(component: Option<Component>, policy: Option<&Policy>) -> Self {
        let mut reach =
            Self { component, grants: policy.map(Grants::new), locked: toml::Table::new() };
        reach.locked = lock::table(&reach, policy);
        reach
    }

    /// The component's imports, by name.
    pub fn imports(&self) -> Vec<(&str, ImportClass)> {
        self.component
            .iter()
            .flat_map(|component| &component.imports)
            .map(|import| (&*import.name, import.class))
            .collect()
    }

    /// Why the component would not be allowed to run. It is empty if it would be.
    pub fn refusals(&self) -> Vec<String> {
        let Some(Component { imports, unbounded, .. }) = &self.component else { return Vec::new() };
        let refused = imports.iter().filter_map(|import| {
            Some(format!("import `{}` is refused: {}", import.name, import.reason.as_ref()?))
        });
        refused
            .chain(unbounded.iter().map(|why| format!("the component is refused: {why}")))
            .collect()
    }

    /// The actions that the agent may propose.
    pub fn actions(&self) -> Vec<&str> {
        self.grants.iter().flat_map(|grants| &grants.actions).map(|action| &*action.name).collect()
    }

    /// The tables behind its queries and reports, sorted.
    pub fn tables_read(&self) -> Vec<&str> {
        let tables = self.grants.iter().flat_map(|grants| {
            grants
                .queries
                .iter()
                .flat_map(|query| &query.tables)
                .chain(grants.reports.iter().flat_map(|report| &report.tables))
        });
        sorted(tables)
    }

    /// The tables that its proposals can change, by triggers and cascades too, sorted.
    pub fn tables_written(&self) -> Vec<&str> {
        sorted(
            self.grants
                .iter()
                .flat_map(|grants| &grants.actions)
                .flat_map(|action| action.writes.keys()),
        )
    }
}

fn sorted<'a>(names: impl Iterator<Item = &'a String>) -> Vec<&'a str> {
    names.map(String::as_str).collect::<BTreeSet<_>>().into_iter().collect()
}

impl Grants {
    fn new(policy: &Policy) -> Self {
        let reports = policy.reports.iter().map(|(name, report)| ReportReach {
            name: name.to_string(),
            tables: report
                .rules
                .facts
                .iter()
                .filter_map(|fact| fact.sql())
                .flat_map(tables_read)
                .collect(),
            checks: check_ids(&report.rules),
            scope: match &report.rules.remotes()[..] {
                [] => Scope::of(report.rules.facts.iter().filter_map(Fact::sql).collect()),
                _ => Scope::unproven_if_caller(
                    report.rules.facts.iter().flat_map(Fact::exprs).collect(),
                ),
            },
        });
        Self {
            policy: policy.hash.clone(),
            queries: policy
                .queries
                .iter()
                .map(|(name, query)| QueryReach::new(name, query))
                .collect(),
            reports: reports.collect(),
            actions: policy
                .menu()
                .map(|(name, action)| ActionReach::new(name, action, policy))
                .collect(),
            influence: influence::all(policy),
            trusted_writes: steering::trusted_writes(policy),
            exits: exits::all(policy),
        }
    }
}

impl Scope {
    fn of(statements: Vec<&Sql>) -> Self {
        let params = statements.iter().flat_map(|sql| &sql.params);
        match Self::unproven_if_caller(params.map(|param| &param.expr).collect()) {
            Self::Unproven if statements.iter().all(|sql| sql.caller_filter.is_some()) => {
                Self::Caller
            }
            other => other,
        }
    }

    fn unproven_if_caller(exprs: Vec<&Expr>) -> Self {
        let mut names = exprs.iter().flat_map(|expr| expr.syntax.free_names());
        if names.any(|(name, _)| &**name == "caller") { Self::Unproven } else { Self::Unscoped }
    }
}

impl QueryReach {
    fn new(name: &str, query: &Query) -> Self {
        let (scope, filter) = match &query.asks {
            Asks::Database(select) => {
                (Scope::of(vec![&select.sql]), select.sql.caller_filter.clone())
            }
            Asks::Service(remote) => (Scope::unproven_if_caller(remote.request.exprs()), None),
        };
        let checks = query.rules.checks.iter().flat_map(|check| check.exprs());
        let scope = if scope == Scope::Unscoped {
            Scope::unproven_if_caller(checks.collect())
        } else {
            scope
        };
        Self {
            name: name.to_owned(),
            tables: query.statements().flat_map(tables_read).collect(),
            service: query.remote().map(|remote| remote.request.service.to_string()),
            checks: check_ids(&query.rules),
            columns: columns(query),
            trusted: query.trusted.names(),
            scope,
            filter,
        }
    }
}

/// The fields of its rows.
fn columns(query: &Query) -> Vec<String> {
    match if let Type::List(row) = &query.ty { row } else { &query.ty } {
        Type::Record(fields) => fields.iter().map(|(name, _)| name.to_string()).collect(),
        _ => Vec::new(),
    }
}

impl ActionReach {
    fn new(name: &str, action: &Action, policy: &Policy) -> Self {
        let writes = action.statements().flat_map(|(_, effect)| &effect.sql.footprint.writes);
        let reports = action.rules.facts.iter().filter_map(|fact| match &fact.source {
            crate::Source::Report(_, report, _) => Some(&report.rules),
            _ => None,
        });
        let budgets =
            action.budgets.iter().filter(|budget| budget.shared && budget.window != Window::Run);
        let once = action.shares_once.then(|| "once_per".to_owned());
        Self {
            name: name.to_owned(),
            shared: once.into_iter().chain(budgets.map(|budget| budget.id.to_string())).collect(),
            checks: reports.chain([&action.rules]).flat_map(check_ids).collect(),
            writes: writes.map(|(table, touch)| (table.clone(), touch.via.clone())).collect(),
            locks: RowLocks::of(action),
            services: action.calls.iter().map(|call| call.request.service.to_string()).collect(),
            once_per: action.once_per.as_ref().map(|key| key.syntax.to_string()),
            hold_if: action.hold_if.as_ref().map(|test| test.syntax.to_string()),
            confirm_if: action.confirm_if.as_ref().map(|test| test.syntax.to_string()),
            approvers: Some(action.approvers.count).filter(|count| *count > 1),
            approver_group: action.approvers.group.clone(),
            steering: Steering::new(action, policy),
            reviewers: action.review.iter().map(ToString::to_string).collect(),
            worst_case: WorstCase::new(action, policy),
        }
    }
}

fn tables_read(sql: &Sql) -> impl Iterator<Item = String> {
    let opaque = sql.footprint.opaque.then(|| ANY_TABLE.to_owned());
    sql.footprint.reads.keys().cloned().chain(opaque)
}

fn check_ids(rules: &Rules) -> Vec<String> {
    rules.checks.iter().map(|check| check.id.to_string()).collect()
}
