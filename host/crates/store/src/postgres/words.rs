//! What the tokens of a function's body name. No parser knows PL/pgSQL, so this errs towards too much.

use proviso_policy::sql::{Dialect, Token, word};

use super::catalog::{DELETE, INSERT, RUN_TEXT, TRUNCATE, UPDATE};

/// Names and keywords in lower case and without quotes, and punctuation as it is written.
pub(super) struct Words(Vec<String>);

impl Words {
    pub fn of(sql: &str) -> Option<Self> {
        let tokens = Dialect::Postgres.tokens(sql).ok()?;
        let text = |(token, bytes): (Token, std::ops::Range<usize>)| {
            word(&token).unwrap_or_else(|| sql[bytes].to_owned())
        };
        Some(Self(tokens.into_iter().map(text).collect()))
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub fn has(&self, word: &str) -> bool {
        self.iter().any(|other| other == word)
    }

    /// Empty beyond either end.
    pub fn beside(&self, at: usize, offset: isize) -> &str {
        at.checked_add_signed(offset).and_then(|at| self.0.get(at)).map_or("", String::as_str)
    }

    /// The first call of a function whose name starts with one of these.
    pub fn call_of(&self, prefixes: &[&str]) -> Option<&str> {
        let mut calls = self.0.windows(2).filter(|pair| pair[1] == "(").map(|pair| &*pair[0]);
        calls.find(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)))
    }

    pub fn runs_text(&self) -> bool {
        self.has("execute") || self.call_of(&RUN_TEXT).is_some()
    }

    /// The tokenizer may split an operator that it does not know.
    pub fn has_operator(&self, symbol: &str) -> bool {
        let is_symbol = |word: &String| word.chars().all(|c| "+-*/<>=~!@#%^&|`?".contains(c));
        self.0.split(|word| !is_symbol(word)).any(|run| run.concat().contains(symbol))
    }

    /// Every way in which it might write a table.
    pub fn events(&self) -> i64 {
        let verbs = [("insert", INSERT), ("update", UPDATE), ("delete", DELETE)];
        verbs.into_iter().filter(|(verb, _)| self.has(verb)).map(|(_, event)| event).sum()
    }

    /// The name after each verb that writes, with what is done to it.
    pub fn writes(&self) -> Vec<(&str, i64)> {
        let mut writes = Vec::new();
        for (at, verb) in self.iter().enumerate() {
            let events = match (self.beside(at, -1), verb, self.beside(at, 1)) {
                (_, "insert", "into") if self.has("conflict") => INSERT | UPDATE,
                (_, "insert", "into") | (_, "copy", _) => INSERT,
                (_, "merge", "into") => self.events(),
                (_, "delete", "from") => DELETE,
                ("for" | "key" | "on", "update", _) | (_, "update", "set") => continue,
                (_, "update", _) => UPDATE,
                (_, "truncate", _) => TRUNCATE,
                (_, "lock", _)
                | (_, "alter" | "drop", "table")
                | (_, "refresh", "materialized") => 0,
                _ => continue,
            };
            writes.extend(self.names_from(at + 1).into_iter().map(|name| (name, events)));
        }
        writes
    }

    /// As in `TABLE ONLY shop.orders, lines`.
    fn names_from(&self, mut at: usize) -> Vec<&str> {
        const BEFORE: [&str; 9] = [
            "into",
            "from",
            "table",
            "only",
            "if",
            "exists",
            "materialized",
            "view",
            "concurrently",
        ];
        let mut names = Vec::new();
        loop {
            match (self.beside(at, 0), self.beside(at, 1)) {
                (word, _) if BEFORE.contains(&word) => at += 1,
                (_, ".") => at += 2,
                (name, next) => {
                    names.push(name);
                    if next != "," {
                        return names;
                    }
                    at += 2;
                }
            }
        }
    }

    /// The columns of `NEW` that a trigger may assign to.
    pub fn assigned_in_new(&self) -> impl Iterator<Item = &str> {
        let is_assigned = |at: usize| {
            [self.beside(at, -2), self.beside(at, -1)] == ["new", "."]
                && ([":=", "="].contains(&self.beside(at, 1)) || self.beside(at, -3) == "into")
        };
        self.iter().enumerate().filter(move |(at, _)| is_assigned(*at)).map(|(_, word)| word)
    }
}
