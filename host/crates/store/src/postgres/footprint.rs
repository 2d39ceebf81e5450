//! Following a statement through partitions, triggers, cascades and functions.
//!
//! The server names the relations of the statement itself. It does not look into a function until
//! it runs it, so a body is read as text: it may read each table that it names, and write each that
//! it names after a verb. Dynamic SQL and other languages may do anything.

use std::collections::{BTreeSet, HashSet};

use proviso_policy::value::{Footprint, Touch, Touched};

use super::catalog::{Catalog, DELETE, INSERT, UPDATE};

pub(super) struct Tracer<'a> {
    catalog: &'a Catalog,
    pub footprint: Footprint,
    /// The relations that have been followed, with how they were written, or 0 for read.
    followed: HashSet<(i64, i64)>,
    called: HashSet<&'a str>,
}

/// The names, keywords and punctuation of some SQL, in lower case and without quotes.
pub(super) fn words(sql: &str) -> Vec<String> {
    let lines = sql.lines().map(|line| {
        line.split_once("--")
            .filter(|(code, _)| !code.contains('\''))
            .map_or(line, |(code, _)| code)
    });
    let spaced = lines.flat_map(|line| line.chars().chain([' '])).flat_map(|c| match c {
        '"' => vec![' '],
        c if c.is_alphanumeric() || c == '_' => c.to_lowercase().collect(),
        c => vec![' ', c, ' '],
    });
    spaced.collect::<String>().split_whitespace().map(str::to_owned).collect()
}

/// Every way in which this text might write a table.
pub(super) fn events(words: &[String]) -> i64 {
    let has = |verbs: &[&str]| words.iter().any(|word| verbs.contains(&word.as_str()));
    let verbs: [(&[&str], i64); 3] =
        [(&["insert"], INSERT), (&["update"], UPDATE), (&["delete", "truncate"], DELETE)];
    verbs.into_iter().filter(|(verbs, _)| has(verbs)).map(|(_, event)| event).sum()
}

impl<'a> Tracer<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        Self {
            catalog,
            footprint: Footprint::default(),
            followed: HashSet::new(),
            called: HashSet::new(),
        }
    }

    pub fn read(&mut self, oid: i64, via: &[String]) {
        let Some(relation) =
            self.catalog.relations.get(&oid).filter(|_| self.followed.insert((oid, 0)))
        else {
            return;
        };
        self.footprint.opaque |= relation.is_foreign;
        match &relation.view {
            Some(query) => {
                self.text(&words(query), &then(via, format!("view `{}`", relation.name)), true)
            }
            None => touch(&mut self.footprint.reads, &relation.name, via),
        }
        for child in &relation.children {
            self.read(*child, &then(via, format!("partition of `{}`", relation.name)));
        }
    }

    /// `set` has the columns that an update names, if they are known.
    pub fn write(&mut self, oid: i64, events: i64, set: Option<&BTreeSet<String>>, via: &[String]) {
        let key = (oid, events + i64::from(set.is_some()));
        let Some(relation) = self.catalog.relations.get(&oid).filter(|_| self.followed.insert(key))
        else {
            return;
        };
        let name = &relation.name;
        match &relation.view {
            // Unless a trigger stands in, the write goes through to what the view reads.
            Some(query)
                if !relation.triggers.iter().any(|trigger| trigger.events & events != 0) =>
            {
                for table in self.named(&words(query)) {
                    self.write(table, events, None, &then(via, format!("view `{name}`")));
                }
            }
            Some(_) => {}
            None => touch(&mut self.footprint.writes, name, via),
        }
        for child in &relation.children {
            self.write(*child, events, set, &then(via, format!("partition of `{name}`")));
        }
        for trigger in relation.triggers.iter().filter(|trigger| trigger.events & events != 0) {
            self.body(
                trigger.body.as_deref(),
                &then(via, format!("trigger `{}` on `{name}`", trigger.name)),
            );
        }
        for cascade in &relation.cascades {
            let moves_key = events & UPDATE != 0
                && set.is_none_or(|set| cascade.columns.iter().any(|column| set.contains(column)));
            let there = if events & DELETE != 0 { cascade.on_delete } else { 0 }
                | if moves_key { cascade.on_update } else { 0 };
            if there != 0 {
                self.write(
                    cascade.table,
                    there,
                    None,
                    &then(via, format!("cascade from `{name}`")),
                );
            }
        }
    }

    /// Follows the functions that some SQL calls and, with `tables`, the tables that it names.
    pub fn text(&mut self, words: &[String], via: &[String], tables: bool) {
        for oid in self.named(words).into_iter().filter(|_| tables) {
            self.read(oid, via);
        }
        for call in words.windows(2).filter(|pair| pair[1] == "(") {
            let Some((name, bodies)) = self.catalog.functions.get_key_value(&call[0]) else {
                continue;
            };
            if self.called.insert(name) {
                bodies.iter().for_each(|body| {
                    self.body(body.as_deref(), &then(via, format!("function `{name}`")))
                });
            }
        }
    }

    fn body(&mut self, body: Option<&str>, via: &[String]) {
        let Some(words) =
            body.map(words).filter(|words| !words.iter().any(|word| word == "execute"))
        else {
            self.footprint.opaque = true;
            return touch(&mut self.footprint.writes, Footprint::ANY_TABLE, via);
        };
        self.text(&words, via, true);
        for (at, pair) in words.windows(2).enumerate() {
            let after = match [pair[0].as_str(), pair[1].as_str()] {
                ["insert" | "merge", "into"] | ["delete", "from"] => &words[at + 2..],
                ["update" | "truncate", _] => &words[at + 1..],
                _ => continue,
            };
            // Room for `TABLE ONLY schema.name`, and for TRUNCATE's list.
            let name = after.iter().take_while(|word| {
                !["set", "(", "where", "values", "select", "using", ";"].contains(&word.as_str())
            });
            for oid in self.named(&name.cloned().collect::<Vec<_>>()) {
                self.write(oid, events(&words), None, via);
            }
        }
    }

    pub fn named(&self, words: &[String]) -> Vec<i64> {
        let relations = self.catalog.relations.iter();
        relations
            .filter(|(_, relation)| words.contains(&relation.bare_name))
            .map(|(oid, _)| *oid)
            .collect()
    }
}

fn then(via: &[String], step: String) -> Vec<String> {
    [via, &[step]].concat()
}

fn touch(touched: &mut Touched, table: &str, via: &[String]) {
    let via = (!via.is_empty()).then(|| via.join(" → "));
    touched.entry(table.to_owned()).or_insert(Touch { via, ..Touch::default() });
}
