//! Keys that an agent could vary by spelling one record in several ways.
//!
//! Proviso compares keys byte for byte. A database can take `7`, `07` and ` 7` for one row, as it
//! can a UUID in either case, and what a service takes for one path is not known.

use std::collections::BTreeSet;

use super::calls::fields_read;
use super::document::Node;
use super::format::Format;
use super::{Loader, Result};
use crate::value::{Stored, Text};
use crate::{Action, Expr, Kind, Schema, Source};

impl Loader<'_> {
    /// An error in format 2. Format 1 gets a warning, since its column may well be compared exactly.
    pub(super) fn vet_spellings(&mut self, node: &Node, action: &Action) -> Result<()> {
        let once = action.once_per.iter().map(|key| ("`once_per`".to_owned(), key));
        let budgets = action.budgets.iter().filter_map(|budget| {
            Some((format!("the `per` of {}", budget.id), budget.per.as_ref()?))
        });
        for (what, key) in once.chain(budgets) {
            let keyed = free_text(action, [key]);
            let Some(arg) = keyed.intersection(&free_text(action, finders(action))).next().cloned()
            else {
                continue;
            };
            let place = node.get("args").and_then(|args| args.get(&arg)).unwrap_or(node);
            let problem = place.key_span.error(format!(
                "{what} reads `args.{arg}`, which also finds a record: each way of spelling it, such \
                 as `7` and `07`, would count afresh"
            ));
            let problem = problem.help(
                "take the key from the record, as in `order.id`, or give the arg a `pattern` that \
                 allows one spelling"
                    .to_owned(),
            );
            match self.format {
                Format::One => self.warnings.push(problem),
                Format::Two => return Err(problem),
            }
        }
        Ok(())
    }
}

/// The expressions that choose a record: all of a fact's, and an effect's unless it stores them as text.
fn finders(action: &Action) -> Vec<&Expr> {
    let fetched = action.rules.facts.iter().filter(|fact| !matches!(fact.source, Source::Value(_)));
    let mut finders = Vec::from_iter(fetched.flat_map(|fact| fact.exprs()));
    for (_, effect) in action.statements() {
        let params = effect.sql.params.iter().filter(|param| {
            param.target.as_ref().is_none_or(|column| column.stored != Some(Stored::String))
        });
        finders.extend(params.map(|param| &param.expr).chain(&effect.repeat.each));
    }
    for call in &action.calls {
        finders.extend(call.request.path.holes().chain(&call.repeat.each));
    }
    finders
}

/// The args with free text in them that reach these expressions, directly or through computed facts.
fn free_text<'a>(action: &'a Action, exprs: impl IntoIterator<Item = &'a Expr>) -> BTreeSet<Text> {
    let Kind::Object(args) = &action.args.kind else { return BTreeSet::new() };
    let mut exprs = Vec::from_iter(exprs);
    for fact in action.rules.facts.iter().rev() {
        let is_read = exprs.iter().any(|expr| expr.reads.contains(&fact.slot));
        if is_read && matches!(fact.source, Source::Value(_)) {
            exprs.extend(fact.exprs());
        }
    }
    let mut read = BTreeSet::new();
    for Expr { syntax, .. } in exprs {
        let fields = fields_read(syntax, "args");
        let uses = syntax.free_names().into_iter().filter(|(name, _)| &***name == "args").count();
        // Then one of them takes the args as a whole.
        read.extend(if uses > fields.len() { args.keys().cloned().collect() } else { fields });
    }
    read.retain(|name| args.get(name).is_some_and(has_free_text));
    read
}

fn has_free_text(schema: &Schema) -> bool {
    match &schema.kind {
        Kind::String { pattern } => pattern.is_none(),
        Kind::List { of, .. } => has_free_text(of),
        Kind::Object(fields) => fields.values().any(has_free_text),
        _ => false,
    }
}
