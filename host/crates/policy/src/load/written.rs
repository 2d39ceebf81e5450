//! Holding each `${…}` of an effect to the column that it is written to.

use sqlparser::ast::Statement;

use super::format::Format;
use crate::Param;
use crate::sql::Dialect;
use crate::sql::targets::{self, Target, Targets};
use crate::value::{Column, Described, Stored, Type};

/// Sets the parameters' targets. An error has the parameter, what is wrong with it, and the fix.
pub(super) fn aim(
    params: &mut [Param],
    tree: Option<&Statement>,
    described: &Described,
    format: Format,
) -> Result<(), (usize, String, &'static str)> {
    let Targets { known, unknown } = match tree {
        Some(tree) => targets::of(tree, &described.tables),
        None => Targets { known: Vec::new(), unknown: (0..params.len()).collect() },
    };
    // PostgreSQL computes exactly, and then rounds the result to fit its column.
    let rounds = described.dialect == Dialect::Postgres;
    for Target { param: at, column, is_whole } in known {
        let Some(param) = params.get_mut(at) else { continue };
        if is_whole || rounds && has_decimal(&param.expr.ty) {
            fits(&param.expr.ty, column, rounds).map_err(|(why, help)| (at, why, help))?;
            param.target = Some(column.clone());
        }
    }
    let strictest = unseen_target(described, format).filter(|_| rounds);
    for (at, param) in params.iter_mut().enumerate() {
        if unknown.contains(&at) && param.expr.ty.contains(&Type::Decimal) && strictest.is_some() {
            param.target = strictest.cloned();
        }
    }
    Ok(())
}

/// For a number that may land in any column that is written. It has to fit them all, or in format 1
/// one of them.
fn unseen_target(described: &Described, format: Format) -> Option<&Column> {
    let written = described
        .footprint
        .writes
        .keys()
        .filter_map(|table| described.tables.get(table.rsplit('.').next()?));
    let scales = written.flatten().filter_map(|column| match column.stored? {
        Stored::Decimal { scale } | Stored::List(&Stored::Decimal { scale }) => {
            Some((scale.unwrap_or(u32::MAX), column))
        }
        _ => None,
    });
    let chosen = match format {
        Format::One => scales.max_by_key(|(scale, _)| *scale),
        Format::Two => scales.min_by_key(|(scale, _)| *scale),
    };
    chosen.map(|(_, column)| column)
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
