//! Loading reports, and the facts that stand for them.

use std::sync::Arc;

use super::document::{Item, Node};
use super::names::{Names, mistyped};
use super::{Loader, Result, args};
use crate::value::{Type, suggest};
use crate::{Kind, Report, Source};

impl<'a> Loader<'a> {
    pub(super) fn report(&mut self, node: &'a Node) -> Result<Arc<Report>> {
        node.only(&["about", "args", "use", "facts", "checks"])?;
        let args = args::inputs(node, "args", &self.types)?;
        let mut names = Names::new(self, node, &args).without_proposal();
        let checks = names.checks()?;
        if checks.is_empty() {
            return Err(node
                .key_span
                .error(format!("report `{}` has no checks, so it could never fail", node.key)));
        }
        if names.facts.iter().any(|fact| &*fact.name == "passed") {
            return Err(node
                .key_span
                .error("a report cannot have a fact called `passed`: that is its own verdict"));
        }
        let rules = names.into_rules(checks);
        if rules.reads_history {
            let why = "a report cannot rest on `history` or `grounded`, which the agent can change";
            return Err(node.key_span.error(why));
        }
        Ok(Arc::new(Report { about: node.read("about", Node::owned)?, args, rules }))
    }
}

impl Names<'_, '_> {
    /// A required arg that is not given is the action's arg of the same name. An optional one
    /// is left out, or the agent would choose it unnoticed.
    pub(super) fn report_fact(
        &mut self,
        node: &Node,
        name: &Node,
        item: Option<&Type>,
    ) -> Result<(Source, Type)> {
        if !self.is_proposal() {
            return Err(name.key_span.error("a report can only be a fact of an action"));
        }
        let (wanted, reports) = (name.string()?, &self.loader.reports);
        let Some((key, report)) =
            reports.get_key_value(wanted).map(|(key, report)| (key.clone(), report.clone()))
        else {
            return Err(name
                .error(format!("there is no report `{wanted}`"))
                .help(suggest(wanted, reports.keys())));
        };
        let mut args = Vec::new();
        if let Kind::Object(fields) = &report.args.kind {
            node.read("args", |given| {
                given.only(&fields.keys().map(|field| &**field).collect::<Vec<_>>())
            })?;
            for (field, schema) in fields {
                let inherited = Node {
                    key: field.clone(),
                    item: Item::Scalar(format!("args.{field}").into()),
                    ..name.clone()
                };
                let source = match node.get("args").and_then(|given| given.get(field)) {
                    Some(given) => given,
                    None if schema.optional => continue,
                    None => &inherited,
                };
                let expr = self
                    .expr(source, item)
                    .map_err(|error| error.note(format!("report `{key}` needs `args.{field}`")))?;
                if expr.ty.unify(&schema.ty()).is_none() {
                    return Err(mistyped(source, &schema.ty().to_string(), &expr));
                }
                args.push((field.clone(), expr));
            }
        }
        let exports = report.exports().map(|(fact, expr)| (fact.name.clone(), expr.ty.clone()));
        let ty = Type::record([("passed".into(), Type::Bool)].into_iter().chain(exports));
        Ok((Source::Report(key, report, args), ty))
    }
}
