//! Which column each `${…}` of an INSERT or an UPDATE is written to.

use std::collections::BTreeMap;

use super::sql_tokens::{Token, Tokens};
use crate::value::Column;

/// A parameter that goes into a column's new value.
pub(super) struct Target<'t> {
    pub param: usize,
    pub column: &'t Column,
    /// Whether it is all of that value, and not a term of it.
    pub is_whole: bool,
}

/// These end a list of values.
const CLAUSES: [&str; 6] = ["from", "where", "on", "returning", "union", "when"];

/// Inside one of these, a number is rounded because the author asked for that.
const ROUNDING: [&str; 5] = ["round", "trunc", "floor", "ceil", "ceiling"];

pub(super) fn targets<'t>(
    tokens: &Tokens,
    tables: &'t BTreeMap<String, Vec<Column>>,
) -> Vec<Target<'t>> {
    let tokens: Vec<&Token> = tokens.iter().map(|(token, _)| token).collect();
    let Some(verb) = tokens.iter().position(|token| token.is(&["into", "update"])) else {
        return Vec::new();
    };
    let table = (verb..tokens.len()).find_map(|at| Some((at, tables.get(tokens[at].word()?)?)));
    let Some((table, columns)) = table else { return Vec::new() };
    let named = |names: &[&Token]| -> Vec<Option<&'t Column>> {
        let column = |name: &str| columns.iter().find(|column| column.name.to_lowercase() == name);
        names.iter().filter_map(|name| name.word()).map(column).collect()
    };

    // Each list of values, with the columns that they go to.
    let mut rows = Vec::new();
    for at in (1..tokens.len()).filter(|at| *tokens[*at] == Token::Assign) {
        match tokens[..at].iter().rposition(|token| **token == Token::Open) {
            Some(open) if *tokens[at - 1] == Token::Close => {
                rows.push((named(&tokens[open..at]), tokens.get(at + 2..).unwrap_or_default()))
            }
            _ => rows.push((named(&tokens[at - 1..at]), &tokens[at + 1..])),
        }
    }
    let rest = &tokens[table + 1..];
    let source = rest.iter().position(|token| token.is(&["values", "select"]));
    if let Some(source) = source.filter(|_| tokens[verb].is(&["into"])) {
        let listed = match rest[..source].iter().position(|token| **token == Token::Open) {
            Some(open) => named(&rest[open..source]),
            None => columns.iter().map(Some).collect(),
        };
        match rest[source].is(&["values"]) {
            true => rows.extend(
                items(&rest[source + 1..])
                    .into_iter()
                    .map(|row| (listed.clone(), row.get(1..).unwrap_or_default())),
            ),
            false => rows.push((listed, &rest[source + 1..])),
        }
    }

    let values = rows.into_iter().flat_map(|(columns, row)| columns.into_iter().zip(items(row)));
    let targets =
        values.filter_map(|(column, value)| Some((column?, value))).flat_map(|(column, value)| {
            terms(value).into_iter().map(move |param| Target {
                param,
                column,
                is_whole: value.len() == 1,
            })
        });
    targets.collect()
}

/// The items between commas, up to the clause or the parenthesis that ends their list.
fn items<'a>(tokens: &'a [&'a Token]) -> Vec<&'a [&'a Token]> {
    let (mut items, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, token) in tokens.iter().enumerate() {
        depth += i32::from(**token == Token::Open || token.is(&["case"]));
        depth -= i32::from(**token == Token::Close || token.is(&["end"]));
        if depth < 0 || depth == 0 && token.is(&CLAUSES) {
            items.push(&tokens[start..at]);
            return items;
        } else if depth == 0 && **token == Token::Comma {
            items.push(&tokens[std::mem::replace(&mut start, at + 1)..at]);
        }
    }
    items.push(&tokens[start..]);
    items
}

fn terms(value: &[&Token]) -> Vec<usize> {
    // For each open parenthesis, whether it rounds or has reached a WHERE.
    let (mut params, mut shielded) = (Vec::new(), vec![false]);
    for (at, token) in value.iter().enumerate() {
        match token {
            Token::Open => shielded.push(at > 0 && value[at - 1].is(&ROUNDING)),
            Token::Close => drop(shielded.pop()),
            Token::Param(param) if !shielded.contains(&true) => params.push(*param),
            _ if token.is(&["where"]) => {
                shielded.last_mut().into_iter().for_each(|last| *last = true)
            }
            _ => {}
        }
    }
    params
}
