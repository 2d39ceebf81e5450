//! A test that came out true, in words and with its values, for a person who does not read expressions.

use crate::env::Env;
use crate::expr::Figures;
use crate::value::{Value, clip};
use crate::{Expr, Form, Syntax};

/// None unless it is true, and depends on something.
pub(crate) fn why_true(test: &Expr, env: &mut Env) -> Option<String> {
    let mut evaluator = env.evaluator(&None);
    evaluator.record_figures();
    let is_true = evaluator.test(test).ok()?;
    let figures = evaluator.take_figures();
    (is_true && !matches!(test.syntax.form, Form::Literal(_)))
        .then(|| words(&test.syntax, &figures))
}

fn words(syntax: &Syntax, figures: &Figures) -> String {
    let text = syntax.to_string();
    if let Some((_, value)) = figures.iter().find(|(name, _)| **name == *text) {
        return format!("{} ({})", name(syntax), clip(&value.to_string(), 200));
    }
    let operand = |part: &Syntax| match &part.form {
        Form::Operator(symbol, _)
            if matches!(*symbol, "&&" | "||" | "+" | "-" | "*" | "/")
                && !is_chain(syntax, symbol) =>
        {
            format!("[{}]", words(part, figures))
        }
        _ => words(part, figures),
    };
    match (&syntax.form, &syntax.children()[..]) {
        (Form::Operator("!", _), [part]) => format!("it is not so that {}", operand(part)),
        (Form::Operator(symbol, _), [a, b]) if let Some(verb) = verb(symbol) => {
            format!("{} {verb} {}", operand(a), operand(b))
        }
        (Form::Literal(Value::Null), _) => "missing".to_owned(),
        _ => {
            let inside = figures.iter().filter(|(name, _)| text.contains(&**name));
            let inside = Vec::from_iter(
                inside.map(|(name, value)| format!("{name} is {}", clip(&value.to_string(), 200))),
            );
            if inside.is_empty() {
                name(syntax)
            } else {
                format!("{text} (where {})", inside.join(", "))
            }
        }
    }
}

fn is_chain(outer: &Syntax, inner: &str) -> bool {
    matches!(outer.form, Form::Operator(symbol, _) if symbol == inner && matches!(inner, "&&" | "||"))
}

fn name(syntax: &Syntax) -> String {
    match &syntax.form {
        Form::Name(name) => name.replace('_', " "),
        Form::Field(of, field) => match &*of.to_string() {
            "args" => format!("the {}", field.replace('_', " ")),
            "consts" => format!("the setting “{}”", field.replace('_', " ")),
            _ => format!("{}’s {}", name(of), field.replace('_', " ")),
        },
        _ => syntax.to_string(),
    }
}

fn verb(symbol: &str) -> Option<&str> {
    Some(match symbol {
        ">" => "is more than",
        ">=" => "is at least",
        "<" => "is less than",
        "<=" => "is at most",
        "==" => "is",
        "!=" => "is not",
        "in" => "is among",
        "&&" => "and",
        "||" => "or",
        "+" | "-" | "*" | "/" => symbol,
        _ => return None,
    })
}
