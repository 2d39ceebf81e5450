//! Refusing SQL that computes with decimals. SQLite would do it in floats, and it compares a sum
//! with a decimal bound as text in a way that is always true.

use std::collections::BTreeMap;
use std::ops::Range;

use super::sql_tokens::{Token, Tokens, enclosing};
use crate::expr::Problem;
use crate::value::{Column, Stored, Text};

pub(super) fn refuse(
    tokens: &Tokens,
    tables: &BTreeMap<String, Vec<Column>>,
    returned: &[(Text, Stored)],
    is_decimal_param: impl Fn(usize) -> bool,
) -> Result<(), Problem> {
    let named = tables
        .iter()
        .filter(|(table, _)| tokens.iter().any(|(token, _)| token.word() == Some(table)));
    let columns = named
        .flat_map(|(_, columns)| columns)
        .filter_map(|column| Some((column.name.as_str(), column.stored?)));
    let decimals: Vec<String> = columns
        .chain(returned.iter().map(|(name, stored)| (&**name, *stored)))
        .filter(|(_, stored)| matches!(stored, Stored::Decimal { .. }))
        .map(|(name, _)| name.to_lowercase())
        .collect();

    for (at, (token, span)) in tokens.iter().enumerate() {
        let next = tokens.get(at + 1).map(|(token, _)| token);
        let is_decimal = match token {
            Token::Param(index) => is_decimal_param(*index),
            Token::Word(word) => {
                decimals.contains(word) && !matches!(next, Some(Token::Open | Token::Dot))
            }
            _ => false,
        };
        if is_decimal && is_computed_with(tokens, at) {
            let help = "fetch the rows as a fact, and do the arithmetic in an expression:\n\
                        to compare, `require = \"order.total >= args.amount\"`\n\
                        to add up, `sum(refunds.map(r, r.amount))`\n\
                        to update, `SET balance = ${card.balance - args.amount}`";
            return Err(Problem::new(
                span,
                "SQLite cannot compute with decimals or compare them exactly",
            )
            .help(help));
        }
    }
    Ok(())
}

/// Follows a value outwards, through parentheses, functions and subqueries that hand it on.
fn is_computed_with(tokens: &Tokens, at: usize) -> bool {
    let token = |at: Option<usize>| tokens.get(at?).map(|(token, _)| token);
    let mut value: Range<usize> = at..at + 1;
    while token(value.start.checked_sub(1)) == Some(&Token::Dot) {
        value.start = value.start.saturating_sub(2);
    }
    loop {
        let (before, after) = (token(value.start.checked_sub(1)), token(Some(value.end)));
        let after = if after.is_some_and(|after| after.is(&["not"])) {
            token(Some(value.end + 1))
        } else {
            after
        };
        if before == Some(&Token::Operator) || after == Some(&Token::Operator) {
            return true;
        }
        let Some(group) = enclosing(tokens, &value) else { return false };
        let function = token(group.start.checked_sub(1)).and_then(Token::word);
        let past_select_list =
            tokens[group.start..value.start].iter().any(|(token, _)| token.is(&["from", "order"]));
        value = match function {
            _ if past_select_list => return false,
            Some("sum" | "total" | "avg" | "round") => return true,
            Some("count" | "typeof" | "length" | "exists" | "values") => return false,
            Some(
                "where" | "and" | "or" | "on" | "not" | "select" | "when" | "then" | "else"
                | "having",
            )
            | None => group,
            Some(_) => group.start - 1..group.end,
        };
    }
}
