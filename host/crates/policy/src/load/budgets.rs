//! Loading budgets.

use super::Result;
use super::document::{Node, identifier};
use super::format::SHARED_BUDGET;
use super::names::{Names, mistyped};
use crate::value::{Decimal, Type};
use crate::{Budget, Check, Window};

pub(super) const KEYS: &[&str] = &["id", "per", "sum", "max", "window", "when", "reason", "shared"];

impl Names<'_, '_> {
    /// Those of `use`, then the action's own. Their verdicts follow those of `checks`.
    pub(super) fn budgets(&mut self, checks: &[Check]) -> Result<Vec<Budget>> {
        let mut listed = Vec::new();
        for name in self.owner.list("use")? {
            if let ("budgets", shared) = self.find_shared(name, self.usable())? {
                listed.push((name, Some(shared)));
            }
        }
        for node in self.owner.list("budgets")? {
            listed.push((node, self.used_in_place(node, "budgets")?));
        }
        let mut budgets: Vec<Budget> = Vec::new();
        for (place, shared) in listed {
            let budget = match shared {
                Some(shared) => self
                    .shared("budgets", shared, |names, node| names.budget(node, node.get("id")))?,
                None => Budget {
                    owner: Some(self.owner.key.clone()),
                    ..self.budget(place, Some(place.only(KEYS)?.need("id")?))?
                },
            };
            if budgets
                .iter()
                .map(|earlier| &earlier.id)
                .chain(checks.iter().map(|check| &check.id))
                .any(|id| *id == budget.id)
            {
                return Err(place
                    .get("id")
                    .unwrap_or(place)
                    .error(format!("the id `{}` is taken", budget.id)));
            }
            budgets.push(budget);
        }
        Ok(budgets)
    }

    fn budget(&mut self, node: &Node, id: Option<&Node>) -> Result<Budget> {
        let (max, window) = (node.only(KEYS)?.need("max")?, node.need("window")?);
        let most = self
            .expr(max, None)?
            .syntax
            .constant(&self.loader.consts.0)
            .and_then(|value| value.as_decimal());
        // No other agent can draw on the budget of one run.
        let at_risk = (window.string()? != "run").then_some(id.unwrap_or(node));
        Ok(Budget {
            id: id.map_or_else(|| node.name(), |id| identifier(id.string()?, &id.span))?,
            owner: None,
            shared: self.loader.chooses_as_format_1(&SHARED_BUDGET, &[node], at_risk)?,
            per: node.read("per", |per| self.expr(per, None))?,
            sum: node.read("sum", |sum| match self.expr(sum, None)? {
                expr if expr.ty.is_number() => Ok(expr),
                expr => Err(mistyped(sum, "a number", &expr)),
            })?,
            when: node.read("when", |when| self.typed(when, None, &Type::Bool))?,
            max: most
                .filter(|most| *most >= Decimal::ZERO)
                .ok_or_else(|| max.wanted("a number that is not negative, or one of `consts`"))?,
            window: match window.string()? {
                "run" => Window::Run,
                _ => Window::Rolling(window.duration().map_err(|error| {
                    error.help("or \"run\", for each run by itself".to_owned())
                })?),
            },
            reason: node.read("reason", |reason| self.template(reason, None))?,
        })
    }
}
