use proptest::prelude::*;

use super::*;
use crate::value::{Moment, Value};

fn names() -> (Vec<(Text, Type)>, Vec<Slot>) {
    let row = Type::record([("total", Type::Decimal), ("note", Type::String)]);
    let order =
        Value::record([("total", Value::Decimal("50.00".parse().unwrap())), ("note", Value::Null)]);
    let names = [
        ("order", row.clone(), order),
        ("missing", row, Value::Null),
        ("reason", Type::Enum(["damage".into(), "late".into()].into()), "late".into()),
        ("now", Type::Timestamp, Value::Timestamp(Moment::parse("2030-01-31T12:00:00Z").unwrap())),
        ("n", Type::Int, Value::Int(7)),
    ];
    names.into_iter().map(|(name, ty, value)| ((name.into(), ty), Ok(value))).unzip()
}

fn compile(source: &str) -> Result<Expr, Problem> {
    Expr::check(
        Syntax::parse(source)?,
        Scope { slots: &names().0, consts: &Value::Null, item: None, lists: &[] },
    )
}

fn eval(source: &str) -> Result<Value, EvalError> {
    let expr = compile(source).unwrap_or_else(|problem| panic!("{source}: {problem:?}"));
    Evaluator::new(&names().1, &mut Meter::new(100_000)).value(&expr)
}

#[test]
fn what_is_out_of_range_is_an_error() {
    for source in [
        "timestamp('0001-01-01T00:00:00Z') - duration('1s')",
        "timestamp('9999-12-31T23:59:59Z') + duration('1s')",
        "timestamp(253402300800)",
        "duration('200000000000s') + duration('200000000000s')",
        "'abc'.substring(2, 1)",
        "'abc'.indexOf('a', 4)",
        "[1].slice(0, 2)",
    ] {
        assert!(eval(source).unwrap_err().to_string().contains("out of range"), "{source}");
    }
    for source in
        ["timestamp('0000-01-01T00:00:00Z')", "duration('320000000000s')", "now.getHours('Mars')"]
    {
        assert!(compile(source).is_err(), "{source}");
    }
    let swelling = format!("cel.bind(x, '{}', x.replace('', x).replace('', x))", "a".repeat(500));
    assert!(eval(&swelling).unwrap_err().to_string().contains("limits.steps"));
}

#[test]
fn values() {
    for (source, expected) in [
        ("0.1 + 0.2 == 0.3", "true"),
        ("'é' == 'é' ? 19.99 * 3 : -.5", "59.97"),
        ("order.total - -0.01", "50.01"),
        ("order.total / 8", "6.25"),
        ("7 / 2", "3"),
        ("(true ? 7 : 0.5) / 2", "3.5"),
        ("[7, 0.5][0] / 2", "3.5"),
        ("{'a': 7, 'b': 0.5}[string('a')] / 2", "3.5"),
        ("(sum([1.5].filter(x, x > 2)) + 1) / 2", "0.5"),
        ("round(10 / 3, 2, 'half_even')", "3.33"),
        ("round(2.345, 2, 'half_even')", "2.34"),
        ("round(-2.345, 2, 'half_up')", "-2.35"),
        ("int(order.total * 100)", "5000"),
        ("[min(3, 1.5), max([2, 9]), abs(-4), sum(range(1, 5))]", "1.5, 9, 4, 10"),
        ("distinct([1.0, 1.00, 2.5]).size()", "2"),
        ("sort(['b', 'a']).join('+')", "a+b"),
        ("[{'k': 2}, {'k': 1}].sortBy(x, x.k).map(x, x.k)", "1, 2"),
        (
            "[first([1, 2]), last([1, 2]), last([]), [1, 2, 3].find(x, x > 1), [1].find(x, x > 1)]",
            "1, 2, null, 2, null",
        ),
        ("flatten([[1], [], [2, 3]])", "1, 2, 3"),
        ("{'a': 1, 'b': 2} == {'b': 2, 'a': 1.0}", "true"),
        ("now - duration('30d')", "2030-01-01T12:00:00Z"),
        ("date('2030-03-01') - date(now)", "696h"),
        ("date(now) + duration('24h') * 2", "2030-02-02"),
        ("[now.getFullYear(), now.getDayOfWeek(), now.getHours()]", "2030, 4, 12"),
        (
            "[now.getMonth(), now.getDate(), now.getDayOfMonth(), now.getDayOfYear()]",
            "0, 31, 30, 30",
        ),
        (
            "[now.getHours('Europe/Madrid'), now.getMinutes('-02:30'), now.getDate('Pacific/Auckland')]",
            "13, 30, 1",
        ),
        ("timestamp('2030-07-31T12:00:00Z').getHours('Europe/Madrid')", "14"),
        ("date(now, '+13:00')", "2030-02-01"),
        (
            "[duration('3730s').getMinutes(), duration('1h').getSeconds(), timestamp(61).getSeconds()]",
            "62, 3600, 1",
        ),
        ("[string(duration('1000000s')), string(duration('-1500ms'))]", "1000000s, -1.5s"),
        ("timestamp('9999-12-31T23:59:59Z') - now > duration('30d')", "true"),
        ("'a,é,,c'.split(',').slice(1, 4).join('+') + 'aéc'.split('', 2).join('+')", "é++ca+éc"),
        (
            "[size('a b'.split(' ', 0)), size('a b c'.split(' ', 2)), size('a b c'.split(' ', -1))]",
            "0, 2, 3",
        ),
        ("['aXbX'.replace('X', 'é'), 'aXbX'.replace('X', '', 1)]", "aébé, abX"),
        (
            "['ñandú'.substring(3), 'ñandú'.substring(1, 3), 'Ña'.lowerAscii(), 'éa'.upperAscii()]",
            "dú, an, Ña, éA",
        ),
        (
            "['ñaña'.indexOf('a'), 'ñaña'.indexOf('a', 2), 'ñaña'.indexOf('x'), ''.indexOf('')]",
            "1, 3, -1, 0",
        ),
        ("cel.bind(x, n * 2, cel.bind(n, x + 1, x + n))", "29"),
        (
            "[sets.contains([1, 2], [2.0]), sets.equivalent([1, 1], [1]), sets.intersects([1], [2])]",
            "true, true, false",
        ),
        ("123456789.5 * 1.500000000000000000000000000000", "185185184.25"),
        ("' Ünï '.trim().lower()", "ünï"),
        ("[missing == null, order.note != null, has(order.total)]", "true, false, true"),
        ("missing != null && missing.total > 0", "false"),
    ] {
        assert_eq!(
            eval(source).map(|value| value.to_string()).as_deref(),
            Ok(expected),
            "{source}"
        );
    }
}

#[test]
fn errors_are_never_absorbed() {
    for (source, expected) in [
        ("missing.total > 0 || true", "`missing` is null"),
        ("!(order.note in ['blocked'])", "`order.note` is null"),
        ("[0, 1].exists(x, 1 / x == 1)", "division by zero"),
        ("sum([1, null])", "an item of the list is null"),
        ("10.0 / 3", "not exact"),
        ("int(1.5)", "not exact"),
        ("9223372036854775807 + 1", "out of range"),
        ("[1][n]", "`[1]` has nothing at `n`"),
        ("date(now) + duration('1h')", "whole days"),
        ("range(9000000000000)", "more steps"),
        ("range(1000).map(a, range(1000).map(b, a))", "more steps"),
    ] {
        let error = eval(source).expect_err(source).to_string();
        assert!(error.contains(expected), "{source}: {error}");
    }
}

#[test]
fn mistakes_are_found_at_load_and_pointed_at() {
    for (source, at, expected) in [
        ("'é€' == 'x' && order.totl > 0", "totl", "did you mean `total`?"),
        ("ordr != null", "ordr", "did you mean `order`?"),
        ("total > 0", "total", "did you mean `order.total`?"),
        ("reason != 'damge'", "'damge'", "did you mean `damage`?"),
        ("reason in ['late', 'lost']", "'lost'", "not a member"),
        ("order.total == '50'", "==", "cannot compare decimal and string"),
        ("now - now < 30", "<", "duration('30d')"),
        ("now > now - duration('30 dys')", "'30 dys'", "not a duration"),
        ("summ([1])", "summ", "did you mean `sum`?"),
        ("round(1.5, 0, 'nearest')", "'nearest'", "half_even"),
        ("reason.matches(reason)", "matches", "a literal"),
        ("'é' == 'e' and true", "and", "write `&&`"),
        ("true &&\n  n = 7", "=", "write `==`"),
        ("n >", ">", "ends too soon"),
        ("item > 1", "item", "only under `each`"),
    ] {
        let problem = compile(source).expect_err(source);
        assert_eq!(&source[problem.span.clone()], at, "{source}: {problem:?}");
        assert!(format!("{problem:?}").contains(expected), "{source}: {problem:?}");
    }
}

#[test]
fn nesting_and_length_are_capped() {
    let test = || {
        let nested =
            |open: &str, close: &str| format!("{}1{}", open.repeat(500), close.repeat(500));
        for source in [
            nested("(", ")"),
            nested("[", "]"),
            nested("abs(", ")"),
            nested("1+", ""),
            nested("n>1?1:", ""),
            nested("", ".a"),
        ] {
            assert!(compile(&source).unwrap_err().message.contains("nest at most"), "{source}");
        }
        assert!(compile(&"1".repeat(5000)).unwrap_err().message.contains("at most 4096 bytes"));
    };
    // The stack that a manifest is loaded on.
    std::thread::Builder::new().stack_size(64 << 20).spawn(test).unwrap().join().unwrap();
}

#[test]
fn figures_are_what_was_read_and_not_the_rows_behind_a_total() {
    let expr = compile(
        "order != null && sum(range(n).map(x, x * order.total)) > 5000 && reason == 'late'",
    )
    .unwrap();
    let (slots, mut meter) = (names().1, Meter::new(1000));
    let mut evaluator = Evaluator::new(&slots, &mut meter);
    evaluator.record_figures();
    assert_eq!(evaluator.test(&expr), Ok(false));
    let figures: Vec<_> =
        evaluator.take_figures().iter().map(|(name, value)| format!("{name} = {value}")).collect();
    assert_eq!(
        figures,
        ["n = 7", "order.total = 50.00", "sum(range(n).map(x, x * order.total)) = 1050.00"]
    );
}

/// Well-typed expressions in the part of CEL that both evaluators have: `[int, bool, string, list]`.
fn shared_expressions(depth: u32) -> [BoxedStrategy<String>; 4] {
    let leaves = [
        prop_oneof![8 => (-9i64..10).prop_map(|n| format!("({n})")), 2 => Just("n".into()), 1 => Just(i64::MAX.to_string())].boxed(),
        any::<bool>().prop_map(|flag| flag.to_string()).boxed(),
        "'[ab]{0,3}'".boxed(),
        prop::collection::vec(-3i64..4, 1..4).prop_map(|items| format!("{items:?}")).boxed(),
    ];
    let Some(depth) = depth.checked_sub(1) else { return leaves };
    let [int, bool, string, list] = shared_expressions(depth);
    let forms: [&[&str]; 4] = [
        &[
            "(I + J)",
            "(I - J)",
            "I * J",
            "(I / J)",
            "(I % J)",
            "(B ? I : J)",
            "size(S)",
            "L.size()",
            "L[I]",
            "{'k': I}.k",
            "int(string(I))",
        ],
        &[
            "(I < J)",
            "(I >= J)",
            "(I == J)",
            "(S != T)",
            "(S <= T)",
            "(B && C)",
            "(B || C && I > J)",
            "!(B)",
            "(I in L)",
            "(L == M)",
            "S.contains(T)",
            "S.startsWith(T)",
            "S.endsWith(T)",
            "S.matches('^a+b')",
            "L.all(x, x < I)",
            "L.exists(x, x == I)",
            "L.exists_one(x, x > I)",
        ],
        &["(S + T)", "(B ? S : T)", "string(I)"],
        &["[I, J]", "(L + M)", "L.map(x, x * I)", "L.filter(x, x != I)", "L.map(x, x > I, x + J)"],
    ];
    let operands =
        [int.clone(), int, bool.clone(), bool, string.clone(), string, list.clone(), list];
    std::array::from_fn(|ty| {
        let filled =
            (prop::sample::select(forms[ty]), operands.clone()).prop_map(|(form, operands)| {
                let operand = |(at, c): (usize, char)| match "IJBCSTLM".find(c) {
                    Some(which) if !form[at + 1..].starts_with(char::is_alphabetic) => {
                        operands[which].clone()
                    }
                    _ => c.to_string(),
                };
                form.char_indices().map(operand).collect()
            });
        prop_oneof![1 => leaves[ty].clone(), 4 => filled].boxed()
    })
}

fn from_cel(value: &cel::Value) -> Value {
    match value {
        cel::Value::Int(int) => Value::Int(*int),
        cel::Value::Bool(flag) => Value::Bool(*flag),
        cel::Value::String(text) => text.as_str().into(),
        cel::Value::List(items) => items.iter().map(from_cel).collect(),
        other => panic!("unexpected {other:?}"),
    }
}

proptest! {
    #![proptest_config(crate::seeded(600))]

    #[test]
    fn agrees_with_the_cel_crate(source in prop::strategy::Union::new(shared_expressions(2))) {
        let mut context = cel::Context::default();
        context.add_variable_from_value("n", 7);
        let theirs = cel::Program::compile(&source).unwrap().execute(&context);
        match (eval(&source), theirs) {
            (Ok(ours), Ok(theirs)) => prop_assert_eq!(ours, from_cel(&theirs)),
            (Err(EvalError::Fault(_)), Err(_)) => {}
            // There, a later operand can absorb an error. Here, an error always blocks.
            (Err(EvalError::Fault(_)), Ok(_)) if ["&&", "||", ".all", ".exists("].iter().any(|form| source.contains(form)) => {}
            (ours, theirs) => prop_assert!(false, "ours {ours:?}, theirs {theirs:?}"),
        }
    }

    #[test]
    fn the_canonical_text_means_the_same(source in prop::strategy::Union::new(shared_expressions(2))) {
        let canonical = compile(&source).unwrap().syntax.to_string();
        prop_assert_eq!(compile(&canonical).unwrap().syntax.to_string(), canonical.clone());
        prop_assert_eq!(eval(&canonical), eval(&source));
    }
}
