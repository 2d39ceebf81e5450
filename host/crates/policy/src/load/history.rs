//! Loading what has to do with history: the types of its lists, where it may be read, and `trusted`.

use super::document::{Item, Node};
use super::names::Names;
use super::{Loader, Result, args};
use crate::env::Env;
use crate::history::{List, Trusted};
use crate::value::{Text, Type, Value, suggest};
use crate::{Expr, Fact};

const OUTCOMES: [&str; 6] = ["applied", "rejected", "held", "duplicate", "pending", "failed"];

impl Loader<'_> {
    /// The inner error is that there is no such list, with some help.
    pub(super) fn list_type(&mut self, list: &List) -> Result<std::result::Result<Type, String>> {
        let (name, tables): (_, &[&str]) = match list {
            List::Inputs => return Ok(Ok(Type::list(Type::String))),
            List::Reads(name) => (name, &["queries", "reports"]),
            List::Proposals(name) => (name, &["actions"]),
        };
        let (root, mut known) = (self.root, Vec::new());
        for table in tables {
            known.extend(root.section(table)?.map(|node| (*table, node)));
        }
        let Some((table, node)) = known.iter().find(|(_, node)| node.key == *name).copied() else {
            return Ok(Err(suggest(name, known.iter().map(|(_, node)| &node.key))));
        };
        let args = args::inputs(node, "args", &self.types)?;
        if !self.results.contains_key(list) {
            // A result that is made of the history of its own kind has no type to begin with.
            self.results.insert(list.clone(), Type::Null);
            let warnings = self.warnings.len();
            let result = match table {
                "queries" => Names::new(self, node, &args).without_proposal().asks()?.1,
                "reports" => Type::record([("passed", Type::Bool)]),
                _ => Names::new(self, node, &args).result_type()?,
            };
            // Its owner is loaded again in its turn.
            self.warnings.truncate(warnings);
            self.results.insert(list.clone(), result);
        }
        let mut fields = vec![
            ("args", args.ty()),
            ("result", self.results[list].clone()),
            ("at", Type::Timestamp),
        ];
        if table == "actions" {
            fields.extend([
                ("id", Type::String),
                ("outcome", Type::Enum(OUTCOMES.map(Text::from).into())),
            ]);
        }
        Ok(Ok(Type::list(Type::record(fields))))
    }

    /// `ty` is that of the answer or the result.
    pub(super) fn trusted(&mut self, owner: &Node, ty: &Type, echoed: &[Text]) -> Result<Trusted> {
        let Some(node) = owner.get("trusted") else { return Ok(Trusted::default()) };
        let paths = match &node.item {
            Item::Scalar(Value::Bool(is_all)) => Vec::from_iter(is_all.then(Vec::new)),
            Item::Array(paths) => {
                paths.iter().map(|path| field_path(path, ty)).collect::<Result<_>>()?
            }
            _ => return Err(node.wanted(r#"a list of fields such as ["email"], or true for all"#)),
        };
        let is_trusted = |field: &&Text| {
            paths.iter().any(|path| path.first().is_none_or(|first| first == *field))
        };
        if let Some(field) = echoed.iter().find(is_trusted) {
            let why =
                format!("`{field}` may be made of the agent's own args, so it grounds nothing");
            let help = "select a column of a table, and keep the args to `WHERE`".to_owned();
            self.warnings.push(node.error(why).help(help));
        }
        Ok(Trusted { paths, echoed: echoed.to_vec() })
    }
}

fn field_path(node: &Node, mut ty: &Type) -> Result<Vec<Text>> {
    let path = Vec::from_iter(node.string()?.split('.').map(Text::from));
    for name in &path {
        while let Type::List(item) = ty {
            ty = item;
        }
        ty = ty.field(name).ok_or_else(|| {
            let help = match ty {
                Type::Record(fields) => suggest(name, fields.iter().map(|(name, _)| name)),
                _ => "what has no fields is trusted by `trusted = true`".to_owned(),
            };
            node.error(format!("what it returns has no field `{name}`")).help(help)
        })?;
    }
    Ok(path)
}

impl Names<'_, '_> {
    /// Whether `test` holds for it, or for an expression of a fact behind it.
    fn rests_on(&self, expr: &Expr, test: &dyn Fn(&Expr) -> bool) -> bool {
        let behind = Fact::behind(&self.facts, [expr]);
        test(expr) || behind.into_iter().flat_map(Fact::exprs).any(test)
    }

    /// Whether the agent's args can be in its value. They are not in the rows that they choose.
    pub(super) fn follows_args(&self, expr: &Expr) -> bool {
        let is_computed = |slot: &usize| {
            let fact = self.facts.iter().find(|fact| fact.slot == *slot);
            fact.is_some_and(|fact| fact.sql().is_none_or(|sql| !sql.echoed.is_empty()))
        };
        let names_args = |expr: &Expr| expr.reads.contains(&Env::ARGS) || expr.recalls.any();
        let has_item = expr.syntax.free_names().iter().any(|(name, _)| &***name == "item");
        has_item
            || names_args(expr)
            || expr.reads.iter().any(is_computed) && self.rests_on(expr, &names_args)
    }

    /// Refuses `what` if one of its expressions rests on the history.
    pub(super) fn without_history<'e>(
        &self,
        node: &Node,
        what: &str,
        mut exprs: impl Iterator<Item = &'e Expr>,
    ) -> Result<()> {
        match exprs.any(|expr| self.rests_on(expr, &|expr| expr.recalls.any())) {
            true => {
                Err(node.key_span.error(format!("{what} cannot rest on `history` or `grounded`")))
            }
            false => Ok(()),
        }
    }
}
