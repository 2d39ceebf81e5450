//! Following a statement through views, partitions, triggers, rules, policies, cascades and functions.
//!
//! The server does not look into a function until it runs it, so a body may read each table that it
//! names, and write each that it names after a verb. Dynamic SQL and other languages may do anything.
//! This only says what to expect: `audit` holds each run of the statement to it.

use std::collections::{BTreeSet, HashSet};

use proviso_policy::value::{Basis, Footprint, Touch, Touched};

use super::catalog::{
    Catalog, DEFAULT, DELETE, Hook, INSERT, Kind, Oid, READ, Relation, TRUNCATE, UPDATE,
};
use super::words::Words;

/// The columns that an update may change. None is any.
pub(super) type Set = Option<BTreeSet<String>>;

pub(super) struct Tracer<'a> {
    catalog: &'a Catalog,
    pub footprint: Footprint,
    pub basis: Basis,
    /// What has been followed, with what was done to it.
    followed: HashSet<(Oid, i64, Set)>,
}

/// The steps that have led somewhere.
#[derive(Default)]
pub(super) struct Way {
    steps: Option<String>,
    is_partition: bool,
}

impl<'a> Tracer<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        // An extension's functions read its own tables, as PostGIS does its projections.
        let of_extensions = catalog.relations.iter().filter(|(_, table)| table.is_of_extension);
        let reads = Some(of_extensions.map(|(oid, _)| *oid).collect());
        let basis = Basis { reads, writes: Some(BTreeSet::new()), ..Basis::default() };
        Self { catalog, footprint: Footprint::default(), basis, followed: HashSet::new() }
    }

    pub fn read(&mut self, oid: Oid, way: &Way) {
        let Some(relation) = self.enter(oid, READ, &None) else { return };
        self.footprint.opaque |= relation.is_foreign;
        if !relation.is_view {
            way.touch(&mut self.footprint.reads, &relation.name);
            self.basis.reads.iter_mut().for_each(|reads| reads.extend([oid]));
        }
        for hook in relation.hooks.iter().filter(|hook| hook.events & READ != 0) {
            self.hook(hook, way);
        }
        for child in &relation.children {
            self.read(*child, &way.to_partition(relation));
        }
    }

    pub fn write(&mut self, oid: Oid, mut events: i64, set: &Set, way: &Way) {
        let Some(relation) = self.enter(oid, events, set) else { return };
        let set = &set.clone().map(|set| self.with_side_changes(relation, set));
        let changes = |columns: &BTreeSet<String>| {
            let is_set = |column| set.as_ref().is_none_or(|set| set.contains(column));
            columns.iter().any(is_set)
        };
        if events & INSERT != 0 || events & UPDATE != 0 && set.is_none() {
            events |= DEFAULT;
        }
        let hooks = relation.hooks.iter().filter(|hook| hook.events & events != 0);
        if !relation.is_view {
            way.touch(&mut self.footprint.writes, &relation.name);
            self.basis.writes.iter_mut().for_each(|writes| writes.extend([oid]));
        } else {
            let taken =
                hooks.clone().filter(|hook| hook.is_instead).fold(0, |all, hook| all | hook.events);
            self.write_through(relation, oid, events & !taken & !DEFAULT, way);
        }
        for hook in hooks {
            self.hook(hook, way);
        }
        let is_update = events & UPDATE != 0;
        // A row that moves is deleted from one partition and inserted in another.
        let moves = if is_update && changes(&relation.partition_key) { INSERT | DELETE } else { 0 };
        for child in &relation.children {
            self.write(*child, events | moves, set, &way.to_partition(relation));
        }
        for cascade in &relation.cascades {
            let there = [
                (events & DELETE != 0, cascade.on_delete),
                (is_update && changes(&cascade.columns), cascade.on_update),
                (events & TRUNCATE != 0, TRUNCATE),
            ];
            let there = there
                .into_iter()
                .filter(|(happens, _)| *happens)
                .fold(0, |all, (_, one)| all | one);
            if there != 0 {
                self.write(
                    cascade.table,
                    there,
                    &None,
                    &way.then(&format!("cascade from `{}`", relation.name)),
                );
            }
        }
    }

    /// Follows the functions, operators and types that some SQL names.
    pub fn calls(&mut self, words: &Words, way: &Way) {
        let catalog = self.catalog;
        for (at, word) in words.iter().enumerate() {
            for oid in catalog.named.get(word).into_iter().flatten() {
                let is_meant = match catalog.functions.get(oid) {
                    Some(function) => {
                        words.beside(at, 1) == "("
                            || function.takes_row && words.beside(at, -1) == "."
                    }
                    None => !catalog.relations.contains_key(oid),
                };
                if is_meant {
                    self.follow(*oid, way);
                }
            }
        }
        for (symbol, oid) in
            catalog.operators.iter().filter(|(symbol, _)| words.has_operator(symbol))
        {
            self.follow(*oid, &way.then(&format!("operator `{symbol}`")));
        }
    }

    /// It may do anything.
    pub fn lose_sight(&mut self, way: &Way) {
        (self.footprint.opaque, self.basis.runs_code) = (true, true);
        (self.basis.reads, self.basis.writes) = (None, None);
        way.touch(&mut self.footprint.writes, Footprint::ANY_TABLE);
    }

    /// The relation, the first time that this is done to it.
    fn enter(&mut self, oid: Oid, events: i64, set: &Set) -> Option<&'a Relation> {
        let relation = self.catalog.relations.get(&oid)?;
        self.basis.stamps.insert(oid, relation.stamp);
        self.followed.insert((oid, events, set.clone())).then_some(relation)
    }

    /// An update also changes generated columns, and those that a trigger assigns to.
    fn with_side_changes(
        &self,
        relation: &Relation,
        mut set: BTreeSet<String>,
    ) -> BTreeSet<String> {
        set.extend(relation.generated.iter().cloned());
        for hook in relation.hooks.iter().filter(|hook| hook.events & UPDATE != 0) {
            if let Kind::Trigger { function, is_before: true } = &hook.kind
                && let Some(function) = self.catalog.functions.get(function)
                && let Some(words) = function.body.as_deref().and_then(Words::of)
            {
                set.extend(words.assigned_in_new().map(str::to_owned));
            }
        }
        set
    }

    /// What no trigger or rule takes over goes through to what the view reads.
    fn write_through(&mut self, view: &Relation, oid: Oid, events: i64, way: &Way) {
        for hook in view.hooks.iter().filter(|hook| hook.kind == Kind::View && events != 0) {
            for used in self.uses(hook.oid).filter(|used| *used != oid) {
                self.write(used, events, &None, &way.then(&hook.label));
            }
        }
        self.read(oid, way);
    }

    fn hook(&mut self, hook: &Hook, way: &Way) {
        let way = &way.then(&hook.label);
        self.basis.runs_code |= !matches!(hook.kind, Kind::View | Kind::Expression);
        if hook.runs_text {
            self.lose_sight(way);
        }
        match &hook.kind {
            Kind::Trigger { function, .. } => self.run(*function, way),
            Kind::Rule { text } => self.body(Some(text), way),
            _ => {}
        }
        self.uses(hook.oid).for_each(|used| self.follow(used, way));
    }

    fn uses(&self, oid: Oid) -> impl Iterator<Item = Oid> + use<'a> {
        self.catalog.uses.get(&oid).into_iter().flatten().copied()
    }

    /// Something of any kind is used.
    fn follow(&mut self, oid: Oid, way: &Way) {
        match self.catalog.functions.get(&oid) {
            Some(function) => self.run(oid, &way.then(&format!("function `{}`", function.name))),
            None if self.catalog.relations.contains_key(&oid) => self.read(oid, way),
            None => self.run(oid, way),
        }
    }

    /// A function, an operator or a type.
    fn run(&mut self, oid: Oid, way: &Way) {
        if !self.followed.insert((oid, 0, None)) {
            return;
        }
        if let Some(function) = self.catalog.functions.get(&oid) {
            self.basis.stamps.insert(oid, function.stamp);
            self.basis.runs_code = true;
            self.body(function.body.as_deref(), way);
        }
        self.uses(oid).for_each(|used| self.follow(used, way));
    }

    fn body(&mut self, body: Option<&str>, way: &Way) {
        let Some(words) = body.and_then(Words::of).filter(|words| !words.runs_text()) else {
            return self.lose_sight(way);
        };
        let catalog = self.catalog;
        for oid in words.iter().flat_map(|word| catalog.relations_named(word)) {
            self.read(oid, way);
        }
        self.calls(&words, way);
        for (name, events) in words.writes() {
            catalog.relations_named(name).for_each(|oid| self.write(oid, events, &None, way));
        }
    }
}

impl Way {
    fn then(&self, step: &str) -> Self {
        let steps = self
            .steps
            .as_ref()
            .map_or_else(|| step.to_owned(), |steps| format!("{steps} → {step}"));
        Self { steps: Some(steps), is_partition: false }
    }

    fn to_partition(&self, of: &Relation) -> Self {
        Self { is_partition: true, ..self.then(&format!("partition of `{}`", of.name)) }
    }

    fn touch(&self, touched: &mut Touched, table: &str) {
        let touch =
            Touch { via: self.steps.clone(), is_partition: self.is_partition, ..Touch::default() };
        touched.entry(table.to_owned()).or_insert(touch);
    }
}
