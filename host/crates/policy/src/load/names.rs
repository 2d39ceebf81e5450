//! The names in scope for one query or action, and the loading of expressions that use them.

use std::ops::Range;

use super::diagnostic::Diagnostic;
use super::document::{Item, Node};
use super::{Loader, Result};
use crate::clock::ClockUse;
use crate::env::built_in_types;
use crate::expr::{Expr, Piece, Problem, Scope, Syntax, lists_named, split_template};
use crate::value::{Text, Type, Value, suggest};
use crate::{Check, Fact, Part, Repeat, Rules, Schema, Template};

pub(super) struct Names<'l, 'a> {
    pub loader: &'l mut Loader<'a>,
    /// The query or action.
    pub owner: &'a Node,
    pub args: Schema,
    slots: Vec<(Text, Type)>,
    /// The facts loaded so far. One is loaded when it is first read, so each follows its inputs.
    pub facts: Vec<Fact>,
    /// The facts being loaded now, outermost first.
    loading: Vec<Text>,
    /// The slots that hold what effects returned.
    pub effect_slots: Vec<usize>,
    reads_history: bool,
    /// What is being loaded, if it is evaluated when the history is no longer at hand.
    pub after_history: Option<&'static str>,
}

impl<'l, 'a> Names<'l, 'a> {
    pub fn new(loader: &'l mut Loader<'a>, owner: &'a Node, args: &Schema) -> Self {
        let slots = built_in_types(args.ty(), loader.caller.ty(), loader.consts.1.clone());
        Self {
            loader,
            owner,
            args: args.clone(),
            slots,
            facts: Vec::new(),
            loading: Vec::new(),
            effect_slots: Vec::new(),
            reads_history: false,
            after_history: None,
        }
    }

    /// For a read, which is no proposal.
    pub fn without_proposal(mut self) -> Self {
        self.slots.pop();
        self
    }

    pub fn is_proposal(&self) -> bool {
        self.slots.iter().any(|(name, _)| &**name == "proposal")
    }

    pub fn into_rules(self, checks: Vec<Check>) -> Rules {
        Rules {
            clock: ClockUse::of(&self.facts),
            slots: self.slots,
            facts: self.facts,
            checks,
            reads_history: self.reads_history,
        }
    }

    /// Takes a name out of scope. Its slot stays, under a name that no expression can write.
    pub fn retire(&mut self, slot: usize) {
        self.slots[slot].0 = format!("{} {slot}", self.slots[slot].0).into();
    }

    /// Gives `name` the next slot.
    pub fn declare(&mut self, name: Text, at: &super::diagnostic::Span, ty: Type) -> Result<usize> {
        if matches!(&*name, "item" | "index") || self.slots.iter().any(|(taken, _)| *taken == name)
        {
            return Err(at.error(format!("the name `{name}` is taken")));
        }
        self.slots.push((name, ty));
        Ok(self.slots.len() - 1)
    }

    /// Loads the fact called `name`, if there is one and it is not loaded yet. An action's own
    /// fact goes before a shared one.
    pub fn bring(&mut self, name: &Text) -> Result<()> {
        let own = self.owner.get("facts").and_then(|facts| facts.get(name));
        let Some(node) = own.or_else(|| self.loader.root.get("facts")?.get(name)) else {
            return Ok(());
        };
        if self.facts.iter().any(|fact| fact.name == *name) {
            return Ok(());
        }
        if let Some(start) = self.loading.iter().position(|loading| loading == name) {
            let cycle = self.loading[start..].join(" → ");
            return Err(node
                .key_span
                .error(format!("`{name}` depends on itself: {cycle} → {name}")));
        }
        self.loading.push(name.clone());
        let fact = match own {
            Some(_) => self.fact(node),
            None => self.shared("facts", node, Self::fact),
        };
        self.loading.pop();
        fact.map(|fact| self.facts.push(fact))
    }

    /// Loads a shared definition with this owner's args and facts.
    pub fn shared<T>(
        &mut self,
        table: &'static str,
        node: &Node,
        load: fn(&mut Self, &Node) -> Result<T>,
    ) -> Result<T> {
        self.loader.used.insert((table, node.key.clone()));
        let user = format!(
            "`{table}.{}` is used by `{}`, at {}",
            node.key,
            self.owner.key,
            self.owner.key_span.place()
        );
        load(self, node).map_err(|error| error.note(user))
    }

    /// The expression in some bytes of a string. It may read what effects returned.
    pub fn hole(&mut self, node: &Node, bytes: Range<usize>, item: Option<&Type>) -> Result<Expr> {
        let located = |problem: Problem| node.problem(problem.shifted(bytes.start));
        let syntax = Syntax::parse(&node.string()?[bytes.clone()]).map_err(located)?;
        for (name, span) in syntax.free_names() {
            self.bring(name)?;
            if let Some(help) = self.misspelt_fact(name) {
                return Err(located(
                    Problem::new(span, format!("unknown name `{name}`")).help(help),
                ));
            }
        }
        let mut lists = Vec::new();
        let is_hidden = self.slots.iter().any(|(name, _)| &**name == "history");
        let is_named = syntax.free_names().iter().any(|(name, _)| &***name == "history");
        for (list, span) in lists_named(&syntax).into_iter().filter(|_| is_named && !is_hidden) {
            let unknown = |help| {
                located(Problem::new(span, format!("there is no `history.{list}`")).help(help))
            };
            let ty = self.loader.list_type(&list)?.map_err(unknown)?;
            lists.push((list, ty));
        }
        let scope =
            Scope { slots: &self.slots, consts: &self.loader.consts.0, item, lists: &lists };
        let expr = Expr::check(syntax, scope).map_err(located)?;
        if let Some(what) =
            self.after_history.filter(|_| expr.recalls.any() && self.loading.is_empty())
        {
            let help = "give the value a name under `facts`, and use that".to_owned();
            return Err(node
                .error(format!("{what} cannot read `history` or `grounded` itself"))
                .help(help));
        }
        self.reads_history |= expr.recalls.any();
        self.loader.history.add(&expr.recalls);
        if self.loading.is_empty() { Ok(expr) } else { self.early(node, expr) }
    }

    /// The checker cannot suggest a fact that has not been loaded yet.
    fn misspelt_fact(&self, name: &Text) -> Option<String> {
        if matches!(&**name, "item" | "index" | "history")
            || self.slots.iter().any(|(known, _)| known == name)
        {
            return None;
        }
        let facts = [self.owner, self.loader.root]
            .map(|owner| owner.section("facts").into_iter().flatten());
        Some(suggest(name, facts.into_iter().flatten().map(|fact| &fact.key)))
            .filter(|help| help.starts_with("did you"))
    }

    pub fn is_late(&self, expr: &Expr) -> bool {
        self.effect_slots.iter().any(|slot| expr.reads.contains(slot))
    }

    /// Which effects will run, and how, has to be known before the first one does.
    fn early(&self, node: &Node, expr: Expr) -> Result<Expr> {
        if self.is_late(&expr) {
            let help = "only the `${…}` values of later effects, and `result`, can";
            return Err(node
                .error(format!("`{}` cannot read what an effect returned", node.key))
                .help(help.to_owned()));
        }
        Ok(expr)
    }

    /// A string that is one expression. A bare TOML number or bool stands for itself.
    pub fn late_expr(&mut self, node: &Node, item: Option<&Type>) -> Result<Expr> {
        match &node.item {
            Item::Scalar(Value::String(source)) => self.hole(node, 0..source.len(), item),
            Item::Scalar(value @ (Value::Int(_) | Value::Decimal(_) | Value::Bool(_))) => {
                let source = Node { item: Item::Scalar(value.to_string().into()), ..node.clone() };
                self.late_expr(&source, item)
            }
            _ => Err(node.wanted("an expression, in a string")),
        }
    }

    pub fn expr(&mut self, node: &Node, item: Option<&Type>) -> Result<Expr> {
        let expr = self.late_expr(node, item)?;
        self.early(node, expr)
    }

    pub fn typed(&mut self, node: &Node, item: Option<&Type>, wanted: &Type) -> Result<Expr> {
        let expr = self.expr(node, item)?;
        if expr.ty == *wanted { Ok(expr) } else { Err(mistyped(node, &wanted.to_string(), &expr)) }
    }

    pub fn template(&mut self, node: &Node, item: Option<&Type>) -> Result<Template> {
        let source = node.string()?;
        let parts = split_template(source)
            .map_err(|problem| node.problem(problem))?
            .into_iter()
            .map(|piece| match piece {
                Piece::Text(bytes) => Ok(Part::Text(source[bytes].to_owned())),
                Piece::Hole(bytes) => self.hole(node, bytes, item).map(Part::Hole),
            });
        parts.collect::<Result<_>>().map(Template)
    }

    /// The `each` and `when` of `node`, and the type of `item` if there is an `each`.
    pub fn repeat(&mut self, node: &Node) -> Result<(Repeat, Option<Type>)> {
        let each = node.read("each", |each| {
            let list = self.expr(each, None)?;
            let Type::List(item) = &list.ty else { return Err(mistyped(each, "a list", &list)) };
            Ok((Type::clone(item), list))
        })?;
        let (item, each) = each.unzip();
        let when = node.read("when", |when| self.typed(when, item.as_ref(), &Type::Bool))?;
        Ok((Repeat { each, when }, item))
    }
}

pub(super) fn mistyped(node: &Node, wanted: &str, expr: &Expr) -> Diagnostic {
    node.error(format!("`{}` must be {wanted}, but this is {}", node.key, expr.ty))
}
