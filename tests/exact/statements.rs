//! Statements made by dice, each with the answer that exact arithmetic gives.

use std::collections::BTreeSet;

use super::forms::{DAY, Form, decimal, time};
use crate::support::dice::Dice;

/// A table `t` with the columns `id`, `a` and `b`. A row's id is its place.
pub struct Maker {
    pub dice: Dice,
    pub form: Form,
    pub rows: Vec<[Option<i64>; 2]>,
}

/// An expression, and its value in each row.
pub struct Term {
    pub sql: String,
    pub values: Vec<Option<i64>>,
}

/// Each has the rows of `t`, and a clause to put first.
const SOURCES: [(&str, &str); 7] = [
    ("", "t"),
    ("", "v"),
    ("WITH w(id, a, b) AS (SELECT id, a, b FROM t) ", "w"),
    ("WITH w AS MATERIALIZED (SELECT * FROM v) ", "w"),
    ("", "(SELECT id, y AS a, x AS b FROM (SELECT id, b AS x, a AS y FROM t))"),
    ("", "(SELECT * FROM t WHERE id < 4 UNION ALL SELECT * FROM v WHERE id >= 4)"),
    ("", "(SELECT id, l.a, r.b FROM t l JOIN t r USING (id))"),
];

impl Maker {
    pub fn new(seed: u64, form: Form) -> Self {
        let mut maker = Self { dice: Dice(seed), form, rows: Vec::new() };
        for _ in 0..10 {
            let mut cell = || (maker.dice.below(6) > 0).then(|| maker.value());
            let row = [cell(), cell()];
            maker.rows.push(row);
        }
        maker
    }

    /// Few and close, so that many are equal, and floats would tell them wrongly apart.
    pub fn value(&mut self) -> i64 {
        if !self.form.is_time {
            return self.dice.pick(&[-30, 0, 10, 20, 30, 60, 70, 110, 220, 330, 900, 1000, 10_001]);
        }
        let (midnight, step) = (22_440 * DAY, self.form.step);
        let offset = self.dice.pick(&[
            -DAY,
            -1_000_000,
            -1,
            0,
            0,
            1,
            1000,
            500_000,
            3_000_000,
            DAY / 3,
            DAY,
        ]);
        (midnight + offset).div_euclid(step) * step
    }

    fn same(&self, sql: String, value: Option<i64>) -> Term {
        Term { sql, values: vec![value; self.rows.len()] }
    }

    fn column(&mut self) -> Term {
        let at = self.dice.below(2) as usize;
        Term {
            sql: ["a", "b"][at].to_owned(),
            values: self.rows.iter().map(|row| row[at]).collect(),
        }
    }

    /// A time may be finer than the column keeps.
    pub fn bound(&mut self, may_be_finer: bool) -> Term {
        let value = self.value() + if may_be_finer { self.dice.pick(&[0, 0, 1, -1]) } else { 0 };
        let sql = match self.form.is_time {
            true => format!("${{timestamp('{}')}}", time(value)),
            false => format!("${{decimal('{}')}}", decimal(value)),
        };
        self.same(sql, Some(value))
    }

    /// One that has a column in it.
    pub fn term(&mut self, depth: u32, may_be_finer: bool) -> Term {
        if depth == 0 {
            return self.column();
        }
        let x = self.term(depth - 1, may_be_finer);
        let y = if self.dice.below(2) == 0 {
            self.bound(may_be_finer)
        } else {
            self.term(depth - 1, may_be_finer)
        };
        type Pair = (usize, Option<i64>, Option<i64>);
        let join = |pattern: &str, value: fn(Pair) -> Option<i64>| Term {
            sql: pattern.replace("$x", &x.sql).replace("$y", &y.sql),
            values: (0..x.values.len()).map(|id| value((id, x.values[id], y.values[id]))).collect(),
        };
        let all = x.values.iter().flatten().copied();
        match self.dice.below(if self.form.is_time { 7 } else { 13 }) {
            0 => join("coalesce($x, $y)", |(_, x, y)| x.or(y)),
            1 => join("max($x, $y)", |(_, x, y)| Some(x?.max(y?))),
            2 => join("min($y, $x)", |(_, x, y)| Some(x?.min(y?))),
            3 => join(
                "CASE WHEN id % 2 = 0 THEN $x ELSE $y END",
                |(id, x, y)| if id % 2 == 0 { x } else { y },
            ),
            4 => join("nullif($x, $y)", |(_, x, y)| x.filter(|_| x != y)),
            5 => join("iif($x < $y, $y, $x)", |(_, x, y)| {
                if x.zip(y).is_some_and(|(x, y)| x < y) { y } else { x }
            }),
            6 => self.same(format!("(SELECT max({}) FROM t)", x.sql), all.max()),
            7 => join("($x + $y)", |(_, x, y)| Some(x? + y?)),
            8 => join("($y - $x)", |(_, x, y)| Some(y? - x?)),
            9 => join("($x * 3)", |(_, x, _)| Some(x? * 3)),
            10 => join("abs(-$x)", |(_, x, _)| Some(x?.abs())),
            11 => join("round($x / 4, 2)", |(_, x, _)| Some((x?.abs() + 2) / 4 * x?.signum())),
            _ => self.same(
                format!("(SELECT sum({}) FROM t)", x.sql),
                all.reduce(|sum, next| sum + next),
            ),
        }
    }

    /// A SELECT of one integer `n`, and its rows.
    pub fn select(&mut self) -> (String, Vec<usize>) {
        let (with, from) = self.dice.pick(&SOURCES);
        let depth = self.dice.below(3) as u32;
        let (x, z) = (self.term(depth, true), self.bound(true));
        let y = if self.dice.below(2) == 0 { self.bound(true) } else { self.term(1, true) };
        let ids = 0..self.rows.len();
        let filter = |test: String, holds: &dyn Fn(usize) -> Option<bool>| {
            (
                format!("id AS n FROM {from} WHERE {test} ORDER BY id"),
                ids.clone().filter(|id| holds(*id) == Some(true)).collect(),
            )
        };
        let order = |id: usize| Some(x.values[id]?.cmp(&y.values[id]?));
        let distinct = BTreeSet::from_iter(&x.values);
        let (sql, rows) = match self.dice.below(10) {
            0 => filter(format!("{} = {}", x.sql, y.sql), &|id| Some(order(id)?.is_eq())),
            1 => filter(format!("{} < {}", x.sql, y.sql), &|id| Some(order(id)?.is_lt())),
            2 => filter(format!("NOT {} >= {}", y.sql, x.sql), &|id| Some(order(id)?.is_gt())),
            3 => filter(format!("{} IS NOT {}", x.sql, y.sql), &|id| {
                Some(x.values[id] != y.values[id])
            }),
            4 => filter(format!("{} BETWEEN {} AND {}", x.sql, y.sql, z.sql), &|id| {
                Some(order(id)?.is_ge() && x.values[id] <= z.values[id])
            }),
            5 => filter(format!("{} IN ({}, {})", x.sql, y.sql, z.sql), &|id| {
                Some([y.values[id], z.values[id]].contains(&Some(x.values[id]?)))
            }),
            6 => filter(format!("{} IN (SELECT {} FROM v)", x.sql, y.sql), &|id| {
                Some(y.values.contains(&Some(x.values[id]?)))
            }),
            7 => {
                let mut sorted = Vec::from_iter(ids.clone());
                sorted.sort_by_key(|id| x.values[*id]);
                (format!("id AS n FROM {from} ORDER BY {}, id", x.sql), sorted)
            }
            8 => (
                format!("count(DISTINCT {}) AS n FROM {from}", x.sql),
                vec![distinct.iter().filter(|value| value.is_some()).count()],
            ),
            _ => {
                let firsts = ids.clone().filter(|id| !x.values[..*id].contains(&x.values[*id]));
                (
                    format!("min(id) AS n FROM {from} GROUP BY {} ORDER BY 1", x.sql),
                    firsts.collect(),
                )
            }
        };
        (format!("{with}SELECT {sql}"), rows)
    }
}
