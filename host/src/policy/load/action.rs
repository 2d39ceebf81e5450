//! Loading queries, actions and effects.

use super::document::{Node, identifier};
use super::names::Names;
use super::{Loader, Result, args};
use crate::policy::{Action, Effect, Query, Rules};
use crate::value::{Access, Type};

pub(super) const EFFECT_KEYS: &[&str] = &["sql", "rows", "name", "types", "each", "when"];

impl<'a> Loader<'a> {
    pub(super) fn query(&mut self, node: &'a Node) -> Result<Query> {
        node.only(&["about", "args", "one", "many", "types"])?;
        let args = args::fields(node, "args", &self.types)?;
        let (select, _) =
            Names::new(self, node, &args).without_proposal().without_facts().select(node, None)?;
        Ok(Query { about: node.read("about", Node::owned)?, args, select })
    }

    pub(super) fn action(&mut self, node: &'a Node) -> Result<Action> {
        node.only(&["about", "args", "use", "facts", "checks", "budgets", "effects", "result"])?;
        let args = args::fields(node, "args", &self.types)?;
        let mut names = Names::new(self, node, &args);
        let checks = names.checks()?;
        let budgets = names.budgets(&checks)?;
        let effects = node
            .list("effects")?
            .iter()
            .map(|entry| match names.used_in_place(entry, "effects")? {
                Some(shared) => names.shared("effects", shared, Names::effect),
                None => names.effect(entry),
            })
            .collect::<Result<_>>()?;
        let result = node.read("result", |result| names.late_expr(result, None))?;
        let rules = Rules { slots: names.slot_count(), facts: names.facts, checks };
        Ok(Action {
            about: node.read("about", Node::owned)?,
            args,
            rules,
            budgets,
            effects,
            result,
        })
    }
}

impl Names<'_, '_> {
    fn effect(&mut self, node: &Node) -> Result<Effect> {
        let (repeat, item) = self.repeat(node.only(EFFECT_KEYS)?)?;
        let (sql, row) = self.sql(node, node.need("sql")?, Access::Write, item.as_ref())?;
        let rows = node.read("rows", |rows| self.typed(rows, item.as_ref(), &Type::Int))?;
        let slot = node.read("name", |name| {
            if sql.statement.columns.is_empty() {
                let help = "end the statement with `RETURNING` and the columns to bind".to_owned();
                return Err(name.error("this effect returns no row to give a name to").help(help));
            }
            let text = identifier(name.string()?, &name.span)?;
            // A shared fact of this name would otherwise clash only if something read it first.
            self.bring(&text)?;
            self.declare(text, &name.span, if item.is_some() { Type::list(row) } else { row })
        })?;
        self.effect_slots.extend(slot);
        Ok(Effect {
            name: node.read("name", Node::string)?.map(Into::into),
            slot,
            repeat,
            sql,
            rows,
        })
    }
}
