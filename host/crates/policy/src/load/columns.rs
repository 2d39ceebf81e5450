//! The types of columns: what `types` and `[database.columns]` declare, and the fields of a row.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::document::{Item, Node};
use super::{Describe, Result};
use crate::sql::{self, Dialect, Token, Tokens, quoted};
use crate::value::{Column, Declared, Described, Draft, Purpose, Stored, Text, TimeForm, suggest};

const TYPES: [(&str, Stored); 7] = [
    ("string", Stored::String),
    ("int", Stored::Int),
    ("decimal", Stored::Decimal { scale: None }),
    ("bool", Stored::Bool),
    ("date", Stored::Date),
    ("timestamp", Stored::Timestamp),
    ("json", Stored::Json),
];

/// `[database.columns]`, each of which the database has held against its rows.
pub(super) fn declared(database: &Node, describe: Describe<'_>) -> Result<Arc<Declared>> {
    let mut all = Declared::new();
    for table in database.section("columns")? {
        for column in table.entries()?.values() {
            let (key, stored) =
                ((table.key.to_lowercase(), column.key.to_lowercase()), declaration(column)?);
            let draft = Draft {
                text: format!("SELECT {} FROM {}", quoted(&column.key), quoted(&table.key)),
                params: Vec::new(),
                purpose: Purpose::Declaration(key.clone()),
                types: BTreeMap::new(),
                declared: Arc::new(Declared::from([(key.clone(), stored)])),
            };
            describe(&draft)
                .map_err(|problem| column.key_span.error(problem.message).help(problem.help))?;
            all.insert(key, stored);
        }
    }
    Ok(Arc::new(all))
}

pub(super) fn types(owner: &Node) -> Result<BTreeMap<String, Stored>> {
    let is_select = owner.get("sql").is_none();
    let stored =
        |node| if is_select && has_fields(node) { Ok(Stored::Json) } else { declaration(node) };
    owner.section("types")?.map(|node| Ok((node.key.to_string(), stored(node)?))).collect()
}

/// Whether it declares what is inside a column of JSON.
pub(super) fn has_fields(declaration: &Node) -> bool {
    declaration.get("fields").or(declaration.get("of")).is_some()
}

fn declaration(node: &Node) -> Result<Stored> {
    if let Some(form) = node.get("form") {
        if let Some(ty) = node.only(&["type", "form"])?.get("type")
            && ty.string()? != "timestamp"
        {
            return Err(form.key_span.error("only a timestamp has a `form`"));
        }
        let name = form.string()?;
        return TimeForm::named(name).map(Stored::Time).ok_or_else(|| {
            form.error(format!("unknown form `{name}`"))
                .help(suggest(name, TimeForm::NAMED.map(|(name, _)| name)))
        });
    }
    let is_table = matches!(node.item, Item::Table(_));
    let named = if is_table {
        node.only(&["type", "scale", "minor_units", "form"])?.need("type")?
    } else {
        node
    };
    let name = named.string()?;
    match TYPES.into_iter().find(|(known, _)| *known == name) {
        Some((_, Stored::Decimal { .. })) if node.flag("minor_units")? => {
            Ok(Stored::MinorUnits { scale: node.need("scale")?.scale()? })
        }
        Some((_, Stored::Decimal { .. })) => {
            Ok(Stored::Decimal { scale: node.read("scale", Node::scale)? })
        }
        Some((_, stored)) if is_table => node.only(&["type"]).map(|_| stored),
        Some((_, stored)) => Ok(stored),
        None => Err(named
            .error(format!("unknown column type `{name}`"))
            .help(suggest(name, TYPES.map(|(name, _)| name)))),
    }
}

/// The name, position and form of each column that a row has. One that comes by `*` and has a type
/// that we lack is left out, so that adding it to a table breaks nothing.
pub(super) fn fields(
    owner: &Node,
    statement: &Node,
    draft: &Draft,
    described: &Described,
    tokens: &Tokens,
) -> Result<Vec<(Text, (usize, Stored))>> {
    let names = || described.columns.iter().map(|column| &column.name);
    if let Some(stray) =
        owner.section("types")?.find(|declared| !names().any(|name| **name == *declared.key))
    {
        let error =
            stray.key_span.error(format!("the statement returns no column `{}`", stray.key));
        return Err(error.help(suggest(&stray.key, names())));
    }
    let comes_by_star = |name: &str| {
        let is_named = |(token, _): &(Token, _)| sql::word(token) == Some(name.to_lowercase());
        !tokens.iter().any(is_named)
            && described.tables.values().flatten().any(|column| column.name == name)
    };
    let mut fields = Vec::new();
    for (position, Column { name, stored }) in described.columns.iter().enumerate() {
        if names().take(position).any(|earlier| earlier == name) {
            let help = "rename one with `AS`".to_owned();
            return Err(statement.error(format!("two columns are called `{name}`")).help(help));
        }
        match draft.types.get(name).or(stored.as_ref()) {
            Some(stored) => fields.push((name.as_str().into(), (position, *stored))),
            None if comes_by_star(name) => {}
            None => {
                let error = statement
                    .error(format!("the database cannot tell the type of column `{name}`"));
                return Err(error.help(how_to_type(name, described.dialect)));
            }
        }
    }
    Ok(fields)
}

fn how_to_type(name: &str, dialect: Dialect) -> String {
    match dialect {
        Dialect::Postgres => format!("Proviso has no such type: cast it, as in `{name}::text`"),
        Dialect::Sqlite if name.chars().all(|c| c.is_alphanumeric() || c == '_') => {
            format!(
                "declare it beside the statement, as in `types.{name} = \"int\"` or `\"decimal\"`"
            )
        }
        Dialect::Sqlite => {
            "name it with `AS n`, and declare it beside the statement, as in `types.n = \"int\"`"
                .to_owned()
        }
    }
}
