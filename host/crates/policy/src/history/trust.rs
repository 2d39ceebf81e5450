//! Which of the things that an agent is told may be an outsider's text.

use crate::env::Env;
use crate::value::{Text, Type, Value};
use crate::{
    Action, Expr, Outcome, Proposal, Query, Report, Rules, Source, Stage, Template, checks,
};

/// The `trusted` of a query or an action: paths of fields, through any lists. The empty path is all.
#[derive(Clone, Debug, Default)]
pub struct Trusted {
    pub paths: Vec<Vec<Text>>,
    /// The fields of its rows that the statement makes of the agent's own args.
    pub echoed: Vec<Text>,
}

impl Trusted {
    fn covers(&self, path: &[Text]) -> bool {
        self.paths.iter().any(|trusted| path.starts_with(trusted))
    }

    /// Each path as it is written.
    pub(crate) fn names(&self) -> Vec<String> {
        self.paths
            .iter()
            .map(|path| if path.is_empty() { "(all)".to_owned() } else { path.join(".") })
            .collect()
    }

    /// Visits each value that can ground another. Gives whether the rest has any text.
    pub(super) fn sift(
        &self,
        value: &Value,
        ty: &Type,
        path: &mut Vec<Text>,
        visit: &mut dyn FnMut(&Value),
    ) -> bool {
        match (value, ty) {
            (Value::List(items), Type::List(of)) => items
                .iter()
                .fold(false, |has_text, item| self.sift(item, of, path, visit) | has_text),
            (Value::Record(fields), _) => fields.iter().fold(false, |has_text, (name, field)| {
                path.push(name.clone());
                let is_exposing =
                    self.sift(field, ty.field(name).unwrap_or(&Type::String), path, visit);
                path.pop();
                has_text | is_exposing
            }),
            _ if self.covers(path) => {
                if !path.first().is_some_and(|field| self.echoed.contains(field)) {
                    visit(value);
                }
                false
            }
            (Value::String(text), _) => !text.is_empty() && !matches!(ty, Type::Enum(_)),
            (other, _) => matches!(other, Value::Json(_) | Value::List(_)),
        }
    }

    /// Whether a value of this type can have text that is not trusted.
    fn leaves_text(&self, ty: &Type, path: &[Text]) -> bool {
        match ty {
            _ if self.covers(path) => false,
            Type::List(of) => self.leaves_text(of, path),
            Type::Record(fields) => fields.iter().any(|(name, ty)| {
                self.leaves_text(ty, &[path, std::slice::from_ref(name)].concat())
            }),
            other => has_text(other),
        }
    }
}

/// Numbers, times and the members of an enum cannot carry an instruction.
fn has_text(ty: &Type) -> bool {
    ty.contains(&Type::String) || ty.contains(&Type::Json)
}

/// Whether it can be text from anywhere but the args, the caller and the manifest.
fn is_fetched_text(rules: &Rules, expr: &Expr) -> bool {
    let facts = rules.facts_behind([expr]);
    let is_fetched = facts.iter().any(|fact| !matches!(fact.source, Source::Value(_)));
    let mut exprs = facts.iter().flat_map(|fact| fact.exprs()).chain([expr]);
    let is_returned = |slot: &usize| {
        *slot >= Env::FIRST_FACT && rules.facts.iter().all(|fact| fact.slot != *slot)
    };
    has_text(&expr.ty)
        && (is_fetched
            || exprs.any(|expr| expr.recalls.any() || expr.reads.iter().any(is_returned)))
}

/// Whether a reason of these rules, of their reports or among `more` can quote such text.
fn quotes<'a>(rules: &'a Rules, more: impl Iterator<Item = &'a Template>) -> bool {
    let reasons = rules.checks.iter().flat_map(|check| &check.reason).chain(more);
    let in_report = |source: &Source| matches!(source, Source::Report(_, report, _) if quotes(&report.rules, std::iter::empty()));
    reasons.flat_map(Template::holes).any(|hole| is_fetched_text(rules, hole))
        || rules.facts.iter().any(|fact| in_report(&fact.source))
}

fn action_quotes(action: &Action) -> bool {
    quotes(&action.rules, action.budgets.iter().flat_map(|budget| &budget.reason))
}

pub(super) fn query_quotes(query: &Query) -> bool {
    quotes(&query.rules, std::iter::empty())
}

/// Whether, short of an error, it can give the agent an outsider's text.
pub(crate) fn query_exposes(query: &Query) -> bool {
    query.trusted.leaves_text(&query.ty, &[]) || query_quotes(query)
}

/// A report tells all of its figures.
pub(crate) fn report_exposes(report: &Report) -> bool {
    report.rules.facts.iter().any(|fact| has_text(&report.rules.slots[fact.slot].1))
}

pub(crate) fn action_exposes(action: &Action) -> bool {
    let gives_text = |result: &Expr| {
        is_fetched_text(&action.rules, result) && action.trusted.leaves_text(&result.ty, &[])
    };
    action.result.as_ref().is_some_and(gives_text)
        || action_quotes(action)
        || !action.review.is_empty()
}

/// Whether its result can be anything but the agent's own words and the host's.
pub(super) fn has_fetched_result(action: &Action) -> bool {
    action.result.as_ref().is_some_and(|result| is_fetched_text(&action.rules, result))
}

/// Whether its reasons may have an outsider's text. An error can quote a database or a service,
/// and a reviewer can repeat what it has read.
pub(super) fn reasons_expose(action: &Action, proposal: &Proposal) -> bool {
    let is_reviewers = |id: &str| action.review.iter().any(|name| **name == *id);
    let is_reviewed =
        proposal.checks.iter().any(|check| check.reason.is_some() && is_reviewers(&check.id));
    is_reviewed
        || match (proposal.outcome, proposal.stage) {
            (Outcome::Failed | Outcome::Pending, _) => proposal.reason.is_some(),
            (_, Some(Stage::Check | Stage::Budget)) => {
                action_quotes(action) || !checks::is_plain(&proposal.checks)
            }
            _ => false,
        }
}
