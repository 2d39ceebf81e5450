//! Whether a SELECT is scoped to the caller. Mentioning the caller is not enough: `OR` undoes it.

use super::sql_tokens::{Token, Tokens};

/// A filter `column = ${caller.field}` that every row must pass. `caller_field` gives the text of
/// a parameter that is such a field. None also stands for a filter that this cannot see.
pub(super) fn caller_filter(
    sql: &str,
    tokens: &Tokens,
    caller_field: &dyn Fn(usize) -> Option<String>,
) -> Option<String> {
    let outer = outermost(tokens);
    let has = |words: &[&str]| outer.iter().any(|&at| tokens[at].0.is(words));
    if has(&["union", "except", "or", "case"]) {
        return None;
    }
    // The ON of an outer join removes no row.
    let starts: &[&str] =
        if has(&["left", "right", "full"]) { &["where"] } else { &["where", "on"] };
    let breaks = [
        "and", "where", "on", "join", "inner", "cross", "left", "group", "order", "limit",
        "window", "having",
    ];
    let cuts: Vec<usize> = outer
        .iter()
        .copied()
        .filter(|&at| tokens[at].0.is(&breaks))
        .chain([tokens.len()])
        .collect();
    let mut filtering = false;
    cuts.windows(2).find_map(|cut| {
        let keyword = &tokens[cut[0]].0;
        filtering = keyword.is(starts) || (filtering && keyword.is(&["and"]));
        filtering.then(|| conjunct(sql, &tokens[cut[0] + 1..cut[1]], caller_field))?
    })
}

fn conjunct(
    sql: &str,
    tokens: &Tokens,
    caller_field: &dyn Fn(usize) -> Option<String>,
) -> Option<String> {
    let at = tokens.iter().position(|(token, _)| *token == Token::Operator)?;
    let (left, operator, right) =
        (&tokens[..at], sql[tokens[at].1.clone()].to_lowercase(), &tokens[at + 1..]);
    let column = |side: &Tokens| match side {
        [(Token::Word(_), first)] => Some(&sql[first.clone()]),
        [(Token::Word(_), first), (Token::Dot, _), (Token::Word(_), last)] => {
            Some(&sql[first.start..last.end])
        }
        _ => None,
    };
    match (left, operator.as_str(), right) {
        (other, "=" | "==", [(Token::Param(index), _)])
        | ([(Token::Param(index), _)], "=" | "==", other) => {
            Some(format!("{} = {}", column(other)?, caller_field(*index)?))
        }
        (_, "in" | "=", [(Token::Open, _), inner @ .., (Token::Close, _)])
            if outermost(right).is_empty() =>
        {
            Some(format!(
                "{} among those with {}",
                column(left)?,
                caller_filter(sql, inner, caller_field)?
            ))
        }
        _ => None,
    }
}

/// The positions of the tokens that are outside all parentheses.
fn outermost(tokens: &Tokens) -> Vec<usize> {
    let mut depth = 0;
    let outside = |&at: &usize| {
        depth += i32::from(tokens[at].0 == Token::Open) - i32::from(tokens[at].0 == Token::Close);
        depth == 0 && tokens[at].0 != Token::Close
    };
    (0..tokens.len()).filter(outside).collect()
}
