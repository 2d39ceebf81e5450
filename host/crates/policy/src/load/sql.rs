//! Loading a SQL statement: its `${…}` become parameters, and the database types its columns.

use std::ops::Range;
use std::sync::Arc;

use super::document::{Item, Node};
use super::names::Names;
use super::sql_targets::Target;
use super::sql_tokens::{Token, canonical, tokenize};
use super::{Result, decimals_in_sql, sql_scope, sql_targets, times_in_sql};
use crate::expr::{Form, Piece, Problem, split_template};
use crate::value::{Access, Column, Described, SqlProblem, Statement, Stored, Text, Type, suggest};
use crate::{Param, Sql};

impl Names<'_, '_> {
    /// The statement in `node`, and the type of its rows. `owner` may have `types` for them.
    pub(super) fn sql(
        &mut self,
        owner: &Node,
        node: &Node,
        access: Access,
        item: Option<&Type>,
    ) -> Result<(Sql, Type)> {
        let (text, holes) =
            with_placeholders(node.string()?).map_err(|problem| node.problem(problem))?;
        let tokens = tokenize(&text);
        let mut params = Vec::new();
        for hole in &holes {
            if !tokens
                .iter()
                .any(|(token, span)| matches!(token, Token::Param(_)) && span.start == hole.start)
            {
                let problem = Problem::new(
                    hole,
                    "`${…}` is a whole value, and cannot be inside quotes, a name or a comment",
                );
                return Err(node.problem(
                    problem.help(
                        "build the value in the expression, as in `${'%' + args.text + '%'}`",
                    ),
                ));
            }
            let expr = self.hole(node, hole.start + 2..hole.end - 1, item)?;
            params.push(Param { late: self.is_late(&expr), expr, target: None });
        }

        let types: Vec<_> = params.iter().map(|param| param.expr.ty.clone()).collect();
        let described = (self.loader.describe)(&text, &types, access).map_err(
            |SqlProblem { message, offset, help }| {
                let token =
                    offset.and_then(|offset| tokens.iter().find(|(_, span)| span.end > offset));
                node.problem(Problem {
                    span: token.map_or(0..0, |(_, span)| span.clone()),
                    message,
                    help,
                })
            },
        )?;
        if described.parameters != params.len() {
            return Err(node
                .error("the statement has a parameter of its own")
                .help("write every value as `${…}`".to_owned()));
        }
        let columns = typed_columns(owner, node, &described.columns)?;

        for Target { param, column, is_whole } in sql_targets::targets(&tokens, &described.tables) {
            let Some((param, hole)) = params.get_mut(param).zip(holes.get(param)) else { continue };
            // A database that computes exactly would still round the result to fit its column.
            let ty = &param.expr.ty;
            if is_whole || described.has_decimals && has_decimal(ty) {
                fits(ty, column, described.has_decimals).map_err(|(message, help)| {
                    node.problem(Problem::new(hole, message).help(help))
                })?;
                param.target = Some(column.clone());
            }
        }
        if !described.has_decimals {
            let is_decimal = |index: usize| {
                params.get(index).is_some_and(|param| param.expr.ty == Type::Decimal)
            };
            decimals_in_sql::refuse(&tokens, &described.tables, &columns, is_decimal)
                .map_err(|problem| node.problem(problem))?;
        }

        let canonical =
            canonical(&text, |index| Some(format!("${{{}}}", params.get(index)?.expr.syntax)));
        let caller_filter = sql_scope::caller_filter(&text, &tokens, &|index| match &params
            .get(index)?
            .expr
            .syntax
            .form
        {
            Form::Field(of, field) if of.to_string() == "caller" => Some(format!("caller.{field}")),
            _ => None,
        });
        let text = match described.has_decimals {
            true => text,
            false => self.with_exact_times(node, &text, &described, &params, access)?,
        };
        let row = Type::record(columns.iter().map(|(name, stored)| (name.clone(), stored.ty())));
        let (names, columns) = columns.into_iter().unzip();
        let statement = Statement { text, params: types, names: Arc::new(names), columns };
        Ok((
            Sql { statement, params, footprint: described.footprint, canonical, caller_filter },
            row,
        ))
    }

    fn with_exact_times(
        &mut self,
        node: &Node,
        text: &str,
        described: &Described,
        params: &[Param],
        access: Access,
    ) -> Result<String> {
        let exact = times_in_sql::exact(text, &tokenize(text), described, params)
            .map_err(|problem| node.problem(problem))?;
        if exact != text {
            let again = (self.loader.describe)(&exact, &[], access).map_err(|problem| {
                node.error(format!("cannot compare its times exactly: {}", problem.message))
                    .help("fetch the rows, and compare in an expression".to_owned())
            })?;
            // SQLite names a computed column by its text, which is no longer the same.
            let mut columns = described.columns.iter().zip(&again.columns);
            if let Some((column, _)) = columns.find(|(old, new)| old.name != new.name) {
                let error = node.error(format!("column `{}` needs a name", column.name));
                return Err(error.help("give it one with `AS`".to_owned()));
            }
        }
        Ok(exact)
    }
}

/// Replaces each `${…}` with `$1`, `$2` and so on, and gives the bytes that each had. Spaces keep
/// the rest in its place, so that an offset from the database is an offset in the manifest too.
fn with_placeholders(source: &str) -> std::result::Result<(String, Vec<Range<usize>>), Problem> {
    let (mut text, mut holes) = (String::new(), Vec::new());
    for piece in split_template(source)? {
        match piece {
            Piece::Text(bytes) => text.push_str(&source[bytes]),
            Piece::Hole(bytes) => {
                holes.push(bytes.start - 2..bytes.end + 1);
                text.push_str(&format!("${:<width$} ", holes.len(), width = bytes.len() + 1));
            }
        }
    }
    Ok((text, holes))
}

fn typed_columns(
    owner: &Node,
    statement: &Node,
    columns: &[Column],
) -> Result<Vec<(Text, Stored)>> {
    let names = || columns.iter().map(|column| &column.name);
    if let Some(stray) =
        owner.section("types")?.find(|declared| !names().any(|name| **name == *declared.key))
    {
        return Err(stray
            .key_span
            .error(format!("the statement returns no column `{}`", stray.key))
            .help(suggest(&stray.key, names())));
    }
    let typed = columns.iter().enumerate().map(|(position, Column { name, stored })| {
        if names().take(position).any(|earlier| earlier == name) {
            return Err(statement.error(format!("two columns are called `{name}`")).help("rename one with `AS`".to_owned()));
        }
        let declared = owner.get("types").and_then(|types| types.get(name)).map(declared_type).transpose()?;
        let stored = declared.or(*stored).ok_or_else(|| {
            let help = match name.chars().all(|c| c.is_alphanumeric() || c == '_') {
                true => format!("declare it beside the statement, as in `types.{name} = \"int\"`"),
                false => "name it with `AS n`, and declare it beside the statement, as in `types.n = \"int\"`".to_owned(),
            };
            statement.error(format!("the database cannot tell the type of column `{name}`")).help(help)
        })?;
        Ok((name.as_str().into(), stored))
    });
    typed.collect()
}

/// One entry of `types`.
fn declared_type(node: &Node) -> Result<Stored> {
    const TYPES: [(&str, Stored); 7] = [
        ("string", Stored::String),
        ("int", Stored::Int),
        ("decimal", Stored::Decimal { scale: None }),
        ("bool", Stored::Bool),
        ("date", Stored::Date),
        ("timestamp", Stored::Timestamp),
        ("json", Stored::Json),
    ];
    let is_table = matches!(node.item, Item::Table(_));
    let named =
        if is_table { node.only(&["type", "scale", "minor_units"])?.need("type")? } else { node };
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

fn has_decimal(ty: &Type) -> bool {
    if let Type::List(item) = ty { has_decimal(item) } else { *ty == Type::Decimal }
}

/// SQLite stores whatever it is given, so a value of the wrong type has to be caught here. A
/// database that `converts` it may round it, as to PostgreSQL's `money`.
fn fits(
    ty: &Type,
    column: &Column,
    converts: bool,
) -> std::result::Result<(), (String, &'static str)> {
    let stored = match column.stored {
        Some(stored) => stored,
        None if converts && (has_decimal(ty) || *ty == Type::Int) => {
            let why = format!("column `{}` is of a type that may round a number", column.name);
            return Err((why, "use a numeric column, or say how to round, as in `round(${…}, 2)`"));
        }
        None => return Ok(()),
    };
    let help = match (stored.ty(), ty) {
        (wanted, given) if wanted == *given => return Ok(()),
        (wanted @ Type::List(_), given) if wanted.unify(given).as_ref() == Some(&wanted) => {
            return Ok(());
        }
        (_, Type::Null)
        | (Type::String | Type::Json, _)
        | (Type::Int, Type::Bool)
        | (Type::Decimal | Type::Bool, Type::Int) => return Ok(()),
        (Type::Int, Type::Decimal) => "for a column in minor units, write `${int(amount * 100)}`",
        _ => "convert it, as with `int(…)`, `decimal(…)`, `date(…)` or `timestamp(…)`",
    };
    Err((format!("column `{}` holds {}, but this is {ty}", column.name, stored.ty()), help))
}
