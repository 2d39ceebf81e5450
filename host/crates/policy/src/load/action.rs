//! Loading queries, actions and effects.

use std::time::Duration;

use super::diagnostic::Span;
use super::document::{Item, Node, identifier};
use super::format::{FREE_ON_FAILURE, SHARED_ONCE};
use super::names::Names;
use super::{Loader, Result, args};
use crate::env::Env;
use crate::value::{Purpose, Text, Type, sha256, suggest, to_json_text};
use crate::{Action, Approvers, Call, Effect, Expr};

const HOLD_FOR: Duration = Duration::from_secs(72 * 3600);

#[expect(clippy::large_enum_variant, reason = "it is taken apart at once")]
enum AnyEffect {
    Sql(Effect),
    Http(Call),
}

impl<'a> Loader<'a> {
    pub(super) fn action(&mut self, node: &'a Node) -> Result<Action> {
        node.only(&[
            "about",
            "args",
            "use",
            "facts",
            "checks",
            "once_per",
            "budgets",
            "review",
            "hold_if",
            "hold_for",
            "approvers",
            "approver_group",
            "confirm_if",
            "summary",
            "trusted",
            "effects",
            "free_on_failure",
            "result",
        ])?;
        let args = args::inputs(node, "args", &self.types)?;
        let review = node.list("review")?.iter().map(|name| self.defined("reviewers", name));
        let review = review.map(|found| Ok(found?.key.clone())).collect::<Result<_>>()?;
        let mut names = Names::new(self, node, &args);
        let checks = names.checks()?;
        let budgets = names.budgets(&checks)?;
        let (once_per, shares_once) = node.read("once_per", |key| names.once_per(key))?.unzip();
        let hold_if = node.read("hold_if", |test| names.typed(test, None, &Type::Bool))?;
        let confirm_if = node.read("confirm_if", |test| names.typed(test, None, &Type::Bool))?;
        let summary = node.read("summary", |summary| names.template(summary, None))?;
        let (effects, calls) = names.effects()?;
        let result = names.result()?;
        let rules = names.into_rules(checks);
        let trusted =
            self.trusted(node, result.as_ref().map_or(&Type::Null, |result| &result.ty), &[])?;
        let mut action = Action {
            about: node.read("about", Node::owned)?,
            rules,
            args,
            budgets,
            once_per,
            shares_once: shares_once.unwrap_or(false),
            hold_if,
            confirm_if,
            summary,
            hold_for: node.read("hold_for", Node::duration)?.unwrap_or(HOLD_FOR),
            approvers: approvers(node)?,
            review,
            effects,
            calls,
            frees_on_failure: false,
            result,
            trusted,
        };
        action.frees_on_failure = self.frees_on_failure(node, &action)?;
        self.vet_spellings(node, &action)?;
        Ok(action)
    }

    /// Only the author can say that SQL which has run leaves nothing done.
    fn frees_on_failure(&mut self, node: &Node, action: &Action) -> Result<bool> {
        // Nor does a tool's error say that it has done nothing.
        if action.calls.first().is_some_and(|call| call.request.is_tool()) {
            return node.flag(FREE_ON_FAILURE.key);
        } else if !action.has_on_failure() {
            return Ok(node
                .read(FREE_ON_FAILURE.key, Node::bool)?
                .unwrap_or(action.effects.is_empty()));
        }
        let reserves = action.once_per.is_some() || !action.budgets.is_empty();
        self.chooses_as_format_1(&FREE_ON_FAILURE, &[node], reserves.then_some(node))
    }

    /// The entry of a top-level table that a string names.
    pub(super) fn defined(&self, table: &str, name: &Node) -> Result<&'a Node> {
        let (wanted, known) = (name.string()?, self.root.section(table)?.collect::<Vec<_>>());
        known.iter().find(|node| &*node.key == wanted).copied().ok_or_else(|| {
            name.error(format!("there is no `[{table}.{wanted}]`"))
                .help(suggest(wanted, known.iter().map(|node| &node.key)))
        })
    }
}

fn approvers(action: &Node) -> Result<Approvers> {
    let can_be_held = action.get("hold_if").or(action.get("review")).is_some();
    if let Some(idle) =
        action.get("approvers").or(action.get("approver_group")).filter(|_| !can_be_held)
    {
        let help = r#"add `hold_if`, which can be "true""#.to_owned();
        return Err(idle.key_span.error("nothing holds this action for an approver").help(help));
    }
    let count = action.read("approvers", |count| {
        count
            .count()
            .ok()
            .filter(|count| (1..=5).contains(count))
            .ok_or_else(|| count.wanted("from 1 to 5"))
    })?;
    Ok(Approvers { count: count.unwrap_or(1), group: action.read("approver_group", Node::owned)? })
}

impl Names<'_, '_> {
    /// An expression, or a table of it and `shared`.
    fn once_per(&mut self, node: &Node) -> Result<(Expr, bool)> {
        let key = match node.item {
            Item::Table(_) => node.only(&["key", "shared"])?.need("key")?,
            _ => node,
        };
        let shared = self.loader.chooses_as_format_1(&SHARED_ONCE, &[node], Some(node))?;
        Ok((self.expr(key, None)?, shared))
    }

    fn result(&mut self) -> Result<Option<Expr>> {
        self.after_history = Some("`result`");
        self.owner.read("result", |result| self.late_expr(result, None))
    }

    pub(super) fn result_type(&mut self) -> Result<Type> {
        self.effects()?;
        Ok(self.result()?.map_or(Type::Null, |result| result.ty))
    }

    fn effects(&mut self) -> Result<(Vec<Effect>, Vec<Call>)> {
        self.after_history = Some("an effect");
        let (mut effects, mut calls) = (Vec::new(), Vec::new());
        for entry in self.owner.list("effects")? {
            let shared = self.used_in_place(entry, "effects")?;
            let loaded = match shared {
                Some(shared) => self.shared("effects", shared, Self::any_effect),
                None => self.any_effect(entry),
            };
            match loaded? {
                AnyEffect::Sql(effect) if calls.is_empty() => effects.push(effect),
                AnyEffect::Sql(_) => {
                    let help = "move it up, or make it the `on_success` of the request".to_owned();
                    let error = entry.error("SQL effects are committed before any request is sent");
                    return Err(error.help(help));
                }
                AnyEffect::Http(mut call) => {
                    call.late = self.late_terms(&call, &calls);
                    let (ty, many) = (call.returns.ty(), call.repeat.each.is_some());
                    call.slot = shared
                        .unwrap_or(entry)
                        .read("name", |name| self.name_effect(name, ty, many))?;
                    calls.push(call);
                }
            }
        }
        Ok((effects, calls))
    }

    /// A request that reads an earlier answer is planned when its turn comes, perhaps on another node.
    /// That node's policy has to be the same in all of this.
    fn late_terms(&self, call: &Call, earlier: &[Call]) -> Option<String> {
        let exprs = call.request.exprs();
        let reads = |slot: usize| exprs.iter().any(|expr| expr.reads.contains(&slot));
        let answers = earlier.iter().filter(|call| call.slot.is_some_and(reads));
        let answers = Vec::from_iter(
            answers.map(|call| format!("{} returns {}", call.request.route(), call.returns)),
        );
        let consts = reads(Env::CONSTS).then_some(&self.loader.consts.0);
        let each = call.repeat.each.as_ref().map(|each| each.syntax.to_string());
        (!answers.is_empty())
            .then(|| sha256(to_json_text(&(call.request.to_string(), answers, consts, each))))
    }

    fn any_effect(&mut self, node: &Node) -> Result<AnyEffect> {
        match &*node.only(super::calls::ANY_EFFECT_KEYS)?.one_of(&["sql", "service"])?.key {
            "sql" => self.effect(node).map(AnyEffect::Sql),
            _ => self.call(node).map(AnyEffect::Http),
        }
    }

    fn effect(&mut self, node: &Node) -> Result<Effect> {
        let (repeat, item) =
            self.repeat(node.only(&["sql", "rows", "name", "types", "each", "when"])?)?;
        let (sql, row) = self.sql(node, node.need("sql")?, Purpose::Effect, item.as_ref())?;
        let rows = node.read("rows", |rows| self.typed(rows, item.as_ref(), &Type::Int))?;
        let slot = node.read("name", |name| {
            if sql.statement.columns.is_empty() {
                let help = "end the statement with `RETURNING` and the columns to bind".to_owned();
                return Err(name.error("this effect returns no row to give a name to").help(help));
            }
            self.name_effect(name, row, item.is_some())
        })?;
        let name = node.read("name", Node::string)?.map(Into::into);
        Ok(Effect { name, slot, repeat, sql, rows })
    }

    fn name_effect(&mut self, name: &Node, ty: Type, many: bool) -> Result<usize> {
        let text = identifier(name.string()?, &name.span)?;
        self.declare_late(text, &name.span, if many { Type::list(ty) } else { ty })
    }

    /// Declares a name that has no value until an effect has been made.
    pub(super) fn declare_late(&mut self, name: Text, at: &Span, ty: Type) -> Result<usize> {
        // A shared fact of this name would otherwise clash only if something read it first.
        self.bring(&name)?;
        let slot = self.declare(name, at, ty)?;
        self.effect_slots.push(slot);
        Ok(slot)
    }
}
