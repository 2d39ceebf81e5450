//! Whether a reach has grown since its lock file. What is not plainly narrower counts as wider.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use toml::{Table, Value as Toml};

use super::Reach;
use super::lock::FORMAT;
use crate::value::{Decimal, Moment, time};

/// What a change to one entry of the lock means.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A table of things, each compared by itself.
    Group,
    /// A query, a report, an action or an arg. It may go, and may not be added.
    Grant,
    /// It restricts. It may be added, and may not go or change.
    Guard,
    /// Others refer to it, so it matters only when it changes.
    Definition,
    /// It may go, and may not be added or change.
    Permission,
    Exact,
    /// A list whose order matters.
    Sequence,
    /// A list that may only shrink.
    Set,
    Ceiling,
    Floor,
    /// It follows from other entries, and is there to be read.
    Summary,
}

fn kind(path: &[&str]) -> Kind {
    match path {
        [] | ["limits" | "caller" | "consts" | "queries" | "reports" | "actions" | "services"] => {
            Kind::Group
        }
        // Even a new one can alter a check, such as `args.tier in consts.prices`.
        ["consts", ..] => Kind::Exact,
        ["reviewers"] => Kind::Group,
        ["reviewers", _] => Kind::Definition,
        ["reviewers", _, "sha256"] => Kind::Guard,
        ["services", _, "tools"] => Kind::Group,
        ["model" | "deploy" | "notify"] | ["services", _] | ["services", _, "tools", _] => {
            Kind::Permission
        }
        ["model", "used_by"] => Kind::Set,
        ["model", "calls" | "tokens"] => Kind::Ceiling,
        ["reviewers" | "model" | "services" | "notify", ..] => Kind::Exact,
        ["caller", rest @ ..] | [_, _, "args", rest @ ..] => declaration(rest),
        ["imports"] | [_, _, "reads" | "columns" | "writes" | "tells" | "gets" | "trusted"] => {
            Kind::Set
        }
        ["limits", _] => Kind::Ceiling,
        [_, _, "facts", _] => Kind::Definition,
        [_, _, "effects"] => Kind::Sequence,
        // The agent sees all of a report's figures, so a new check there tells it more.
        ["reports", _, "checks", _] => Kind::Exact,
        ["queries" | "reports" | "actions", _] => Kind::Grant,
        [_, _, "approvers"] => Kind::Floor,
        [_, _, "at_most"] => Kind::Summary,
        [_, _, "facts" | "checks" | "sealed" | "budgets" | "review"] => Kind::Group,
        [_, _, "budgets", _, "max"] => Kind::Ceiling,
        [_, _, "checks" | "sealed" | "budgets" | "review", ..]
        | [_, _, "hold_if" | "confirm_if" | "approver_group" | "once_per"] => Kind::Guard,
        _ => Kind::Exact,
    }
}

/// `path` starts at a table of fields.
fn declaration(path: &[&str]) -> Kind {
    match path {
        [] => Kind::Group,
        [_] => Kind::Grant,
        [_, "fields", rest @ ..] => declaration(rest),
        [_, "of", ..] => declaration(&path[1..]),
        [_, "max" | "scale"] => Kind::Ceiling,
        [_, "min"] => Kind::Floor,
        [_, "enum"] => Kind::Set,
        [_, "pattern" | "unique"] => Kind::Guard,
        [_, "optional"] => Kind::Permission,
        _ => Kind::Exact,
    }
}

/// The hashes that a lock file has for the tools of a service.
pub fn pins(lock: &str, service: &str) -> Result<BTreeMap<String, String>, String> {
    let lock: Table = lock
        .parse()
        .map_err(|error: toml::de::Error| format!("it is not a lock file: {}", error.message()))?;
    let tools =
        lock.get("services").and_then(|services| services.get(service)?.get("tools")?.as_table());
    Ok(tools
        .into_iter()
        .flatten()
        .map(|(tool, hash)| (tool.clone(), hash.as_str().unwrap_or_default().to_owned()))
        .collect())
}

impl Reach {
    /// Adds the hash of a tool's schemas to what is locked.
    pub fn pin(&mut self, service: &str, tool: &str, hash: String) {
        let service = self
            .locked
            .get_mut("services")
            .and_then(|services| services.get_mut(service)?.as_table_mut());
        let tools = service.and_then(|service| {
            service.entry("tools").or_insert(Table::new().into()).as_table_mut()
        });
        tools
            .into_iter()
            .for_each(|tools| drop(tools.insert(tool.to_owned(), hash.clone().into())));
    }

    pub fn compare(&self, lock: &str) -> Result<Vec<String>, String> {
        let mut changes = Vec::new();
        compare(
            &mut Vec::new(),
            Some(&read(lock)?.into()),
            Some(&self.locked.clone().into()),
            &mut changes,
        );
        Ok(changes)
    }

    /// The component's imports that a lock file does not have. All else is the manifest's doing.
    pub fn imports_beyond(&self, lock: &str) -> Result<Vec<String>, String> {
        Ok(missing(self.locked.get("imports"), read(lock)?.get("imports")).collect())
    }
}

fn read(lock: &str) -> Result<Table, String> {
    // The first release had other words for it.
    let lock = lock.replace("(whatever a virtual table reads)", super::ANY_TABLE);
    let lock: Table = lock
        .parse()
        .map_err(|error: toml::de::Error| format!("it is not a lock file: {}", error.message()))?;
    match lock.get("format") == Some(&FORMAT.into()) {
        true => Ok(lock),
        false => Err(format!("this version of Proviso reads lock files of format {FORMAT} only")),
    }
}

fn compare<'a>(
    path: &mut Vec<&'a str>,
    old: Option<&'a Toml>,
    new: Option<&'a Toml>,
    changes: &mut Vec<String>,
) {
    let order = old.zip(new).and_then(|(old, new)| order(new, old));
    let are_tables = [old, new].map(|value| value.is_some_and(Toml::is_table));
    let change = match (kind(path), old, new) {
        _ if old == new => return,
        (Kind::Summary, ..)
        | (Kind::Grant | Kind::Permission | Kind::Definition, _, None)
        | (Kind::Guard | Kind::Definition | Kind::Ceiling | Kind::Floor, None, _) => return,
        (Kind::Ceiling, ..) if order.is_some_and(|order| order.is_le()) => return,
        (Kind::Floor, ..) if order.is_some_and(|order| order.is_ge()) => return,
        (Kind::Grant, None, _) => "is new".to_owned(),
        (kind, ..)
            if are_tables == [true; 2] || (kind == Kind::Group && are_tables.contains(&true)) =>
        {
            let keys: BTreeSet<_> = [old, new]
                .into_iter()
                .flatten()
                .filter_map(Toml::as_table)
                .flat_map(Table::keys)
                .collect();
            for key in keys {
                path.push(key);
                compare(
                    path,
                    old.and_then(|old| old.get(key)),
                    new.and_then(|new| new.get(key)),
                    changes,
                );
                path.pop();
            }
            return;
        }
        (Kind::Set, ..) => {
            let added = missing(new, old).map(|item| format!("{} now has {item}", path.join(".")));
            return changes.extend(added);
        }
        (Kind::Sequence, ..) => {
            let lost = missing(old, new).map(|item| format!("no longer has {item}"));
            let all: Vec<_> =
                lost.chain(missing(new, old).map(|item| format!("now has {item}"))).collect();
            if !all.is_empty() {
                return changes
                    .extend(all.iter().map(|change| format!("{} {change}", path.join("."))));
            }
            "are repeated or ordered differently".to_owned()
        }
        (_, Some(old), Some(new)) => format!("was {}, and is now {}", show(old), show(new)),
        (_, Some(old), None) => format!("was dropped; it was {}", show(old)),
        (_, None, new) => format!("is new: {}", new.map(show).unwrap_or_default()),
    };
    changes.push(format!("{} {change}", path.join(".")));
}

/// The order of two numbers, or of two dates or times.
fn order(a: &Toml, b: &Toml) -> Option<Ordering> {
    let number = |value: &Toml| {
        value.as_integer().map(Decimal::from).or_else(|| value.as_str()?.parse().ok())
    };
    let date = |value: &Toml| time::date(value.as_str()?);
    let instant = |value: &Toml| Moment::parse(value.as_str()?);
    let as_numbers = || Some(number(a)?.cmp(&number(b)?));
    as_numbers()
        .or_else(|| Some(date(a)?.cmp(&date(b)?)))
        .or_else(|| Some(instant(a)?.cmp(&instant(b)?)))
}

/// The items of the list `of` that are not in the list `from`.
fn missing<'a>(of: Option<&'a Toml>, from: Option<&'a Toml>) -> impl Iterator<Item = String> {
    let items = |list: Option<&'a Toml>| list.and_then(Toml::as_array).into_iter().flatten();
    items(of).filter(move |item| !items(from).any(|known| known == *item)).map(show)
}

fn show(value: &Toml) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| format!("`{text}`"))
}
