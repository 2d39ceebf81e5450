//! Loading facts and checks.

use super::document::{Node, identifier};
use super::names::Names;
use super::{Result, args, columns, remote};
use crate::value::{Purpose, Text, Type, suggest};
use crate::{Check, Fact, Select, Source};

const OWN_KEYS: &[&str] = &["one", "many", "value", "report", "args", "types", "each", "when"];

pub(super) const FACT_KEYS: &[&[&str]] = &[OWN_KEYS, remote::KEYS];
pub(super) const CHECK_KEYS: &[&str] =
    &["id", "require", "reason", "rule", "sealed", "each", "when"];

impl<'a> Names<'_, 'a> {
    /// Loads the owner's facts, and gives its checks: first those of `use`, then its own.
    pub(super) fn checks(&mut self) -> Result<Vec<Check>> {
        let owner = self.owner;
        let mut listed = Vec::new();
        for name in owner.list("use")? {
            match self.find_shared(name, self.usable())? {
                ("facts", fact)
                    if owner.get("facts").is_some_and(|own| own.get(&fact.key).is_some()) =>
                {
                    return Err(
                        name.error(format!("`{}` has a fact of its own by this name", owner.key))
                    );
                }
                ("facts", fact) => self.bring(&fact.key)?,
                ("checks", check) => listed.push((name, Some(check))),
                _ => {}
            }
        }
        for fact in owner.section("facts")? {
            self.bring(&fact.key)?;
        }
        for node in owner.list("checks")? {
            listed.push((node, self.used_in_place(node, "checks")?));
        }
        let mut checks: Vec<Check> = Vec::new();
        for (place, shared) in listed {
            let check = match shared {
                Some(shared) => {
                    self.shared("checks", shared, |names, node| names.check(node, node.get("id")))?
                }
                None => self.check(place, Some(place.only(CHECK_KEYS)?.need("id")?))?,
            };
            if checks.iter().any(|earlier| earlier.id == check.id) {
                return Err(place
                    .get("id")
                    .unwrap_or(place)
                    .error(format!("`{}` has two checks called `{}`", owner.key, check.id)));
            }
            checks.push(check);
        }
        Ok(checks)
    }

    /// The shared definition that an entry of a list stands for, if the entry is `use = "NAME"`.
    pub(super) fn used_in_place(
        &self,
        entry: &Node,
        table: &'static str,
    ) -> Result<Option<&'a Node>> {
        entry.read("use", |name| {
            Ok(entry.only(&["use"]).and_then(|_| self.find_shared(name, &[table]))?.1)
        })
    }

    /// The tables that `use` may name. A report has no budgets.
    pub(super) fn usable(&self) -> &'static [&'static str] {
        if self.is_proposal() { &["facts", "checks", "budgets"] } else { &["facts", "checks"] }
    }

    pub(super) fn find_shared(
        &self,
        name: &Node,
        tables: &[&'static str],
    ) -> Result<(&'static str, &'a Node)> {
        let wanted = name.string()?;
        let mut known = Vec::new();
        for table in tables {
            known.extend(self.loader.root.section(table)?.map(|node| (*table, node)));
        }
        match known.iter().filter(|(_, node)| &*node.key == wanted).collect::<Vec<_>>()[..] {
            [found] => Ok(*found),
            [(first, _), (second, _), ..] => {
                Err(name.error(format!("`{wanted}` is in both `{first}` and `{second}`")))
            }
            [] => Err(name
                .error(format!("`{wanted}` is not among the shared {}", tables.join(" or ")))
                .help(suggest(wanted, known.iter().map(|(_, node)| &node.key)))),
        }
    }

    pub(super) fn fact(&mut self, node: &Node) -> Result<Fact> {
        let (repeat, item) = self.repeat(node.only(&FACT_KEYS.concat())?)?;
        let (source, ty) =
            match node.one_of(&["one", "many", "value", "report", "get", "post", "tool"])? {
                verb if remote::VERBS.contains(&&*verb.key) => {
                    let each = repeat.each.as_ref().map(|each| &each.syntax);
                    let remote = self.remote(node, &["each", "when"], verb, each, item.as_ref())?;
                    let ty = remote.returns.ty();
                    (Source::Remote(Box::new(remote)), ty)
                }
                report if &*report.key == "report" => self.report_fact(
                    node.only(&["report", "args", "each", "when"])?,
                    report,
                    item.as_ref(),
                )?,
                value if &*value.key == "value" => {
                    node.only(&["value", "each", "when"])?;
                    let expr = self.expr(value, item.as_ref())?;
                    let ty = expr.ty.clone();
                    (Source::Value(expr), ty)
                }
                _ => self
                    .select(node.only(&["one", "many", "types", "each", "when"])?, item.as_ref())
                    .map(|(select, ty)| (Source::Select(Box::new(select)), ty))?,
            };
        let name = node.name()?;
        let slot = self.declare(
            name.clone(),
            &node.key_span,
            if item.is_some() { Type::list(ty) } else { ty },
        )?;
        let fact = Fact { name, slot, repeat, source };
        if !matches!(fact.source, Source::Value(_)) {
            // It is fetched before the history is read.
            self.without_history(node, "a fact that is fetched", fact.exprs())?;
        }
        Ok(fact)
    }

    pub(super) fn select(&mut self, node: &Node, item: Option<&Type>) -> Result<(Select, Type)> {
        let text = node.one_of(&["one", "many"])?;
        let purpose = if self.is_proposal() { Purpose::Fact } else { Purpose::Read };
        let (sql, mut row) = self.sql(node, text, purpose, item)?;
        let typed = node.section("types")?.filter(|column| columns::has_fields(column));
        let typed =
            typed.map(|column| Ok((column.key.clone(), args::schema(column, &self.loader.types)?)));
        let typed = typed.collect::<Result<Vec<_>>>()?;
        if let Type::Record(fields) = &row {
            let declared =
                |name| typed.iter().find(|(typed, _)| typed == name).map(|(_, schema)| schema.ty());
            row =
                Type::record(fields.iter().map(|(name, ty)| {
                    (name.clone(), declared(name).unwrap_or_else(|| ty.clone()))
                }));
        }
        let many = &*text.key == "many";
        Ok((Select { sql, many, typed }, if many { Type::list(row) } else { row }))
    }

    /// A shared check with no `id` goes by its key.
    fn check(&mut self, node: &Node, id: Option<&Node>) -> Result<Check> {
        let (repeat, item) = self.repeat(node.only(CHECK_KEYS)?)?;
        let id: Text = id.map_or_else(|| node.name(), |id| identifier(id.string()?, &id.span))?;
        let check = Check {
            id,
            repeat,
            require: self.typed(node.need("require")?, item.as_ref(), &Type::Bool)?,
            reason: node.read("reason", |reason| self.template(reason, item.as_ref()))?,
            rule: node.read("rule", Node::owned)?,
            sealed: node.flag("sealed")?,
        };
        if check.sealed {
            self.without_history(node, "a sealed check", check.exprs())?;
        }
        Ok(check)
    }
}
