//! Which column each `${…}` of an INSERT or an UPDATE is written to.

use std::collections::BTreeMap;

use super::sql_tokens::{Token, Tokens};
use crate::value::Column;

/// The parameters that are, alone, a column's new value. One inside a larger SQL expression has
/// no target.
pub(super) fn targets<'t>(
    tokens: &Tokens,
    tables: &'t BTreeMap<String, Vec<Column>>,
) -> Vec<(usize, &'t Column)> {
    let tokens: Vec<&Token> = tokens.iter().map(|(token, _)| token).collect();
    let Some((verb, table, columns)) = written(&tokens, tables) else { return Vec::new() };
    let column = |name: &Token| named(columns, name);

    let mut targets = Vec::new();
    for at in 1..tokens.len() {
        if let [name, Token::Assign, Token::Param(index), rest @ ..] = &tokens[at - 1..]
            && ends_value(rest.first())
        {
            targets.extend(column(name).map(|column| (*index, column)));
        }
    }

    let rest = &tokens[table + 1..];
    let source = rest.iter().position(|token| token.is(&["values", "select"]));
    let Some(source) = source.filter(|_| tokens[verb].is(&["into"])) else { return targets };
    let listed: Vec<Option<&Column>> =
        match rest[..source].iter().position(|token| **token == Token::Open) {
            Some(open) => rest[open..source]
                .iter()
                .filter(|token| token.word().is_some())
                .map(|name| column(name))
                .collect(),
            None => columns.iter().map(Some).collect(),
        };
    // The values of a row are inside one pair of parentheses after VALUES, and none after SELECT.
    let level = i32::from(rest[source].is(&["values"]));
    let (mut depth, mut position) = (0, 0);
    for at in source + 1..rest.len() {
        match rest[at] {
            Token::Open => depth += 1,
            Token::Close => depth -= 1,
            Token::Comma if depth == level => position += 1,
            Token::Comma if depth < level => position = 0,
            Token::Param(index)
                if depth == level
                    && ends_value(rest.get(at + 1))
                    && (at == source + 1 || matches!(rest[at - 1], Token::Open | Token::Comma)) =>
            {
                targets
                    .extend(listed.get(position).copied().flatten().map(|column| (*index, column)));
            }
            token if depth == 0 && token.is(&CLAUSES) => break,
            _ => {}
        }
    }
    targets
}

/// The parameters that are terms of a column's new value, as in `SET balance = balance - ${…}`.
/// One inside parentheses has no target, since a function such as `round` may be seeing to it.
pub(super) fn computed<'t>(
    tokens: &Tokens,
    tables: &'t BTreeMap<String, Vec<Column>>,
) -> Vec<(usize, &'t Column)> {
    let tokens: Vec<&Token> = tokens.iter().map(|(token, _)| token).collect();
    let Some((_, _, columns)) = written(&tokens, tables) else { return Vec::new() };
    let (mut targets, mut column, mut depth) = (Vec::new(), None, 0);
    for pair in tokens.windows(2) {
        match pair[1] {
            Token::Assign => (column, depth) = (named(columns, pair[0]), 0),
            Token::Open => depth += 1,
            Token::Close if depth > 0 => depth -= 1,
            Token::Param(index) if depth == 0 => {
                targets.extend(column.map(|column| (*index, column)))
            }
            token if depth == 0 && ends_value(Some(&token)) => column = None,
            _ => {}
        }
    }
    targets
}

/// Where the verb is and where the written table is, with that table's columns.
fn written<'t>(
    tokens: &[&Token],
    tables: &'t BTreeMap<String, Vec<Column>>,
) -> Option<(usize, usize, &'t [Column])> {
    let verb = tokens.iter().position(|token| token.is(&["into", "update"]))?;
    (verb..tokens.len()).find_map(|at| Some((verb, at, &tables.get(tokens[at].word()?)?[..])))
}

fn named<'t>(columns: &'t [Column], name: &Token) -> Option<&'t Column> {
    columns.iter().find(|column| name.word() == Some(&column.name.to_lowercase()))
}

const CLAUSES: [&str; 5] = ["from", "where", "on", "returning", "union"];

fn ends_value(next: Option<&&Token>) -> bool {
    next.is_none_or(|token| matches!(token, Token::Comma | Token::Close) || token.is(&CLAUSES))
}
