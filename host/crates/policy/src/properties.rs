//! What must hold for any input at all. The seeded tests below and the targets in fuzz/ share it.

use std::sync::LazyLock;

use crate::expr::{EvalError, Evaluator, Expr, Meter, Piece, Scope, Syntax, split_template};
use crate::value::{Moment, SqlProblem, Type, Value, to_json_text};
use crate::{Manifest, Policy};

const MANIFEST: &str = r#"
    format = 1
    database.url = "sqlite:unused.db"
    [actions.act.args]
    id = { type = "string", max = 8, pattern = "[a-z0-9]*" }
    amount = { type = "decimal", scale = 2, min = "0.01", max = 100 }
    count = { type = "int", optional = true }
    kind = { enum = ["a", "b"], optional = true }
    at = { type = "timestamp", optional = true }
    lines = { max = 3, unique = true, optional = true, of = { fields = { on = "date", ok = "bool" } } }
"#;

const ARGS: &str = r#"{"id": "a1", "amount": 19.99, "count": 7, "kind": "a", "lines": [{"on": "2030-01-31", "ok": true}]}"#;

#[allow(clippy::unwrap_used)]
static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    let manifest = Manifest::parse("", MANIFEST.to_owned(), &|_| Err(String::new())).unwrap();
    manifest.check(&mut |_| Err(SqlProblem::new(""))).unwrap()
});

/// Args that are accepted have their declared types and bounds, and read back as themselves.
pub fn args(text: &str) -> bool {
    let schema = &POLICY.actions[0].args;
    let Ok(value) = schema.read("args", text) else { return false };
    assert!(conforms(&value, &schema.ty()), "{value:?}");
    assert_eq!(schema.read("args", &to_json_text(&value)).as_ref(), Ok(&value));
    let Value::Record(fields) = &value else { unreachable!() };
    let cents = fields
        .get("amount")
        .and_then(Value::as_decimal)
        .and_then(|amount| amount.times(100.into()).ok()?.to_int().ok());
    assert!(matches!(cents, Some(1..=10_000)), "{value:?}");
    assert!(matches!(fields.get("id"), Some(Value::String(id)) if id.len() <= 8), "{value:?}");
    true
}

/// A template's pieces are its source, in order, and no text can be taken for a hole.
pub fn template(source: &str) -> bool {
    let Ok(pieces) = split_template(source) else { return false };
    let (mut rebuilt, mut text) = (String::new(), String::new());
    for piece in pieces {
        match piece {
            Piece::Text(bytes) => text.push_str(&source[bytes]),
            Piece::Hole(bytes) => {
                rebuilt += &format!(
                    "{}${{{}}}",
                    std::mem::take(&mut text).replace("${", "$${"),
                    &source[bytes]
                )
            }
        }
    }
    assert_eq!(rebuilt + &text.replace("${", "$${"), source);
    true
}

/// An expression that passes the checker gives a value of its type or an ordinary error, and so
/// does its canonical text. One that does not pass is pointed at within its source.
#[allow(clippy::unwrap_used)]
pub fn expression(source: &str) -> bool {
    let schema = &POLICY.actions[0].args;
    let names = [("args".into(), schema.ty()), ("now".into(), Type::Timestamp)];
    let slots = [
        schema.read("args", ARGS).unwrap(),
        Value::Timestamp(Moment::parse("2030-01-31T12:00:00Z").unwrap()),
    ]
    .map(Ok);
    let compile = |source: &str| {
        Expr::check(
            Syntax::parse(source)?,
            Scope { slots: &names, consts: &Value::Null, item: None, lists: &[] },
        )
    };
    let eval = |expr: &Expr| Evaluator::new(&slots, &mut Meter::new(10_000)).value(expr);
    let expr = match compile(source) {
        Ok(expr) => expr,
        Err(problem) => {
            assert!(source.get(problem.span.clone()).is_some(), "{problem:?}");
            return false;
        }
    };
    let result = eval(&expr);
    match &result {
        Ok(value) => assert!(conforms(value, &expr.ty), "{value:?} is not {}", expr.ty),
        Err(error) => assert_ne!(*error, EvalError::Mistyped),
    }
    match compile(&expr.syntax.to_string()) {
        Ok(canonical) => assert_eq!(eval(&canonical).ok(), result.ok(), "{}", expr.syntax),
        // Spaces and escapes can take it past a limit.
        Err(problem) => {
            assert!(problem.message.contains("at most"), "{}: {problem:?}", expr.syntax)
        }
    }
    true
}

fn conforms(value: &Value, ty: &Type) -> bool {
    match (value, ty) {
        (Value::Null, _) | (Value::Duration(_), Type::Duration) => true,
        (Value::String(text), Type::Enum(members)) => members.contains(text),
        (Value::List(items), Type::List(item)) => items.iter().all(|value| conforms(value, item)),
        (Value::Record(record), Type::Record(fields)) => {
            record.iter().len() == fields.len()
                && fields
                    .iter()
                    .all(|(name, ty)| record.get(name).is_some_and(|value| conforms(value, ty)))
        }
        _ => *ty != Type::Null && Type::of_scalar(value) == *ty,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::TestRunner;

    /// Also makes sure that the inputs are neither all accepted nor all refused.
    fn holds(inputs: impl Strategy<Value = String>, property: fn(&str) -> bool) {
        const CASES: u32 = 1500;
        let accepted = std::cell::Cell::new(0);
        let result = TestRunner::new(crate::seeded(CASES)).run(&inputs, |input| {
            accepted.set(accepted.get() + u32::from(property(&input)));
            Ok(())
        });
        result.unwrap();
        assert!((CASES / 20..CASES).contains(&accepted.get()), "{} accepted", accepted.get());
    }

    #[test]
    fn args() {
        let amount = prop_oneof![
            "[1-9][0-9]?\\.[0-9]{2}",
            "-?[0-9]{1,3}(\\.[0-9]{1,3})?(e-?[0-9]{1,2})?",
            "\"[0-9]{1,2}\\.[0-9]{0,3}\"",
            "[a-zN\\[\\]{}\"]{0,4}"
        ];
        let extra = select(
            &[
                "",
                "",
                r#","count": 3"#,
                r#","count": 1e30"#,
                r#","kind": "b""#,
                r#","id": "b""#,
                r#","at": "2030-01-31T12:00:00.5+01:00""#,
                r#","lines": [{"ok": false, "on": "2030-02-28"}]"#,
                r#","lines": [{"ok": false, "on": "2030-02-30"}]"#,
                r#","x": 1"#,
            ][..],
        );
        holds(
            ("[a-z0-9]{1,8}|[a-zA0-9é]{0,9}", amount, extra).prop_map(|(id, amount, extra)| {
                format!(r#"{{"id": "{id}", "amount": {amount}{extra}}}"#)
            }),
            super::args,
        );
    }

    #[test]
    fn templates() {
        holds(r#"(\$\{|[${}'"\\aé ]){0,12}"#, super::template);
    }

    #[test]
    fn expressions() {
        let leaves = [
            "1",
            "-3",
            "0",
            "2.50",
            "-0.1",
            "9223372036854775807",
            "args.amount",
            "args.count",
            "args.at",
            "args.kind",
            "args.id",
            "args.lines",
            "now",
            "null",
            "true",
            "'é\\n'",
            "[]",
            "[1, 2.5]",
            "duration('36h')",
            "args.lines[0].on",
        ];
        let forms = [
            "(A + B)",
            "A - B",
            "(A * B)",
            "(A / B)",
            "(A % B)",
            "-(A)",
            "(A == B)",
            "(A < B)",
            "(A != null ? A : B)",
            "[A, B]",
            "[A][B]",
            "{'k': A}.k",
            "(A in [B])",
            "sum([A, B])",
            "max(A, B)",
            "string(A)",
            "int(A)",
            "abs(A)",
            "size(A)",
            "date(A)",
            "distinct([A, B])",
            "round(A / B, 2, 'up')",
            "[A].map(x, [x, B])",
            "flatten([[A], [B]])",
            "range(A)",
            "last([A] + [B])",
            "[A, B].sortBy(x, x)",
        ];
        let tree =
            select(leaves.to_vec()).prop_map(str::to_owned).prop_recursive(3, 8, 2, move |inner| {
                (select(forms.to_vec()), inner.clone(), inner)
                    .prop_map(|(form, a, b)| form.replace('A', &a).replace('B', &b))
            });
        holds(tree, super::expression);
    }
}
